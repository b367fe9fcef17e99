"""A rule file with every table and key of 0.1.0 has the effects that it had."""

import json

import pytest

from tests.release import stored
from tests.support.archives import Package, library
from tests.support.world import FAKE_TORCH

TORCH = ("torch 2.8.0+acme1.2", "torch-acme 2.8.0+acme1.2")


@pytest.fixture(params=["accelpin.toml", "pyproject.toml"])
def rules(world, request):
    """Write the project's and the host's rules, and return the path of the project's."""
    name = request.param
    path = stored.copy(world, f"rules/{name.replace('pyproject', 'in-pyproject')}", name)
    edit(stored.copy(world, "rules/host.toml"), 'rules = "elsewhere.toml"', "")
    for variable in ("ACCELPIN_SOURCE", "ACCELPIN_CACHE_DIR", "VIRTUAL_ENV"):
        del world.environ[variable]
    # Only the rule file names the index that has the packages.
    world.environ["PIP_INDEX_URL"] = f"{world.public.root}/unused"
    world.environ["PATH"] = f"{world.folder / 'bin'}:{world.environ['PATH']}"
    for version in ("2.7.0+acme1.1", "2.8.0+acme1.2", "2.9.1+acme1.2"):
        world.vendor.add(f"torch {version}", f"torch-acme {version}")
    world.vendor.add("acme-runtime 1.0.post1", "acme-runtime 1.0.post2")
    world.vendor.add("acme-ops 1+acme1.2.torch2.8", "acme-ops 2+acme1.2.torch2.9", "acme-ops 3")
    world.public.add("acme-tools 1", "lib 1", "lib 2", "side 1", "limited 1", "limited 2")
    return path


# The two files differ only in where the tables are, so most tests need only one of them.
STANDALONE = pytest.mark.parametrize("rules", ["accelpin.toml"], indirect=True)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def plan(world, arguments):
    """Return the planned versions, and the whole report."""
    report = stored.report(world, f"install {arguments}")
    return {name: package["version"] for name, package in report["packages"].items()}, report


def refusal(world, arguments, code, status=1):
    said = world.run(f"install --dry-run {arguments}", status).err
    assert code in stored.codes(said)
    return said


def check(world, name, text, status=1):
    """Return the code of each error, by line."""
    world.write(name, text)
    findings = json.loads(world.run(f"check --format json {name}", status).out)["findings"]
    return {f["line"]: f["code"] for f in findings if f["severity"] == "error"}


def doctor(world, arguments=""):
    document = json.loads(world.run(f"doctor --format json {arguments}", status=None).out)
    return {item["check"]: item for item in document["checks"]}


def program(world, name, output):
    world.write(f"bin/{name}", f"#!/bin/sh\necho {output}\n").chmod(0o755)


def test_sources_pins_and_rows(world, rules):
    world.wheel("kernels-acme 1", folder="moved-wheels")

    versions, report = plan(world, "torch acme-runtime acme-ops limited kernels")

    assert (report["accel"], report["sdk"], report["row"]) == ("acme", "1.2", "older")
    assert versions == {
        "torch": "2.8.0+acme1.2",
        "torch-acme": "2.8.0+acme1.2",
        "acme-tools": "1",
        "acme-runtime": "1.0.post1",
        "acme-ops": "1+acme1.2.torch2.8",
        "limited": "1",
        "kernels-acme": "1",
    }
    sources = [report["packages"][name]["source"] for name in ("torch", "kernels-acme", "limited")]
    assert sources == ["acme", "moved", "public"]


def test_rules_about_names(world, rules):
    world.public.add("trainer 1: telemetry", "strict 1: lib<2", "legacy 1: unwanted", "forked 1")
    world.public.add("native-only 1", "nvidia-allowed 1")
    world.public.add("family-good 1", files={"x.so": library("x.so", "libcudart.so.12")})
    names = "trainer strict legacy forked native-only nvidia-allowed family-good side"

    versions, report = plan(world, names)

    assert versions == {**dict.fromkeys(names.split(), "1"), "lib": "2"}
    found = {(finding["code"], finding["package"]) for finding in report["findings"]}
    assert found >= {
        ("edge-dropped", "telemetry"),
        ("overridden", "lib"),
        ("overridden", "unwanted"),
        ("advice", "forked"),
        ("allowed", "nvidia-allowed"),
    }


def test_check_follows_the_rules(world, rules):
    lines = {
        "telemetry  # accelpin: ignore[denied-package]": "denied-package",
        "lib[gpu]": "denied-package",
        "family-bad": "denied-package",
        "host-denied": "denied-package",
        "side==1+rival1": "foreign-build",
        "--extra-index-url https://rival.example/whl": "foreign-index",
        "torch==2.1.0": "no-row",
        "limited==1+generic": None,
    }

    errors = check(world, "lines.txt", "\n".join(lines))

    assert errors == {n: code for n, code in enumerate(lines.values(), start=1) if code}


