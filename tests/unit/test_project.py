"""Promises about the project itself."""

import ast
import os
import re

import pytest

from accelpin.config.keys import KINDS
from accelpin.config.pip_options import Given
from accelpin.config.platforms import load_layers
from accelpin.config.schema import read_document
from accelpin.models.findings import Code
from accelpin.models.rules import Layer
from tests.support.world import ROOT

MAY_IMPORT = {
    "models": set(),
    "policy": {"models"},
    "inputs": {"models"},
    "wheel": {"models"},
    "reporting": {"models"},
    "resolution": {"models", "policy"},
}
SOLE_USER = {
    "httpx": "network/",
    "resolvelib": "resolution/",
    "pip_api": "environment/",
    "elftools": "wheel/elf.py",
}


PLATFORMS = load_layers(Given([]), {"ACCELPIN_HOST_RULES": os.devnull}).platforms


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module.split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_go_one_way(package):
    for path in (ROOT / "accelpin" / package).glob("*.py"):
        for top, *rest in imports(path):
            if top == "accelpin" and rest:
                assert rest[0] in {package, *MAY_IMPORT[package]}, path
            assert SOLE_USER.get(top, "") in path.as_posix()
            assert top != "pip"


def test_every_code_is_in_the_manual():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/messages.md").read_text(), re.MULTILINE)

    assert set(re.findall(r"`(.*?)`", " ".join(rows))) == {code.value for code in Code}


def test_every_key_is_in_the_manual():
    text = (ROOT / "docs/rules.md").read_text()
    for name, kind in KINDS.items():
        row = re.search(rf"^\| `{name}` \|.*", text, re.MULTILINE)[0]
        assert [k for k in kind.fields if f"`{k}" not in row and k not in ("build", "reason")] == []


@pytest.mark.parametrize("path", sorted((ROOT / "rules").glob("*.toml")), ids=lambda p: p.name)
def test_built_in_rules_pass_the_checks_of_a_users_file(path):
    strict, quick = (read_document(path.read_text(), "", n) for n in (Layer.HOST, Layer.BUILT_IN))

    assert [e.fields for e in strict.entries] == [dict(e.fields) for e in quick.entries] != []


@pytest.mark.parametrize("platform", PLATFORMS)
def test_built_in_rules_state_their_grounds(world, platform):
    del world.environ["ACCELPIN_SOURCE"]
    rules, _ = load_layers(Given([]), world.environ).effective(platform)

    for rule in (*rules.rows, *rules.sources, *rules.pinned, *rules.denied, *rules.optional):
        assert rule.evidence and rule.date, rule.id
    assert not any(row.verified for row in rules.rows), "README says that none is"
