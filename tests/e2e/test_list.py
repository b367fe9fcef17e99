"""`list`: what is installed, and where it can be shown to come from."""

import json

import pytest
from packageurl import PackageURL

from accelpin.config.settings import load_layers
from accelpin.shims.wheel import build_wheel
from tests.support.world import MUSA

TORCH_FILE = "torch-2.9.1+musa5.2.0-py3-none-any.whl"


def listed(world, options=""):
    document = json.loads(world.run(f"list --format json {options}").out)
    assert document["version"] == 1
    return {package["name"]: package for package in document["packages"]}


def schema_error(text):
    # Slow to import, and every test process would pay for it when the tests are collected.
    from cyclonedx.schema import SchemaVersion
    from cyclonedx.validation.json import JsonStrictValidator

    return JsonStrictValidator(SchemaVersion.V1_6).validate_str(text)


def sbom(world):
    text = world.run("list --format cyclonedx").out
    for index in (world.public, world.vendor):  # a test's output has placeholders for these
        text = text.replace(f"{index.name.upper()}/", f"{index.root}/")
    assert schema_error(text) is None
    return json.loads(text)


def install_shims(world):
    rules, _ = load_layers({}, world.environ).effective("musa")
    shim = next(shim for shim in rules.shims if not shim.requires)
    world.install(str(build_wheel([shim], world.folder)))
    return shim


def test_the_table(musa):
    musa.public.add("app 1: torch")
    musa.have("six 1")
    musa.install("app")

    result = musa.run("list")

    def row(index, filename):
        url = f"{index.name.upper()}/files/{filename.replace('+', '%2B')}"
        return [f"sha256:{index.files[filename].sha256[:12]}", url]

    assert [line.split() for line in result.out.splitlines()][:4] == [
        ["Package", "Version", "Installer", "Source", "Hash", "URL"],
        ["app", "1", "accelpin", "public", *row(musa.public, "app-1-py3-none-any.whl")],
        ["six", "1", "pip", "unknown", "-", "-"],
        ["torch", "2.9.1+musa5.2.0", "accelpin", "musa", *row(musa.vendor, TORCH_FILE)],
    ]
    assert result.err == "4 packages for TMP/env/bin/python; 1 of unknown origin\n"
    assert musa.vendor.files[TORCH_FILE].sha256 in musa.run("list -v").out


def test_json(musa):
    musa.public.add("app 1: torch")
    musa.install("app")

    assert listed(musa)["app"] == {
        "name": "app",
        "version": "1",
        "location": musa.plain(str(musa.site)),
        "installer": "accelpin",
        "source": "public",
        "url": "PUBLIC/files/app-1-py3-none-any.whl",
        "hashes": {"sha256": musa.public.files["app-1-py3-none-any.whl"].sha256},
        "commit": None,
        "editable": False,
        "downloaded_from": None,
        "accel": "musa",
        "requested": True,
        "dependencies": ["torch"],
        "adapted": [],
        "replaced": None,
    }


def test_an_empty_environment(world):
    assert listed(world) == {}
    assert sbom(world)["components"] == []


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_another_tools_install_has_only_the_origin_that_it_records(world, tool):
    world.public.add("alpha 1", "alpha 2", "beta 1")
    url = world.public.add("gamma 1")
    world.install("alpha==1")

    assert world.peer(tool, "alpha==2", "beta", url).returncode == 0

    packages = listed(world)
    for name in ("alpha", "beta"):
        origin = [packages[name][key] for key in ("installer", "source", "url", "hashes")]
        assert origin == [tool, None, None, {}]
    assert packages["alpha"]["replaced"] == "1"
    assert (packages["gamma"]["source"], packages["gamma"]["url"]) == ("direct", world.plain(url))
    assert "alpha: accelpin had installed 1" in world.run("list").out


def test_the_same_version_from_another_index_is_not_the_vendors(musa):
    musa.public.add("triton 3.2.0")
    musa.install("triton")

    musa.pip("install", "--force-reinstall", "triton==3.2.0")

    assert listed(musa)["triton"]["source"] is None


def test_the_build_directory_of_a_conda_package_is_no_origin(world):
    direct_url = '{"url": "file:///feedstock/work", "dir_info": {}}'
    world.have("six 1", installer="conda", files={"six-1.dist-info/direct_url.json": direct_url})

    assert [listed(world)["six"][key] for key in ("installer", "url")] == ["conda", None]


def test_an_install_from_a_download_directory(musa):
    musa.run(f"download {MUSA} torch -d bundle")
    musa.run("sync --offline bundle/pylock.toml")

    torch = listed(musa)["torch"]

    assert (torch["source"], torch["hashes"]) == (
        "musa",
        {"sha256": musa.vendor.files[TORCH_FILE].sha256},
    )
    assert torch["url"] == f"file://TMP/bundle/{TORCH_FILE.replace('+', '%2B')}"
    first_url = f"VENDOR/files/{TORCH_FILE.replace('+', '%2B')}"
    assert torch["downloaded_from"] == first_url
    assert f"(downloaded from {first_url})" in musa.run("list").out
    assert len(sbom(musa)["components"][0]["externalReferences"]) == 2