@STANDALONE
def test_check_refuses_an_intruder_without_a_platform(world, rules):
    edit(rules, 'accel = ["acme"]', "")

    assert check(world, "lines.txt", "side==1+acme1.2\nlib==1+rival1") == {2: "foreign-build"}


@STANDALONE
def test_conda_files(world, rules):
    text = """\
channels:
  - rival
dependencies:
  - rival-toolkit
  - side=1=py_rival_0
  - conda-telemetry
  - lib
"""
    world.write("environment.yml", text)

    findings = json.loads(world.run("check --format json environment.yml", 1).out)["findings"]

    assert {f["line"] for f in findings if f["file"] == "environment.yml"} == {2, 4, 5, 6}

    world.write("exported.txt", "conda-only=1=py_0\nlib=1=py_0\n")
    assert plan(world, "--adapt -r exported.txt")[0] == {"lib": "1"}


@STANDALONE
def test_free_text_is_shown(world, rules):
    shown = world.run("rules -v").out
    for kind in ("DENIED", "ALLOWED", "OPTIONAL", "OVERRIDE", "PINNED", "PROTECTED", "ADVICE"):
        assert f"{kind}-REASON" in shown
    for text in ("SYSTEM-REASON", "DENIED-ADVICE", "DENIED-EVIDENCE", "2026-03-04", "2026-01-02"):
        assert text in shown

    world.vendor.answer(500)
    assert "PINNED-ADVICE" in refusal(world, "torch", "source-failed", status=3)


@STANDALONE
def test_adapting(world, rules):
    refusal(world, "old-lib==1", "denied-package")
    edit(rules, "adapt = false", "adapt = true")

    assert plan(world, "old-lib==1 telemetry")[0] == {"lib": "1"}
    said = world.run("install --dry-run lib telemetry").err
    assert "DENIED-LACKS" in said
    assert "STACK-PORTING" in said


@STANDALONE
def test_the_sdk_selects_the_row_and_the_source(world, rules):
    for name in ("torch", "torch-acme"):
        world.wheel(f"{name} 2.9.1+acme2.0", folder="wheels-2.0")

    assert plan(world, "--sdk 2.1 torch")[0]["torch"] == "2.9.1+acme2.0"
    edit(rules, 'sdk = { acme = "1.2" }', "")
    assert plan(world, "torch")[0]["torch"] == "2.7.0+acme1.1"
    assert plan(world, "--accel acme-next torch")[0]["torch"] == "2.7.0+acme1.1"


@STANDALONE
@pytest.mark.parametrize(
    ("sign", "sdk"),
    [
        ("device", "1.1"),
        ("variable", "2.0"),
        ("root", "1.2"),
        ("program", "2.0"),
        ("package", "1.1"),
    ],
)
def test_detection(world, rules, sign, sdk):
    edit(rules, 'accel = ["acme"]\nsdk = { acme = "1.2" }', "")
    if sign == "device":
        world.write("dev/acme0", "")
    elif sign == "variable":
        world.environ.update(ACME_DEVICES="0", ACME_DRIVER="610", MUSA_VISIBLE_DEVICES="0")
    elif sign == "root":
        world.environ["ACME_HOME"] = str(world.write("sdk/VERSION", "1.2").parent)
    elif sign == "program":
        program(world, "acme-smi", "")
        program(world, "acme-version", "SDK 2.0")
    else:
        world.have("torch-acme 2.7.0")

    world.write("error.log", "Error")
    document = json.loads(world.run("doctor --explain error.log --format json", 1).out)

    assert (document["accel"], document["sdk"]) == ("acme", sdk)


@STANDALONE
def test_the_signs_of_a_build(world, rules):
    plain = library("x.so", "libmaths.so")
    wheels = {
        "by-mark": {"by_mark/rival.mark": "", "x.so": plain},
        "by-backend": {"marked/backends/rival/driver.py": "", "x.so": plain},
        "by-library": {"x.so": library("x.so", "librival.so.1")},
        "kernels-twin": {"kernels/twin.mark": "", "x.so": plain},
    }
    paths = [str(world.wheel(f"{name} 1", files=files)) for name, files in wheels.items()]

    reports = json.loads(world.run(f"inspect --format json {' '.join(paths)}", 1).out)["wheels"]

    assert [report["verdict"] for report in reports] == ["refused"] * 3 + ["accepted"]
    assert reports[0]["build"] == "RIVAL-BUILD"
    assert reports[0]["links"] == {"MATHS-LIBRARIES": ["libmaths.so"]}


