"""Choosing, building and installing shims. torch and the vendors' packages are stand-ins here."""

import ast
import base64
import csv
import hashlib
import os
import subprocess
import zipfile

import pytest

from accelpin.config.settings import load_layers
from accelpin.models.errors import UsageError
from accelpin.policy.rules import Policy
from accelpin.shims.manifest import read_installed_shims
from accelpin.shims.selection import choose_shims, merge_shims
from accelpin.shims.wheel import build_wheel
from tests.support.archives import write_tree
from tests.support.world import MUSA, ROOT

PAYLOAD = ROOT / "accelpin/shims/payload"

# Like torch, it has lazy attributes, and it loads a backend as its last step.
TORCH = """
import os
def __getattr__(name):
    if name == "lazy":
        return "torch's own"
    raise AttributeError(f"torch has no {name}")
redirected = 0
if os.environ.get("BACKEND") and os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") == "1":
    __import__(os.environ["BACKEND"]).autoload
complete = True
"""
# Like torch_npu, it switches the autoload off and imports torch before it defines anything.
BACKEND = """
import os
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
import torch
autoload = complete = True
"""
REDIRECTION = """
import torch, {0}, {1}
assert torch.complete and {0}.complete and {1}.complete
torch.redirected += 1
"""
VENDORS = {
    "torch/__init__.py": TORCH,
    "torch/nn.py": "import torch",
    "torch_musa/__init__.py": BACKEND,
    "torch_npu/__init__.py": BACKEND,
    "triton/__init__.py": "import torch\ncomplete = True",
    "transformers/__init__.py": "",
    "transformers/trainer.py": "import torch\ncomplete = True",
    "torchada/__init__.py": REDIRECTION.format("torch_musa", "triton"),
    "torch_npu/contrib/__init__.py": "",
    "torch_npu/contrib/transfer_to_npu.py": REDIRECTION.format("torch_npu", "transformers.trainer"),
    "model.py": "import torch\nassert torch.redirected",
}


def choose(*missing, platform="musa", uses_cuda=False, host_rules=os.devnull):
    layers = load_layers({}, {"ACCELPIN_HOST_RULES": str(host_rules)})
    return choose_shims(Policy(layers.rules(platform), {}), missing, uses_cuda=uses_cuda)


def ids(shims):
    return [shim.id for shim in shims]


def unpack(world, shims):
    zipfile.ZipFile(build_wheel(shims, world.folder)).extractall(world.site)


def installed(world):
    (dist_info,) = world.site.glob("accelpin_shims-*.dist-info")
    return read_installed_shims(dist_info)


def run(world, code, status=0, **variables):
    command = [world.python, "-B", "-c", code]
    environ = {**world.environ, **variables}
    result = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=60)
    assert result.returncode == status, result.stderr
    return (result.stdout + result.stderr).strip()


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ("torch._six", "torch-six"),
        ("torch._six.container_abcs", "torch-six"),
        ("torchvision.transforms.functional_tensor", "torchvision-functional"),
        ("torchvision.transforms.functional_tensor.rgb_to_grayscale", "torchvision-functional"),
        ("torchaudio.set_audio_backend", "torchaudio-backends"),
        ("torchaudio.backend", "torchaudio-metadata"),
        ("flash_attn", "flash-attn"),
        ("xformers.ops.fmha", "xformers"),
        ("xformers.ops.memory_efficient_attention", "xformers"),
        # No shim helps with these.
        ("torchaudio", ""),
        ("torchvision.transforms", ""),
        ("torch._six.with_metaclass", ""),
        ("xformers.ops.SwiGLU", ""),
        ("flash_attn.layers.rotary", ""),
        ("flash_attn_interface", ""),
    ],
)
def test_only_the_shim_that_supplies_a_name_is_chosen(missing, expected):
    assert ids(choose(missing)) == expected.split()


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("musa", "torchada"),
        ("flagos-mthreads", "torchada"),
        ("ascend", "transfer-to-npu"),
        ("cpu", ""),
    ],
)
def test_a_redirection_is_chosen_only_for_cuda_code(platform, expected):
    assert ids(choose(platform=platform, uses_cuda=True)) == expected.split()
    assert choose(platform=platform) == ()


@pytest.mark.parametrize("platform", ["musa", "ascend"])
def test_built_in_shims_have_evidence_and_their_targets_exist(platform):
    for shim in load_layers({}, {"ACCELPIN_HOST_RULES": os.devnull}).rules(platform).shims:
        assert shim.evidence and shim.date, shim.id
        assert bool(shim.import_module) == bool(shim.after_import), shim.id
        tables = [*shim.adds_modules.values(), *shim.adds_names.values()]
        targets = [t for table in tables if isinstance(table, dict) for t in table.values()]
        for target in (t for t in targets if t.startswith(".")):
            module, name = target[1:].split(":")
            source = "\n" + (PAYLOAD / f"{module or '__init__'}.py").read_text()
            assert any(f"\n{form}" in source for form in (f"def {name}(", f"class {name}", name))


