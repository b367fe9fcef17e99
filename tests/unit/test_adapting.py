"""Each kind of line in docs/adapting.md, with the built-in rules and a repository in memory."""

import pytest

from accelpin.adapt.offline import Adapter
from accelpin.adapt.resolving import adapt
from accelpin.models.errors import PolicyError
from accelpin.models.files import PUBLIC, FileKind
from accelpin.models.findings import Code, Severity
from accelpin.models.target import EMPTY_ENVIRONMENT
from tests.support.memory import (
    SDKS,
    VENDOR,
    MemoryRepository,
    built_in_policy,
    make_environment,
    make_problem,
    musa_repository,
    read_request,
    versions,
)

HASH = f"--hash=sha256:{'ab' * 32}"
CUDA_INDEX = "https://index.invalid/whl/cu118"
PROJECT = "git+https://code.invalid/app"


def new_adapter(on="musa"):
    return Adapter(built_in_policy(on), SDKS.get(on), EMPTY_ENVIRONMENT)


def edits(changes):
    """Map each changed line to what it has become. None means that it is skipped."""
    return {change.old: change.new for change in changes}


def adapt_lines(repository, *lines, on="musa", constraints=(), installed=()):
    """Do what `install --adapt` does before it plans. Return the resolution and the changes."""
    policy = built_in_policy(on)
    environment = make_environment(policy, installed)
    adapter = Adapter(policy, SDKS.get(on), environment)
    request = adapter.request(read_request(lines, constraints))
    problem = make_problem(repository, policy, request, environment=environment)
    return adapt(problem, adapter.changes)


def findings_of(repository, *lines):
    with pytest.raises(PolicyError) as raised:
        adapt_lines(repository, *lines)
    return [(f.code, f.package) for f in raised.value.findings if f.severity is not Severity.NOTE]


class TestOffline:
    @pytest.mark.parametrize(
        ("line", "expected"),
        [
            ("nvidia-cublas-cu12==12.1", None),
            ("xformers==0.0.22", None),
            (f"{CUDA_INDEX}/lib-1.0%2Bcu118-cp311-cp311-linux_x86_64.whl", None),
            (f"{CUDA_INDEX}/torch-2.1.0%2Bcu118-cp311-cp311-linux_x86_64.whl", "torch==2.1.0"),
            ("torch==2.1.0+cu118", "torch==2.1.0"),
            ("onnxruntime-gpu==1.17", "onnxruntime==1.17"),
            ("faiss-gpu==1.7.2", "faiss-cpu"),
            ("jax[cuda12]>=0.4", "jax>=0.4"),
            ("jax[cuda12,minimum-jaxlib]", "jax[minimum-jaxlib]"),
            ("six @ file:///croot/six_1/work", "six"),
            ("numpy=1.21.2=py38_0", "numpy==1.21.2"),
            ("cudatoolkit=11.8=h6a678d5_0", None),
            ("a>=1.*", "a>=1"),
        ],
    )
    def test_a_line_is_replaced_or_skipped(self, line, expected):
        adapter = new_adapter()

        request = adapter.request(read_request([line]))

        assert edits(adapter.changes) == {line: expected}
        assert [line.text for line in request.requirements] == ([expected] if expected else [])
        assert request.findings == ()

    @pytest.mark.parametrize(
        "line",
        [
            "requests==2.0",
            "torch==2.9.1",
            "triton",
            "xformers; sys_platform == 'win32'",
            "xformers==0.0.22+musa5.2.0",
            "--extra-index-url https://mirror.invalid/simple",
            "--extra-index-url https://dl.mthreads.com/repo/api/pypi/pypi/simple",
        ],
    )
    def test_a_line_stays(self, line):
        adapter = new_adapter()
        request = read_request([line])

        assert adapter.request(request) == request
        assert edits(adapter.changes) == {}

    def test_an_index_for_cuda_is_ignored(self):
        adapter = new_adapter()

        request = adapter.request(read_request([f"--extra-index-url {CUDA_INDEX}"]))

        assert request.options == ()
        assert edits(adapter.changes) == {f"--extra-index-url {CUDA_INDEX}": None}

    def test_an_alternative_that_is_listed_already_is_not_added_again(self):
        adapter = new_adapter()

        adapter.request(read_request(["onnxruntime-gpu", "onnxruntime==1.17"]))

        assert edits(adapter.changes) == {"onnxruntime-gpu": None}

    def test_a_constraint_loses_its_cuda_label_but_may_name_a_denied_package(self):
        adapter = new_adapter()

        request = adapter.request(read_request([], ["torch==2.9.1+cu128", "xformers==0.0.22"]))

        assert [line.text for line in request.constraints] == ["torch==2.9.1", "xformers==0.0.22"]

    @pytest.mark.parametrize(
        ("options", "expected"), [([], ["six"]), (["--require-hashes"], ["torch", "six"])]
    )
    def test_only_the_hashes_of_the_stack_are_left_out(self, options, expected):
        request = read_request([f"torch==2.9.1 {HASH}", f"six==1.16 {HASH}", *options])

        request = new_adapter().without_stack_hashes(request)

        assert [line.name for line in request.requirements if line.hashes] == expected

    @pytest.mark.parametrize(
        ("lines", "move", "expected"),
        [
            (
                ["torch==2.1.0+cu118", "torchvision==0.16"],
                True,
                ["torch==2.9.1", "torchvision==0.24.1"],
            ),
            (
                ["torch==2.10.0", "torchvision==0.25"],
                True,
                ["torch==2.11.0", "torchvision==0.26.0"],
            ),
            (["torch>=2,<2.2"], False, ["torch>=2"]),
            (["torch==2.11.0"], True, []),
            (["torch>=99"], True, []),
            (["torch", "numpy==2.2.0"], True, ["numpy<2"]),
            (["torch", "numpy>=2"], True, []),
            (["numpy==2.2.0"], True, []),
        ],
    )
    def test_without_a_source_the_built_in_rows_decide(self, lines, move, expected):
        adapter = new_adapter()

        adapter.fit_to_rows(adapter.request(read_request(lines)), move=move)

        assert [change.new for change in adapter.changes] == expected


