"""Layers of rules, through the commands."""

import re

import pytest

from tests.support.world import ROOT, TORCH


def doc_examples():
    return re.findall(r"```toml\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", doc_examples())
def test_the_manuals_examples_load(world, example):
    world.write("accelpin.toml", example)

    assert "Rows, in order" in world.run("rules --accel musa").out


def test_the_later_layer_wins(world):
    def sdk(option=""):
        return world.run(f"rules --accel musa {option}").out.splitlines()[0].partition("SDK ")[2]

    world.host_rules.write_text("sdk = '1'")
    assert sdk() == "1 (TMP/host.toml)"
    world.write("pyproject.toml", "[tool.accelpin]\nsdk = '2'")
    assert sdk() == "2 (pyproject.toml)"
    world.write("accelpin.toml", "sdk = '3'")
    assert sdk() == "3 (accelpin.toml)"
    assert sdk(f"--rules {world.write('gate.toml', '')}") == "1 (TMP/host.toml)"
    world.environ["ACCELPIN_SDK"] = "4"
    assert sdk() == "4 (ACCELPIN_SDK)"
    assert sdk("--sdk 5") == "5 (--sdk)"


def test_rules_shows_each_rules_layer(world):
    world.write("accelpin.toml", "[denied.mine]\nnames = ['Some_Name']")

    out = world.run("rules --accel musa --sdk 5.2.0 -v").out

    assert "  mine  [project, accelpin.toml]\n    some-name\n" in out
    assert "  musa  [environment]\n    VENDOR\n" in out
    assert "limits numpy<2; preferred; not verified (2026-12-25)" in out
    assert "evidence: The MUSA environment guide" in out


def test_a_moved_source_is_announced_and_relative_to_its_file(world, monkeypatch):
    del world.environ["ACCELPIN_SOURCE"]
    world.wheel(TORCH)
    world.write("accelpin.toml", "source.musa = 'wheels'")
    monkeypatch.chdir(world.write("sub/x", "").parent)

    result = world.plan("--no-deps torch")

    assert result.added == ["torch==2.9.1+musa5.2.0 (musa)"]
    assert "this file sets the source musa to TMP/wheels" in result.err


@pytest.mark.parametrize(
    "attempt",
    [
        "allow = ['alpha']",
        "[denied.policy]\nenabled = false",
        "[platforms.musa.allowed.x]\nnames = 'alpha'",
        "[pinned.x]\nnames = 'alpha'\nsource = 'public'",
    ],
)
def test_a_locked_denial_holds_against_the_project(world, attempt):
    world.public.add("alpha 1.0")
    world.write("accelpin.toml", attempt)
    world.host_rules.write_text("[denied.policy]\nnames = 'alpha'")
    assert re.search(r"warning\[(allowed|source-moved)\]", world.plan("alpha").err)

    world.host_rules.write_text("[denied.policy]\nnames = 'alpha'\nlocked = true")
    assert "denied by rule policy (locked host" in world.plan("alpha", status=1).err
    assert world.plan("--allow alpha alpha").added


@pytest.mark.parametrize(
    "attempt",
    [
        "source.musa = 'public'",
        "source.triton = 'public'",
        "[platforms.musa.sources.musa]\nurl = 'public'",
        "[pinned.mine]\nnames = 'triton'\nsource = 'public'",
        "[platforms.musa.pinned.triton]\nenabled = false",
    ],
)
@pytest.mark.parametrize(
    "host", ["[sources.musa]\nurl = '{}'\nlocked = true", "source.musa = '{}'\nlocked = ['source']"]
)
def test_a_locked_source_holds_against_the_project(musa, host, attempt):
    del musa.environ["ACCELPIN_SOURCE"]
    musa.host_rules.write_text(host.format(musa.vendor.url))
    musa.write("accelpin.toml", attempt)

    result = musa.plan("triton")

    assert result.added == ["triton==3.2.0 (musa)"]
    assert "warning[rule-locked]" in result.err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "\nacel = 'musa'",
            "accelpin.toml:2: acel is not a known key\n  hint: did you mean accel?",
        ),
        ("[denied.x]\n\nname = 'a'", "accelpin.toml:3: denied.x.name is not a known key"),
        ("[denied.x]\nreason = 'a'", "accelpin.toml:1: denied.x is missing the key names"),
        ("[denied]\nnames = ['a']", "give each rule a name"),
        ("sdk = 5.2", "sdk is invalid: must be a string"),
        ("sdk = \u201c5\u201d", "accelpin.toml:1: not valid TOML"),
        ("[platforms.cpuu.denied.x]\nnames = 'a'", "accelpin.toml:1: there is no platform named"),
        ("[denied.cuda-runtme]\nenabled = false", "did you mean cuda-runtime?"),
        ("format = 2", "this accelpin reads format 1"),
        ("python = '/bin/sh'", "python may not be set by a project"),
        ("upgrade-stack = true", "upgrade-stack may not be set by a project"),
        ("[sdk-version.x]\ncommand = 'id'\npattern = '(.)'", "command may not be set by a project"),
        ("[rows.x]\nmembers = { torch = 'new' }", "rows.x.members is invalid"),
        ("[pinned.x]\nnames = 'a'\nsource = 'musaa'", "did you mean musa?"),
    ],
)
def test_mistakes(world, text, said):
    world.write("accelpin.toml", text)

    assert said in world.run("rules --accel musa", status=2).err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(world, encoding):
    world.write("accelpin.toml", "# \u4f9d\u8d56\r\naccel = 'ascend'\r\n".encode(encoding))

    assert world.run("rules").out.startswith("Platform: ascend (accelpin.toml)")


def test_rules_lists_bounds_alternatives_shims_and_conda_names(world):
    bound = "[bounds.mine]\nnames = ['app']\nlimits = ['lib<2']\nreason = 'it imports old'"
    world.write("accelpin.toml", bound)

    brief = world.run("rules --accel musa").out

    assert "  mine  [project, accelpin.toml]\n    app needs lib<2, if that is installed\n" in brief
    assert brief.count("diffusers <0.29 needs huggingface-hub<0.26") == 1
    assert "decord -> decord2" in brief and "adds torch._six" in brief
    assert "imports torchada after torch" in brief and "transfer_to_npu" not in brief
    assert "faiss -> faiss-cpu" in brief and "matplotlib" not in brief.partition("Conda names")[2]
    assert "matplotlib" in world.run("rules --accel musa -v").out.partition("Conda names")[2]
    assert "with the extra device-MODEL" in world.run("rules --accel rocm-amd").out