def test_the_payload_is_python_3_8_and_does_not_import_accelpin():
    for path in PAYLOAD.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                assert "accelpin" not in ast.unparse(node), path


def test_the_same_set_gives_the_same_wheel_and_another_set_another_version(tmp_path):
    shims = choose("xformers", "torch._six")
    first = build_wheel(shims, tmp_path)
    contents = first.read_bytes()

    assert build_wheel([*reversed(shims), *shims], tmp_path) == first
    assert first.read_bytes() == contents
    assert build_wheel(shims[:1], tmp_path) != first


def test_record_covers_every_file(tmp_path):
    with zipfile.ZipFile(build_wheel(choose("xformers"), tmp_path)) as wheel:
        (record,) = (name for name in wheel.namelist() if name.endswith("/RECORD"))
        expected = [[record, "", ""]]
        for name in set(wheel.namelist()) - {record}:
            data = wheel.read(name)
            checksum = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()
            expected.append([name, f"sha256={checksum.rstrip('=')}", str(len(data))])

        assert sorted(csv.reader(wheel.read(record).decode().splitlines())) == sorted(expected)


def test_pip_installs_and_removes_the_wheel(world):
    world.have("other 1.0")  # or pip removes the empty site-packages
    before = world.snapshot()
    wheel = build_wheel(choose("xformers"), world.folder)

    assert world.pip("install", "--no-index", str(wheel)).returncode == 0
    assert world.evaluate("xformers", "__version__") == "0.0.0"
    assert world.pip("uninstall", "--yes", "accelpin-shims").returncode == 0
    assert world.snapshot() == before


def test_accelpin_installs_extends_and_undoes_the_set(musa):
    musa.public.add("torchada 1.0")
    musa.install(str(build_wheel(choose("xformers"), musa.folder)))

    both = merge_shims(installed(musa), choose("flash_attn", uses_cuda=True))
    musa.install(str(build_wheel(both, musa.folder)))

    assert "torchada 1.0" in musa.evaluate("torchada")
    assert ids(installed(musa)) == ["flash-attn", "torchada", "xformers"]
    assert build_wheel(installed(musa), musa.folder) == build_wheel(both, musa.folder)
    assert run(musa, "import flash_attn, xformers.ops") == ""
    musa.run("undo")
    assert ids(installed(musa)) == ["xformers"]
    assert "No module named 'flash_attn'" in run(musa, "import flash_attn", status=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format": 2}', "has format 2"), (None, "No such")],
)
def test_an_unreadable_manifest_is_an_error(tmp_path, text, cause):
    if text:
        (tmp_path / "shims.json").write_text(text)

    with pytest.raises(UsageError, match=cause):
        read_installed_shims(tmp_path)


def test_start_up_imports_only_the_hook(world):
    write_tree(world.site, VENDORS)
    (world.site / "empty.pth").touch()  # Python 3.9 imports modules to read any .pth file
    code = "import sys; print(*sys.modules)"
    before = set(run(world, code).split())
    unpack(world, choose("xformers", "flash_attn", "torch._six", uses_cuda=True))

    added = set(run(world, code).split()) - before - {"__future__"}

    assert added == {"_accelpin_shims", "_accelpin_shims.hook", "_accelpin_shims.start"}


def test_names_are_added_to_a_torch_in_another_site_directory(world):
    system = write_tree(world.folder / "system", {"torch/__init__.py": TORCH})
    write_tree(system, {"torch/_utils.py": ""})
    (world.site / "system.pth").write_text(f"{system}\n")
    unpack(world, choose("torch._six", "torch._utils._accumulate"))
    code = """
import torch
from torch._utils import _accumulate
print(torch._six.inf, list(_accumulate([2, 3], fn=max)), torch.lazy, hasattr(torch, "other"))
print(type(torch.__loader__).__name__, torch.__spec__.loader is torch.__loader__)
from torch._six import *
print(string_classes == (str, bytes), container_abcs.__name__)
"""

    assert run(world, code).splitlines() == [
        "inf [2, 3] torch's own False",
        "SourceFileLoader True",
        "True collections.abc",
    ]


def test_names_are_added_to_a_module_that_an_earlier_pth_file_imported(world):
    write_tree(world.site, {"torch/__init__.py": TORCH, "_early.pth": "import torch\n"})
    unpack(world, choose("torch._six"))

    assert run(world, "import torch; print(torch._six.inf)") == "inf"


def test_real_names_win_and_only_absent_ones_are_added(world):
    write_tree(world.site, {"torch/__init__.py": TORCH, "torch/_six.py": "inf = 'real'"})
    unpack(world, choose("torch._six"))

    assert run(world, "from torch._six import inf, nan; print(inf, nan)") == "real nan"