class TestStack:
    def test_a_pin_matches_the_vendors_post_release(self):
        result, changes = adapt_lines(musa_repository(), "torchvision==0.24.1")

        assert (versions(result)["torchvision"], changes) == ("0.24.1.post1+musa5.2.0", [])

    def test_triton_on_ascend_is_triton_ascend(self):
        repository = MemoryRepository(["triton 3.6.0"], ["triton-ascend 3.2.2"])

        result, changes = adapt_lines(repository, "triton>=3.5", on="ascend")

        assert (versions(result), changes) == ({"triton-ascend": "3.2.2"}, [])

    def test_triton_on_cpu_is_skipped_and_dropped(self):
        repository = MemoryRepository(["lib 1: triton", "triton 3.6.0"])

        result, changes = adapt_lines(repository, "lib", "triton", on="cpu")

        assert (versions(result), edits(changes)) == ({"lib": "1"}, {"triton": None})

    @pytest.mark.parametrize(
        ("line", "expected"),
        [
            ("torch==2.1.0+cu118", "2.9.1"),
            ("torch<2.2", "2.9.1"),
            ("torch==2.10.0", "2.11.0"),
            ("torch==2.16.0", "2.11.0"),
        ],
    )
    def test_a_pin_moves_to_the_nearest_row(self, line, expected):
        result, changes = adapt_lines(musa_repository(), line)

        assert edits(changes) == {line: f"torch=={expected}"}
        assert versions(result)["torch"] == f"{expected}+musa5.2.0"

    def test_the_other_pins_follow_torch(self):
        _, changes = adapt_lines(musa_repository(), "torchvision==0.16", "torch==2.10.0")

        assert [change.new for change in changes] == ["torchvision==0.26.0", "torch==2.11.0"]

    def test_a_pin_moves_to_the_installed_stack(self):
        installed = ["torch 2.11.0+musa5.2.0", "torch-musa 2.11.0+musa5.2.0"]

        result, changes = adapt_lines(musa_repository(), "torch==2.9.1", installed=installed)

        assert (result.files, edits(changes)) == ([], {"torch==2.9.1": "torch==2.11.0"})

    def test_a_constraint_moves_too(self):
        _, changes = adapt_lines(musa_repository(), "torch", constraints=["torch==2.1.0"])

        assert edits(changes) == {"torch==2.1.0": "torch==2.9.1"}

    def test_a_minimum_above_every_row_is_refused_with_the_changes_so_far(self):
        findings = findings_of(musa_repository(), "xformers", "torch>=99")

        assert findings == [(Code.ADAPTED, "xformers"), (Code.NOT_AT_SOURCE, "torch")]

    def test_the_reason_distinguishes_a_missing_version_from_a_conflict(self):
        _, (missing,) = adapt_lines(musa_repository(), "torch==2.1.0")
        _, (conflict,) = adapt_lines(musa_repository(), "torch==2.9.1", "torchvision==0.26")

        assert missing.why == "musa SDK 5.2.0 has no torch 2.1.0"
        assert conflict.why.startswith("torchvision 0.26 conflicts with")


