"""The evaluator and the checker, on the built-in rules."""

from dataclasses import replace

import pytest
from packaging.requirements import Requirement

from accelpin.models.distribution import Distribution
from accelpin.models.files import Library
from accelpin.models.findings import Code, Origin
from accelpin.models.requirements import CondaLine, Request
from accelpin.models.target import Environment, Provenance, StackPackage
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.evaluator import Check, Drop, Evaluator, Redirect
from accelpin.policy.rejections import Rejection
from tests.support.policies import codes, contents_of, installed, line_of, metadata_of, policy_of

CUDA_INDEX = "https://host.invalid/whl/cu121"
BINARY = "cp310-cp310-linux_x86_64.whl"


def evaluator(platform="musa", sdk="5.2.0", **layers):
    return Evaluator.for_sdk(policy_of(platform, **layers), sdk)


def outcome(decision):
    """Return a rejection's code, the provider of a redirect, "drop", or None."""
    if isinstance(decision, Rejection):
        return decision.code.value
    if isinstance(decision, Redirect):
        return decision.provider
    return "drop" if isinstance(decision, Drop) else decision


def environment_with(title, provenance, replaceable=False):
    package = installed(title)
    member = StackPackage(package, provenance, "", replaceable=replaceable)
    return Environment({package.name: package}, {package.name: member})


def wheel(title, *requires, contents=None, libraries=(), **fields):
    metadata = metadata_of(title, *requires)
    return Distribution(
        metadata.name,
        title,
        version=metadata.version,
        metadata=metadata,
        contents=lambda: contents or contents_of(*(library.path for library in libraries)),
        libraries=lambda: libraries,
        **fields,
    )


def links_to(*needed, path="pkg/_C.so", **fields):
    return Library(path, needed=needed, **fields)


def objections(distribution, platform="musa", **layers):
    found = evaluator(platform, **layers).objections(distribution)
    return [(o.check, o.rejection.code.value, o.is_conclusive) for o in found]


@pytest.mark.parametrize(
    ("platform", "text", "parent", "expected"),
    [
        ("musa", "numpy", None, None),
        ("musa", "nvidia-cublas-cu12", None, "denied-package"),
        ("musa", "nvidia-cublas-cu12", "app", "denied-dependency"),
        ("cuda", "nvidia-cublas-cu12", None, None),
        ("musa", "nvidia-ml-py", None, None),
        ("musa", "nvidia-nccl-cu12", "xgboost", "drop"),
        ("musa", "nvidia-nccl-cu12", "app", "denied-dependency"),
        ("musa", "jax", None, None),
        ("musa", "jax[CUDA12]", None, "denied-package"),
        ("musa", "torch==2.9.1+cu128", None, "foreign-build"),
        ("musa", "torch==2.9.1+cu128", "app", None),  # left to the resolver
        ("musa", "torch==2.9.1+cpu", None, "foreign-build"),
        ("musa", "scatter==2.1+cpu", None, None),
        ("musa", "scatter==2.1+pt21cu121", "app", "foreign-build"),
        ("kunlunxin", "torch==2.9.0+cu129", None, None),
        ("musa", "xformers==0.0.22", None, "denied-package"),
        ("musa", "xformers==0.0.22+musa5.2.0", None, None),
        ("cpu", "xformers==0.0.22+cpu", None, None),
        ("musa", "xformers==0.0.22+cpu", None, "denied-package"),
        ("musa", "triton", None, None),
        ("ascend", "triton", "app", "triton-ascend"),
        ("ascend", "triton", "triton-ascend", "drop"),
        ("cpu", "triton", None, "denied-package"),
        ("cpu", "triton", "app", "drop"),
        ("musa", f"kernels @ {CUDA_INDEX}/kernels-1-{BINARY}", None, "foreign-build"),
        ("musa", f"six @ {CUDA_INDEX}/six-1-py3-none-any.whl", None, None),
        ("ascend", f"triton @ https://host.invalid/triton-3-{BINARY}", None, "wrong-source"),
    ],
)
def test_requirements(platform, text, parent, expected):
    assert outcome(evaluator(platform, None).line(line_of(text), parent)) == expected


