"""Promises about the project itself."""

import ast
import os
import re

import pytest

from accelpin.config.keys import KINDS
from accelpin.config.schema import read_document
from accelpin.config.settings import load_layers
from accelpin.models.findings import Code
from accelpin.models.rules import Layer
from tests.support.world import ROOT

# Each may import `models` and what is listed, which must stand above it.
MAY_IMPORT = {
    "models": "",
    "concurrency": "",
    "filesystem": "",
    "interrupts": "",
    "policy": "",
    "resolution": "policy",
    "reporting": "policy",
    "shims": "policy",
    "inputs": "",
    "wheel": "",
    "cache": "",
    "network": "cache concurrency",
    "index": "network wheel concurrency",
    "environment": "network wheel",
    "config": "cache environment inputs policy",
    "adapt": "config inputs policy reporting resolution",
    "build": "cache environment index inputs network policy resolution wheel",
    "install": "build cache concurrency environment filesystem index interrupts network"
    " policy wheel",
    "lockfile": "build environment inputs install network policy reporting resolution",
    "uv_settings": "inputs policy resolution",
    "doctor": "environment policy shims wheel",
    "verify": "doctor environment inputs policy shims",
    "setup": "environment inputs resolution verify",
    "guard": "config filesystem inputs install policy",
    "runtime": "environment",
    "session": "cache config environment index inputs install lockfile policy runtime",
    "as_of": "build config resolution wheel",
    "problem": "adapt as_of config resolution session",
    "repository": "build concurrency config environment index inputs install network policy"
    " problem resolution session wheel",
}
MAY_IMPORT["operations"] = " ".join(MAY_IMPORT)
MAY_IMPORT["api"] = "config operations reporting runtime"
MAY_IMPORT["cli"] = (
    "config environment guard inputs interrupts lockfile operations reporting runtime verify"
)
MAY_IMPORT["__init__"] = "api"
MAY_IMPORT["__main__"] = "cli interrupts"
SOLE_USER = {
    "httpx": "network/",
    "msgspec": "index/",
    "selectolax": "index/",
    "resolvelib": "resolution/",
    "pip_api": "environment/",
    "tomlkit": "uv_settings/",
    "elftools": "wheel/elf.py",
}


PLATFORMS = load_layers({}, {"ACCELPIN_HOST_RULES": os.devnull}).platforms


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def part_of(path):
    return path.relative_to(ROOT / "accelpin").parts[0].removesuffix(".py")


SOURCES = sorted((ROOT / "accelpin").rglob("*.py"))


def test_the_layers_cover_every_package_and_have_no_cycle():
    assert set(map(part_of, SOURCES)) == set(MAY_IMPORT)
    order = list(MAY_IMPORT)
    for position, part in enumerate(order):
        assert set(MAY_IMPORT[part].split()) <= set(order[:position]), part


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_go_one_way(part):
    allowed = {part, "models", "__version__", *MAY_IMPORT[part].split()}
    for path in (path for path in SOURCES if part_of(path) == part):
        for top, *rest in imports(path):
            if top == "accelpin" and rest:
                assert rest[0] in allowed, path
            assert SOLE_USER.get(top, "") in path.as_posix()
            assert top != "pip"


def test_only_the_command_line_prints_or_reads_the_process_environment():
    # These run in the target's interpreter, or are the two ways into accelpin.
    exempt = ("cli/", "__main__.py", "api/", "probe.py", "compiler.py", "hook.py", "importer.py")
    for path in SOURCES:
        if not any(name in path.relative_to(ROOT).as_posix() for name in exempt):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, (ast.Name, ast.Attribute)):
                    used = ast.unparse(node)
                    assert used not in ("print", "sys.stdout", "sys.stderr", "os.environ"), path


def test_the_command_line_stays_thin():
    sources = [path for path in SOURCES if part_of(path) == "cli"]

    assert sum(len(path.read_text().splitlines()) for path in sources) < 2000


def test_every_code_is_in_the_manual():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/messages.md").read_text(), re.MULTILINE)

    assert set(re.findall(r"`(.*?)`", " ".join(rows))) == {code.value for code in Code}


def test_every_key_is_in_the_manual():
    text = (ROOT / "docs/rules.md").read_text()
    for name, kind in KINDS.items():
        item = re.search(rf"^- \*\*`{name}`.*(\n  .*)*", text, re.MULTILINE)[0]
        missing = {key for key in kind.fields if f"`{key}" not in item}
        assert missing <= {"build", "reason"}, name


@pytest.mark.parametrize("path", sorted((ROOT / "rules").glob("*.toml")), ids=lambda p: p.name)
def test_built_in_rules_pass_the_checks_of_a_users_file(path):
    strict, quick = (read_document(path.read_text(), "", n) for n in (Layer.HOST, Layer.BUILT_IN))

    assert [e.fields for e in strict.entries] == [dict(e.fields) for e in quick.entries] != []


@pytest.mark.parametrize("platform", PLATFORMS)
def test_built_in_rules_state_their_grounds(world, platform):
    del world.environ["ACCELPIN_SOURCE"]
    rules, _ = load_layers({}, world.environ).effective(platform)

    for rule in (*rules.rows, *rules.sources, *rules.pinned, *rules.denied, *rules.optional):
        assert rule.evidence and rule.date, rule.id
    assert not any(row.verified for row in rules.rows), "README says that none is"