def test_a_target_directory(world):
    world.public.add("alpha 1")
    world.have("six 1")
    world.install("--target lib alpha")

    assert {n: p["source"] for n, p in listed(world, "-t lib").items()} == {"alpha": "public"}


@pytest.mark.parametrize("through_a_lock", [False, True])
def test_what_was_adapted(musa, through_a_lock):
    musa.write("r.txt", "torch==2.9.1+cu128\nxformers\n")
    if through_a_lock:
        musa.run(f"lock {MUSA} --adapt -r r.txt")
    musa.install("-r pylock.toml" if through_a_lock else "--adapt -r r.txt")
    musa.public.add("six 1")
    musa.install("six")

    (change,) = listed(musa)["torch"]["adapted"]
    assert change.startswith("torch==2.9.1+cu128 -> torch==2.9.1; ")
    assert "Left out by --adapt:\n  xformers -> skipped; " in musa.run("list").out
    musa.have("xformers 1")
    musa.run(f"uninstall {MUSA} -y --upgrade-stack torch")
    assert "dapt" not in musa.run("list").out
    musa.run("undo")
    assert listed(musa)["torch"]["adapted"] == [change]


def test_shims_are_shown_here_and_by_doctor(world):
    shim = install_shims(world)

    assert f"Shims:\n  {shim.id}: {shim.reason}\n" in world.run("list").out
    assert json.loads(world.run("list --format json").out)["shims"][0]["id"] == shim.id
    assert sbom(world)["metadata"]["component"]["properties"][-1]["name"] == "accelpin:shim"
    assert f"{shim.id}: {shim.reason}" in world.run(f"doctor {MUSA}", None).out

    next(world.site.glob("*/shims.json")).write_text("{")
    assert "cannot read the installed shims" in world.run("list").err
    assert "cannot read the installed shims" in world.run(f"doctor {MUSA}", None).out
    world.run("uninstall -y accelpin-shims")


@pytest.mark.parametrize("format", ["text", "json", "cyclonedx"])
def test_no_credentials_appear(world, format):
    url = world.public.add("alpha 1").replace("://", "://me:hunter2@")
    world.install(f"{url}?key=hunter2")
    world.environ["INDEX_TOKEN"] = "hunter2"
    direct_url = {"url": "https://me:hunter2@example.org/hunter2/b.whl?hunter2", "archive_info": {}}
    world.have("b 1", files={"b-1.dist-info/direct_url.json": json.dumps(direct_url)})

    result = world.run(f"list --format {format}")

    assert "hunter2" not in result.out + result.err
    assert "https://example.org/****/b.whl" in result.out


def test_cyclonedx(musa):
    musa.public.add("app 1: torch | lib[fast] | absent; os_name == 'nt'", "speed 1", "other 1")
    musa.public.add(
        "lib 1: speed; extra == 'fast' | other; extra == 'more'",
        headers=["Provides-Extra: fast", "License-Expression: MIT"],
    )
    musa.install("app other")

    document = sbom(musa)

    components = {component["name"]: component for component in document["components"]}
    url = f"{musa.vendor.root}/files/{TORCH_FILE.replace('+', '%2B')}"
    torch = components["torch"]
    assert torch["hashes"] == [{"alg": "SHA-256", "content": musa.vendor.files[TORCH_FILE].sha256}]
    assert torch["externalReferences"] == [{"type": "distribution", "url": url}]
    purl = PackageURL("pypi", None, "torch", "2.9.1+musa5.2.0", {"download_url": url})
    assert PackageURL.from_string(torch["purl"]) == purl
    assert components["app"]["purl"] == "pkg:pypi/app@1"
    assert components["lib"]["licenses"] == [{"expression": "MIT"}]
    graph = {entry["ref"]: entry["dependsOn"] for entry in document["dependencies"]}
    assert graph.pop("python:environment") == ["app", "other", "torch-musa"]
    leaves = {name: [] for name in components}
    assert graph == {**leaves, "app": ["lib", "torch"], "lib": ["speed"]}
    musa.empty()
    musa.install("other app")
    assert sbom(musa) == document


def test_the_validator_can_fail(world):
    text = world.run("list --format cyclonedx").out.replace('"application"', '"app"')

    assert schema_error(text) is not None


@pytest.mark.parametrize(
    "direct_url",
    [
        {"url": "ssh://git@example.org/a.git", "vcs_info": {"vcs": "git", "commit_id": "ab" * 20}},
        {"url": "file:///my projects/数据", "dir_info": {"editable": True}},
        {"url": "https://example.org/a.zip", "archive_info": {"hash": "md5=" + "0" * 32}},
        {"url": "https://example.org/\x1b", "archive_info": {"hashes": {"sha256": "x", "a": 1}}},
        {"url": "file://[", "vcs_info": [], "archive_info": 1},
        {"url": 5},
    ],
)
def test_any_direct_url_gives_valid_output(world, direct_url):
    world.have("a 1", files={"a-1.dist-info/direct_url.json": json.dumps(direct_url)})

    assert "\x1b" not in world.run("list").out
    assert PackageURL.from_string(sbom(world)["components"][0]["purl"]).name == "a"
    assert listed(world)["a"]["commit"] == ("ab" * 20 if "ssh" in str(direct_url) else None)