def test_a_requested_vendor_build_also_satisfies_dependencies():
    requested = [line_of("xformers==0.0.22+musa5.2.0")]
    with_request = Evaluator.for_sdk(policy_of(), "5.2.0", requested=requested)

    assert with_request.line(line_of("xformers"), "app") is None
    assert outcome(evaluator().line(line_of("xformers"), "app")) == "denied-dependency"


@pytest.mark.parametrize(
    ("title", "provenance", "replaceable", "text", "expected", "with_upgrade_stack"),
    [
        ("vllm 0.9", Provenance.UNKNOWN, False, "vllm", None, "denied-package"),
        ("torch 2.9.1+rocm7", Provenance.FOREIGN, False, "torch", "stack-protected", None),
        ("torch 2.9.1+cu128", Provenance.FOREIGN, True, "torch", None, None),
        ("flagtree 1", Provenance.UNKNOWN, False, "triton", "flagtree", "flagtree"),
    ],
)
def test_installed_packages(title, provenance, replaceable, text, expected, with_upgrade_stack):
    def decide(environment):
        return outcome(Evaluator.for_sdk(policy_of(), "5.2.0", environment).line(line_of(text)))

    environment = environment_with(title, provenance, replaceable)

    assert decide(environment) == expected
    assert decide(replace(environment, upgrade_stack=True)) == with_upgrade_stack


@pytest.mark.parametrize(
    ("distribution", "check", "code"),
    [
        (wheel("cupy 13"), Check.NAME, "denied-package"),
        (wheel("tilelang 1"), Check.NAME, "wrong-source"),
        (wheel("kernels 1+cu121"), Check.LABEL, "foreign-build"),
        (
            replace(wheel("kernels 1"), metadata=metadata_of("kernels 1+cu121")),
            Check.LABEL,
            "foreign-build",
        ),
        (wheel("torch 2.9.1+musa5.1.0"), Check.LABEL, "foreign-build"),
        (wheel("app 1", dependencies=[Requirement("cupy")]), Check.METADATA, "denied-dependency"),
    ],
)
def test_each_check_of_a_distribution(distribution, check, code):
    assert objections(distribution) == [(check, code, True)]


CUDA_LIBRARY = links_to("libcudart.so.12")
TRITON_BACKENDS = ["triton/backends/nvidia/a.py", "triton/backends/amd/a.py"]


@pytest.mark.parametrize(
    "distribution",
    [
        wheel("torch 2.9.1", "nvidia-cublas-cu12"),
        wheel("torch 2.9.1", contents=contents_of("torch/lib/libtorch_cuda.so")),
        wheel("torch 2.9.1", contents=contents_of("torch/lib/libtorch_hip.so")),
        wheel("torch 2.9.1", contents=contents_of(version="2.9.1+CU128")),
        wheel("triton 3.2.0", contents=contents_of(*TRITON_BACKENDS)),
        wheel("kernels 1", contents=contents_of("pkg/_C.so", version="1+cu121")),
        wheel("kernels 1", libraries=[CUDA_LIBRARY]),
        wheel("kernels 1", libraries=[links_to("libcudart-09529672.so.12")]),
        wheel(
            "kernels 1",
            libraries=[
                links_to("libinner.so.1"),
                links_to("libcuda.so.1", path="pkg/libinner.so", soname="libinner.so.1"),
            ],
        ),
        wheel("kernels 1", build_backend="wheel_stub.buildapi"),
    ],
)
def test_files_that_show_another_platform(distribution):
    assert objections(distribution) == [(Check.FILES, "foreign-build", True)]


@pytest.mark.parametrize(
    "libraries",
    [
        [CUDA_LIBRARY, links_to("libc.so.6", path="pkg/_cpu.so")],
        [CUDA_LIBRARY, links_to(path="pkg.libs/libcudart.so.12")],
        [links_to(sections=(".nv_fatbin",))],
        [links_to(readable=False)],
    ],
)
def test_cuda_code_that_may_be_optional(libraries):
    distribution = wheel("kernels 1", libraries=libraries)

    assert objections(distribution) == [(Check.FILES, "foreign-build", False)]
    warning = evaluator().verdict(distribution).warning("kernels 1", "kernels")
    assert codes([warning]) == ["warning optional-gpu-code"]