def test_an_alias_is_the_module_itself(world):
    files = ("__init__", "transforms/__init__", "transforms/_functional_tensor")
    write_tree(world.site, {f"torchvision/{name}.py": "" for name in files})
    unpack(world, choose("torchvision.transforms.functional_tensor"))
    code = """
import torchvision.transforms.functional_tensor as old
import torchvision.transforms._functional_tensor as new
print(old is new, new.__spec__.name)
"""

    assert run(world, code) == "True torchvision.transforms._functional_tensor"


def test_a_shim_for_names_does_not_pretend_that_the_package_is_installed(world):
    unpack(world, choose("torchaudio.set_audio_backend", "torchaudio.backend"))

    assert "No module named 'torchaudio'" in run(world, "import torchaudio.backend", status=1)


def test_a_real_package_replaces_the_whole_shim(world):
    unpack(world, choose("xformers"))
    world.have("xformers 1.0")

    assert "xformers 1.0" in world.evaluate("xformers")
    assert "No module named 'xformers.ops'" in run(world, "import xformers.ops", status=1)


@pytest.mark.parametrize(
    ("code", "exception", "shim"),
    [
        ("from xformers.ops import SwiGLU", "ModuleNotFoundError", "xformers"),
        ("import xformers.components.attention", "ModuleNotFoundError", "xformers"),
        ("import xformers.ops; xformers.ops.SwiGLU", "AttributeError", "xformers"),
        ("from flash_attn.flash_attn_interface import other", "ModuleNotFoundError", "flash-attn"),
    ],
)
def test_a_name_without_a_shim_raises_the_usual_exception(world, code, exception, shim):
    unpack(world, choose("xformers", "flash_attn"))

    last_line = run(world, code, status=1).splitlines()[-1]

    assert last_line.startswith(exception)
    assert f"is not provided by the accelpin shim {shim}" in last_line


def test_metadata_does_not_claim_the_real_distributions(world):
    unpack(world, choose("xformers", "flash_attn"))
    code = """
from importlib.metadata import distributions
for found in distributions():
    print(found.metadata["Name"], *found.read_text("top_level.txt").split())
"""

    assert run(world, code) == "accelpin-shims _accelpin_shims flash_attn xformers"


@pytest.mark.parametrize(
    ("platform", "first"),
    [
        *(("musa", name) for name in ("torch", "torch_musa", "torchada", "triton", "model")),
        ("ascend", "torch.nn"),
        ("ascend", "torch_npu"),
        ("ascend", "torch_npu.contrib.transfer_to_npu"),
        ("ascend", "transformers.trainer"),
    ],
)
def test_the_redirection_runs_once_whatever_is_imported_first(world, platform, first):
    write_tree(world.site, VENDORS)
    unpack(world, choose(platform=platform, uses_cuda=True))
    backend = {"musa": "torch_musa", "ascend": "torch_npu"}[platform]
    code = f"import sys, {first}; print(sys.modules['torch'].redirected)"

    assert run(world, code, BACKEND=backend) == "1"


def test_the_redirection_does_not_start_before_torch_is_imported(world):
    write_tree(world.site, VENDORS)
    unpack(world, choose(platform="ascend", uses_cuda=True))

    assert run(world, "import sys, transformers; print('torch' in sys.modules)") == "False"


def test_a_failed_redirection_warns_and_leaves_torch_usable(world):
    write_tree(world.site, {"torch/__init__.py": TORCH})
    unpack(world, choose(uses_cuda=True))

    output = run(world, "import torch; print(torch.complete)")

    assert output.startswith("True")
    assert "the accelpin shim torchada cannot import torchada, so CUDA calls are not" in output


def test_the_host_can_add_a_shim(world):
    rule = '[shims.mine]\nreason = "renamed"\nadds-names.json.parse = "json:loads"\n'
    unpack(world, choose("json.parse", host_rules=world.write("host.toml", rule)))

    assert run(world, "import json; print(json.parse('[1]'))") == "[1]"


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        ("accelpin.toml", 'import-module = "mine"', "may not be set by a project"),
        ("accelpin.toml", 'adds-modules.old = "new"', "may not be set by a project"),
        ("accelpin.toml", 'adds-names.old.name = "new"', "may not be set by a project"),
        ("host.toml", 'adds-modules.old = "a b"', "'a b' is not a module name"),
        ("host.toml", 'adds-names.old.name = "new:a.b"', "'a.b' is not a Python name"),
    ],
)
def test_a_bad_shim_rule_is_refused(world, file, line, message):
    world.write(file, f'[shims.mine]\nreason = "a test"\n{line}\n')

    assert message in world.run(f"rules {MUSA}", status=2).err