class TestPins:
    @pytest.mark.parametrize(
        ("working", "expected"),
        [
            (["1.0.0", "2.1.0", "2.1.7", "2.2.0", "3.0.0"], "2.1.7"),
            (["1.0.0", "2.1.0", "2.2.0", "3.0.0"], "2.2.0"),
            (["1.0.0", "2.0.0"], "2.0.0"),
        ],
    )
    def test_a_pin_moves_within_its_series_then_up_then_down(self, working, expected):
        others = [f"lib {version}: torch" for version in working]
        repository = musa_repository("lib 2.1.5: torch==2.1.0", *others)

        _, changes = adapt_lines(repository, "lib==2.1.5")

        assert edits(changes) == {"lib==2.1.5": f"lib=={expected}"}

    def test_a_wheels_own_pin_on_the_stack_is_not_changed(self):
        findings = findings_of(musa_repository("lib 1: torch==2.1.0"), "lib")

        assert findings == [(Code.NOT_AT_SOURCE, "torch")]

    def test_a_pin_against_a_dependency_of_the_stack_is_loosened_and_no_other(self):
        repository = MemoryRepository(["sympy 1.12", "sympy 1.13", "sympy 1.14", "a 1", "a 2"])
        repository.add(VENDOR, "torch 2.9.1+musa5.2.0: sympy>=1.13", "torch-musa 2.9.1+musa5.2.0")

        _, changes = adapt_lines(repository, "a==1", "sympy==1.12", "torch==2.9.1")

        assert edits(changes) == {"sympy==1.12": "sympy==1.13"}

    def test_a_pin_against_a_limit_is_loosened(self):
        _, changes = adapt_lines(musa_repository(), "torch", "numpy==2.2.0")

        assert edits(changes) == {"numpy==2.2.0": "numpy==1.26.4"}

    def test_a_pin_against_a_limit_stays_if_a_package_needs_it(self):
        repository = musa_repository("lib 1: numpy>=2")

        result, changes = adapt_lines(repository, "torch", "lib", "numpy==2.2.0")

        assert (versions(result)["numpy"], changes) == ("2.2.0", [])
        assert Code.LIMIT_OVERRIDDEN in {finding.code for finding in result.findings}

    def test_a_conflict_without_the_stack_stays_an_error(self):
        repository = musa_repository("a 1: b==2", "b 1", "b 2")

        assert findings_of(repository, "torch", "a==1", "b==1") == [(Code.NO_SOLUTION, "b")]


class TestDeniedDependencies:
    def test_xgboost_stays_the_newest_without_nccl(self):
        repository = musa_repository("xgboost 3: nvidia-nccl-cu12", "xgboost 2")

        result, changes = adapt_lines(repository, "xgboost")

        assert (versions(result), changes) == ({"xgboost": "3"}, [])
        assert [finding.code for finding in result.findings] == [Code.EDGE_DROPPED]

    def test_a_near_version_without_it_is_used(self):
        repository = musa_repository("app 1: lib", "lib 2: cupy", "lib 1")

        result, (change,) = adapt_lines(repository, "app")

        assert versions(result) == {"app": "1", "lib": "1"}
        assert (change.new, change.is_line) == ("lib==1", False)

    def test_otherwise_the_users_line_is_skipped(self):
        repository = musa_repository("app 1: lib", "lib 1: cupy")

        result, (change,) = adapt_lines(repository, "app", "numpy")

        assert (list(result.packages), change.old, change.new) == (["numpy"], "app", None)
        assert "--override 'lib:-cupy'" in change.lacks

    @pytest.mark.parametrize(
        ("dependency", "adapted", "others"),
        [
            ("xformers", ("xformers", ""), []),
            ("faiss-gpu", ("faiss-gpu", "faiss-cpu"), ["faiss-cpu"]),
            ("jax[cuda12]", ("jax", "jax"), ["jax"]),
            ("lib", ("lib", ""), []),
            ("torch==2.1.0", ("torch", "torch"), ["torch", "torch-musa"]),
        ],
    )
    def test_the_dependencies_of_the_users_project_are_adapted(self, dependency, adapted, others):
        repository = musa_repository("faiss-cpu 1", "jax 1", "lib 1: cupy")
        repository.add_url(PROJECT, f"app 1: {dependency}", FileKind.GIT)

        result, (change,) = adapt_lines(repository, f"app @ {PROJECT}")

        assert list(result.packages) == ["app", *others]
        assert result.packages["app"].adapted == (adapted,)
        assert (change.package, change.is_line) == (adapted[0], False)

    def test_those_of_a_source_archive_are_not(self):
        url = "https://files.invalid/app-1.tar.gz"
        repository = musa_repository()
        repository.add_url(url, "app 1: xformers", FileKind.SDIST)

        result, changes = adapt_lines(repository, f"app @ {url}")

        assert (result.packages, edits(changes)) == ({}, {f"app @ {url}": None})

    def test_a_name_from_conda_that_the_index_lacks_is_skipped(self):
        repository = MemoryRepository()

        _, changes = adapt_lines(repository, "conda-only @ file:///croot/conda-only_1/work")

        assert [change.new for change in changes] == [None]
        assert repository.asked == {(PUBLIC, "conda-only")}