@pytest.mark.parametrize(
    ("platform", "distribution"),
    [
        ("musa", wheel("net 1", libraries=[links_to("libcurl.so.4", "libcups.so.2")])),
        ("musa", wheel("pure 1", contents=contents_of("pkg/a.py", version="1+cu121"))),
        ("musa", wheel("plugin 1", contents=contents_of("torch_npu/lib/libtorch_npu.so"))),
        ("musa", wheel("xformers 0.0.22+musa5.2.0", libraries=[CUDA_LIBRARY])),
        ("musa", wheel("xgboost 3", libraries=[CUDA_LIBRARY])),
        (
            "musa",
            wheel("triton 3", contents=contents_of(*TRITON_BACKENDS, "triton/backends/musa/a.py")),
        ),
        ("cuda", wheel("kernels 1", libraries=[CUDA_LIBRARY])),
        ("metax", wheel("torch 2.10.0", contents=contents_of("torch/lib/libtorch_cuda.so"))),
        ("metax", wheel("kernels 1", libraries=[CUDA_LIBRARY], is_built_here=True)),
    ],
)
def test_accepted_distributions(platform, distribution):
    assert objections(distribution, platform) == []


def test_a_platform_that_imitates_cuda_still_refuses_public_cuda_wheels():
    distribution = wheel("kernels 1", libraries=[CUDA_LIBRARY])

    assert objections(distribution, "metax") == [(Check.FILES, "foreign-build", True)]


def test_allow_lifts_the_name_the_label_and_the_files():
    distribution = wheel("cupy 13+cu121", libraries=[CUDA_LIBRARY])

    assert [check for check, _, _ in objections(distribution)] == [
        Check.NAME,
        Check.LABEL,
        Check.FILES,
    ]
    assert objections(distribution, allow=("cupy",)) == []


def test_the_files_are_not_read_if_the_name_decides():
    distribution = replace(wheel("cupy 13"), contents=pytest.fail, libraries=pytest.fail)

    # On a platform whose SDK has known libraries, they could show that it is the vendor's build.
    assert evaluator("cpu", None).verdict(distribution).rejection.code is Code.DENIED_PACKAGE


def check(request, platform="musa", sdk="5.2.0"):
    return codes(RequirementChecker(policy_of(platform), sdk).request(request))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("torch==2.9.1", []),
        ("torch==2.9.1.post1+musa5.2.0", []),
        ("torch==2.1.0", ["warning no-row"]),
        ("torch==2.9.1+musa5.1.0", ["error foreign-build"]),
        ("numpy>=1.24", []),
        ("numpy>=2", ["warning limit-overridden"]),
        ("cupy; sys_platform == 'win32'", []),
        ("six; sys_platform ~= 'linux'", ["error invalid-requirement"]),
        ("lightning", ["note advice"]),
        ("tilelang", ["note provided"]),
        (f"torch @ https://host.invalid/torch-2.9.1-{BINARY}", ["error wrong-source"]),
        (f"torch @ https://host.invalid/torch-2.9.1+musa5.2.0-{BINARY}", ["warning wrong-source"]),
        (f"torch @ file:///wheels/torch-2.9.1-{BINARY}", []),
    ],
)
def test_checking_a_line(text, expected):
    assert check(Request(requirements=(line_of(text),))) == expected


def test_without_an_sdk_any_known_version_passes():
    request = Request(requirements=(line_of("torch==2.5.0"),))

    assert check(request, sdk=None) == []
    assert check(request) == ["warning no-row"]


def test_a_constraint_installs_nothing():
    lines = tuple(map(line_of, ["cupy<14", "lightning<3", "torch==2.9.1+cu128"]))

    assert check(Request(constraints=lines)) == ["error foreign-build"]


@pytest.mark.parametrize(
    ("platform", "name", "fields", "expected"),
    [
        ("musa", "numpy", {}, []),
        ("musa", "cudatoolkit", {}, ["error denied-package"]),
        ("musa", "cupy", {}, ["error denied-package"]),
        ("musa", "", {"channel": "https://host.invalid/nvidia"}, ["error foreign-index"]),
        ("musa", "faiss", {"build": "py310cuda120"}, ["error foreign-build"]),
        ("musa", "pytorch", {}, ["error wrong-source"]),
        ("cpu", "pytorch", {}, ["warning wrong-source"]),
    ],
)
def test_checking_conda_packages(platform, name, fields, expected):
    line = CondaLine(name, name, Origin("environment.yml", 1), **fields)

    assert check(Request(conda=(line,)), platform, sdk=None) == expected
