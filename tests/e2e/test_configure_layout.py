"""`configure uv` keeps a file's comments and layout, however uv's tables are written."""

import re

import pytest
import tomli

from tests.support.uv_project import run_uv, uv_table
from tests.support.world import MUSA, PLUGIN, TORCH

PROJECT = (
    '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["torch"]\n'
)
FORMS = {
    "nothing": "",
    "no line end": "# the end",
    "header without a line end": "[tool.uv]",
    "inline": '[tool]\nuv = { package = false, constraint-dependencies = ["six<2"] }\n',
    "dotted": '[tool]\nuv.package = false\nother.a = 1\nuv.constraint-dependencies = ["six<2"]\n',
    "dotted sources": '[tool.uv]\nsources.a = { path = "a" }\nsources.b.path = "b"\n',
    "inline sources": '[tool.uv]\nsources = { a = { path = "a" } }  # mine\nindex = []\n',
    "subtables": '[tool.uv.sources.a]\npath = "a"\n\n# lint\n[tool.ruff]\n\n[tool.uv.pip]\n',
    "quoted": "[ 'tool' . \"uv\" ]  # mine\n'constraint-dependencies' = [ 'six<2' # c\n , 'a' ]\n",
    "brackets": '[tool.a]\nb = [\n[1],\n["x"]\n]\nc = """\n[tool.uv]\n# d"""\ne = nan\n',
    "comment in a string": '[tool.uv]\ncache-dir = """\n# d"""\n',
    "own metadata": '[[tool.uv.dependency-metadata]]  # mine\nname = "a"\nversion = "1"\n',
    "own keys": "[tool.uv]\nrequired-version = '>=0.9'\nenvironments = \"os_name == 'posix'\"\n",
}


def is_subset(old, new):
    if isinstance(old, dict):
        return all(is_subset(value, new[key]) for key, value in old.items())
    return old == new[: len(old)] if isinstance(old, list) else repr(old) == repr(new)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_tables(musa, form):
    before = PROJECT + FORMS[form]
    path = musa.write("pyproject.toml", before)

    musa.run(f"configure uv {MUSA}")

    after = path.read_text()
    assert is_subset(tomli.loads(before), tomli.loads(after))
    assert all(comment in after for comment in re.findall("#.*", before))
    musa.run("configure uv --check")
    run_uv(musa, "sync")
    assert musa.origins() == [f"{TORCH} vendor", f"{PLUGIN} vendor"]


def test_comments_stay_with_what_they_describe(musa):
    text = """\
[tool.uv]
constraint-dependencies = [
  # pins
  'six<2',   # see the changelog

  "attrs"
  # more to come
]
# package = false

# CUDA
[[tool.uv.index]]
url = "http://127.0.0.1:9/whl/cu128"

[tool.uv.index.cache-control]
api = "max-age=1"

# Lint
[tool.ruff]
"""
    path = musa.write("pyproject.toml", f"{PROJECT}\n{text}")

    musa.run(f"configure uv {MUSA}")

    after = path.read_text()
    assert after.startswith(f"""{PROJECT}
[tool.uv]
constraint-dependencies = [
  # pins
  'six<2',   # see the changelog

  "attrs",
  # more to come
  # accelpin configure uv --accel musa --sdk 5.2.0
  "liteccl-ops>=0",  # accelpin
""")
    assert after.endswith('requires-dist = ["torch"]\n\n# Lint\n[tool.ruff]\n')
    assert "# package = false\n" in after and "# CUDA\n" in after
    assert [sorted(index) for index in uv_table(musa)["index"]] == [["explicit", "name", "url"]]


def test_a_formatter_causes_no_drift(musa):
    path = musa.write("pyproject.toml", PROJECT)
    musa.run(f"configure uv {MUSA}")
    one_a_line = path.read_text().replace('denied", "', 'denied",\n"').replace("  #", " #")
    path.write_text(one_a_line.replace('"numpy<2"', "'numpy<2'"))

    musa.run("configure uv --check")

    musa.run("configure uv --allow xformers")
    assert "xformers" not in path.read_text()


def test_line_ends_and_a_byte_order_mark_stay(musa):
    path = musa.write("pyproject.toml", "\ufeff" + PROJECT.replace("\n", "\r\n"))

    musa.run(f"configure uv {MUSA}")

    data = path.read_bytes()
    assert data.startswith(b"\xef\xbb\xbf[project]\r\n")
    assert data.count(b"\n") == data.count(b"\r\n")
    musa.run("configure uv --check")
    run_uv(musa, "lock")