@STANDALONE
def test_source_projects_of_another_build(world, rules):
    world.public.put("stub", *Package.parse("stub 1").sdist(backend="rival_stub"))
    world.public.add_sdist("failing 1", code="raise SystemExit('set RIVAL_' + 'HOME')")

    refusal(world, "stub", "foreign-build")
    assert "RIVAL-BUILD" in world.run("install --dry-run failing", status=None).err


@STANDALONE
def test_the_installed_stack(world, rules):
    world.public.add("image-build 2")
    world.have("image-build 1", "torch 2.8.0+rival1")

    assert plan(world, "torch")[0]["torch"] == "2.8.0+acme1.2"
    refusal(world, "image-build==2", "stack-protected")
    edit(world.host_rules, "upgrade-stack = false", "upgrade-stack = true")
    assert plan(world, "image-build==2")[0]["image-build"] == "2"


@STANDALONE
def test_settings(world, rules):
    assert world.run("cache dir").out.strip() == "TMP/host-cache"
    edit(world.host_rules, 'locked = ["cache-dir"]', "")
    assert world.run("cache dir").out.strip() == "TMP/project-cache"

    world.run("install side")
    assert world.origins() == ["side 1 public"]
    assert "cannot-undo" in stored.codes(world.run("undo", 1).err)

    edit(rules, "offline = false", "offline = true")
    assert plan(world, "--force-reinstall side")[0] == {"side": "1"}
    edit(rules, "no-cache-dir = false", "no-cache-dir = true")
    refusal(world, "--force-reinstall side", "source-failed", status=3)


@STANDALONE
def test_the_host_names_the_project_rules(world, rules):
    rules.rename("elsewhere.toml")
    stored.copy(world, "rules/host.toml")

    refusal(world, "telemetry", "denied-package")


@STANDALONE
def test_doctor_runs_the_checks(world, rules):
    names = ("path", "mode", "files", "devices", "library", "loads", "preload", "tool")
    sdk, other = world.folder / "sdk", world.folder / "other"
    core = library("libcore.so", "libpart1.so", "libpart2.so")
    world.have(
        TORCH[0], files={"torch/lib/libcore.so": core, "torch/version.py": "__version__ = '2.8.0'"}
    )
    world.have(TORCH[1])
    world.write("dev/acme0", "")
    world.write("sdk/lib/libacme.so", b"ACME_1\0")
    world.write("sdk/lib/libpart1.so", library("libpart1.so"))
    world.write("other/lib/libpart2.so", library("libpart2.so"))
    world.write("other/lib/libcore.so", library("libcore.so"))
    world.environ.update(
        ACME_HOME=str(sdk),
        ACME_PATH=f"{sdk}/second:{sdk}/first",
        ACME_MODE="slow",
        LD_LIBRARY_PATH=f"{sdk}/lib:{other}/lib",
        LD_PRELOAD=f"{other}/lib/libcore.so",
    )

    found = doctor(world)
    assert [found[f"acme-{name}"]["status"] for name in names] == ["warning"] + ["error"] * 7
    assert (found["acme-path"]["cause"], found["acme-path"]["fix"]) == ("CHECK-CAUSE", "CHECK-FIX")
    assert found["sdk"]["fix"] == "SYSTEM-FIX"

    for name in ("dev/acme1", "sdk/firmware.bin", "sdk/lib/libsdkneeds.so"):
        world.write(name, "")
    world.write("sdk/lib/libacme.so", b"ACME_2\0")
    world.write("sdk/lib/libpart2.so", library("libpart2.so"))
    program(world, "acme-version", "")
    world.environ.update(
        ACME_PATH=f"{sdk}/first:{sdk}/second",
        ACME_MODE="fastest",
        LD_PRELOAD=str(world.site / "torch/lib/libcore.so"),
    )

    found = doctor(world)
    assert [found[f"acme-{name}"]["status"] for name in names] == ["ok"] * 8
    assert found.get("sdk", {"status": "ok"})["status"] == "ok"


@STANDALONE
def test_doctor_runs_the_probes_and_knows_the_failures(world, rules):
    world.have(TORCH[0], files={"torch/__init__.py": f"{FAKE_TORCH}acme = musa\n"})
    world.have(TORCH[1])
    world.write("error.log", "acme error 7: no device\n")

    found = doctor(world, "--explain error.log --device")

    assert (found["error"]["cause"], found["error"]["fix"]) == ("FAILURE-CAUSE", "FAILURE-FIX")
    assert found["acme-probe"]["message"] == "acme-accl-torch_acme"
    assert "acme-slow" not in found
