"""Detecting, reading and editing input files, without an environment."""

import subprocess
import sys
from pathlib import Path

import pytest

from accelpin.adapt.files import fixes
from accelpin.inputs import formats
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import UsageError
from accelpin.models.findings import Origin
from accelpin.models.requirements import Change
from tests.support.archives import write_tree
from tests.support.world import ROOT

LINUX = {"sys_platform": "linux", "platform_machine": "x86_64"}
WINDOWS = {"sys_platform": "win32", "platform_machine": "AMD64"}
WINDOWS_ARM = {"sys_platform": "win32", "platform_machine": "ARM64"}


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read(path, extras=()):
    reader = RequestReader({}, None)
    formats.add_file(reader, path, extras=extras)
    formats.add_local_projects(reader)
    return reader.request()


def read_group(text, group):
    Path("pyproject.toml").write_text(f"[dependency-groups]\n{text}")
    reader = RequestReader({}, None)
    formats.add_group(reader, group)
    return reader.request()


def names_for(request, environment):
    lines = (line for line in request.requirements if line.name)
    return [line.name for line in lines if not line.marker or line.marker.evaluate(environment)]


def located(request):
    return [(finding.code.value, finding.origin.line) for finding in request.findings]


@pytest.mark.parametrize(
    ("path", "text", "name", "is_lock"),
    [
        ("requirements.in", "six", "requirements", False),
        ("lock.txt", "# Made by\n#: [tool.accelpin]\n", "hashed-lock", True),
        ("pylock.cpu.toml", "", "pylock", True),
        ("other.toml", 'lock-version = "1.0"', "pylock", True),
        ("pyproject.toml", "[project]", "pyproject", False),
        ("Environment.YAML", "", "conda", False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_detection(path, text, name, is_lock, encoding):
    Path(path).write_text(text, encoding=encoding)

    detected = formats.detect_format(path)

    assert (detected.name, detected.is_lock) == (name, is_lock)


def test_a_requirements_file_does_not_import_what_other_formats_need(directory):
    Path("r.txt").write_text("six")
    code = (
        "import sys; from accelpin.inputs import formats, reqfile;"
        "formats.add_file(reqfile.RequestReader({}, None), sys.argv[1]); print(*sys.modules)"
    )

    output = subprocess.check_output([sys.executable, "-c", code, directory / "r.txt"], cwd=ROOT)

    slow = {"yaml", "tomli_w", "packaging.pylock", "packaging.dependency_groups"}
    assert slow & set(output.decode().split()) == set()


def test_a_pylock_is_not_read_as_lines_of_requirements():
    Path("pylock.toml").write_text('lock-version = "1.0"\n[[packages]]\n')

    with pytest.raises(UsageError, match=r"pylock\.toml is a lock"):
        read("pylock.toml")


SELF_REFERENCES = """\
[project]
name = "me"
dependencies = ["base"]
[project.optional-dependencies]
all = ["me[gpu]; sys_platform == 'win32'"]
both = ["me[all]", "me[gpu]"]
gpu = ["cupy", "x64; platform_machine == 'AMD64' or sys_platform == 'linux'", "me[arm,all]"]
arm = ["Me[listed]; platform_machine == 'ARM64'"]
[tool.setuptools.dynamic.optional-dependencies]
listed = { file = "listed.txt" }
"""


@pytest.mark.parametrize(
    ("extra", "environment", "expected"),
    [
        ("all", LINUX, ["base"]),
        ("all", WINDOWS, ["base", "cupy", "x64"]),
        ("all", WINDOWS_ARM, ["base", "cupy", "listed"]),
        ("both", LINUX, ["base", "cupy", "x64"]),
    ],
)
def test_an_extra_that_names_the_project_keeps_its_marker(directory, extra, environment, expected):
    write_tree(directory, {"pyproject.toml": SELF_REFERENCES, "listed.txt": "listed"})

    request = read("pyproject.toml", [extra])

    assert names_for(request, environment) == expected and request.findings == ()


def test_a_local_project_keeps_its_marker(directory):
    files = {
        "r.txt": "./a; sys_platform == 'win32'",
        "a/pyproject.toml": """project.dependencies = ["one", "./b; 'ARM' in platform_machine"]""",
        "b/pyproject.toml": """project.dependencies = ["two", "./a; sys_platform != 'a'"]""",
    }
    write_tree(directory, files)

    request = read("r.txt")

    found = [names_for(request, environment) for environment in (LINUX, WINDOWS, WINDOWS_ARM)]
    assert found == [[], ["one"], ["one", "two"]]


def test_included_groups_keep_their_lines():
    text = """a = [{include-group = "B_b"}, "one", {include-group = "c"}]
b-b = ["two", {include-group = "c"}]
c = ["three",
  "not valid"]"""

    request = read_group(text, "A")

    lines = [(line.name, line.origin.line) for line in request.requirements]
    assert lines == [("two", 3), ("three", 4), ("one", 2)]
    assert located(request) == [("invalid-requirement", 5)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a = [{include-group = "a"}]', [("include-cycle", 2)]),
        ('a = [{include-group = "b"}]\nB = ["x",\n{include-group = "A"}]', [("include-cycle", 4)]),
        ('a = ["x"]\nb = [{include-group = "b"}]', []),
        ('a = ["x",\n{include-group = "none"}]', [("invalid-requirement", 3)]),
        ('a = ["x"]\nA = ["y"]', [("invalid-requirement", 1)]),
        ('a = [{include-group = "b"}]\nb = "x"', [("invalid-requirement", 3)]),
    ],
    ids=["itself", "each other", "unused cycle", "unknown", "same name", "no list"],
)
def test_groups_that_pip_rejects(text, expected):
    assert located(read_group(text, "a")) == expected


@pytest.mark.parametrize(("depth", "codes"), [(50, set()), (2000, {"limit-exceeded"})])
def test_groups_that_each_include_the_next_twice(depth, codes):
    lines = [f"g{n} = [" + f'{{include-group = "g{n + 1}"}},' * 2 + "]" for n in range(depth)]

    request = read_group("\n".join([*lines, f'g{depth} = ["last"]']), "g0")

    assert {code for code, _ in located(request)} == codes
    assert names_for(request, LINUX) == ([] if codes else ["last"])


def test_a_malformed_requirement_has_its_finding():
    Path("r.txt").write_text("what is this\nnumpy=1.21=py38_0\ntqdm^4.1")

    request = read("r.txt")

    assert [item.finding for item in request.malformed] == list(request.findings[1:])
    assert [type(item.meant).__name__ for item in request.malformed] == [
        "CondaLine",
        "RequirementLine",
    ]


def edited(path, text, old, new, encoding="utf-8"):
    """Return the text after one change on the line that has the requirement's name."""
    Path(path).write_bytes(text.encode(encoding))
    name = old[:4]
    line = next(n for n, line in enumerate(text.splitlines(), start=1) if name in line)
    (edit,) = fixes([Change(Origin(path, line), name, old, new, "why")])
    return edit.data.decode(encoding)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('["cupy"]', "[]"),
        ('[ "cupy", "a" ]', '[ "a" ]'),
        ('[ "a", "cupy" ]', '[ "a" ]'),
        ('["a", "cupy", "b",]', '["a", "b",]'),
        ('["a", "cupy",  # both\n  "b"]', '["a",  # both\n  "b"]'),
        ('["cupy",  # note\n  "b"]', '[  # note\n  "b"]'),
        ('[\n  "a",\n  "cupy"]', '[\n  "a",\n]'),
        ('[\n  "cupy" ,  # note\n]', '[\n  # "cupy" ,  # note  # accelpin: why\n]'),
        ('[\n\t"a",\n\t"cupy"\n]', '[\n\t"a",\n\t# "cupy"  # accelpin: why\n]'),
        ('["a @ https://h/a.zip #x", """cupy"""]', '["a @ https://h/a.zip #x"]'),
    ],
)
@pytest.mark.parametrize(
    ("encoding", "mark", "end"),
    [("utf-8", "", "\n"), ("utf-8", "\ufeff", "\r\n"), ("utf-16-be", "\ufeff", "\r")],
)
def test_removing_from_toml_keeps_all_else(before, after, encoding, mark, end):
    def document(array):
        return mark + f"project.dependencies = {array}  # \u4f9d\n[tool.x]\n".replace("\n", end)

    assert edited("pyproject.toml", document(before), "cupy", None, encoding) == document(after)


@pytest.mark.parametrize(
    ("before", "old", "after"),
    [
        ("'cupy'", "cupy", "'new'"),
        (r'"cupy; os_name == \"a\""', 'cupy; os_name == "a"', r'"new; os_name == \"a\""'),
        ("""'cupy ;os_name=="a"'""", 'cupy ;os_name=="a"', """'new ;os_name=="a"'"""),
        (r'"cupy\u003e1"', "cupy>1", '"new"'),
    ],
)
def test_replacing_in_toml_keeps_the_quotes_and_the_marker(before, old, after):
    document = 'project = {{ "dependencies" = [{0}] }}\ntool.x = [{1}]'

    result = edited("pyproject.toml", document.format(before, before), old, "new")

    assert result == document.format(after, before)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("cupy @ https://h/c.zip ;os_name=='a'", "new", "new ;os_name=='a'"),
        ("https://h/a;b/cupy.zip; os_name=='a'", "new", "new; os_name=='a'"),
        ("cupy\u22651; os_name=='a'", "cupy>=1; os_name=='a'", "cupy>=1; os_name=='a'"),
    ],
)
def test_a_replaced_requirement_has_its_marker_once(old, new, expected):
    assert edited("r.txt", f"{old}  # note\n", old, new) == f"{expected}  # note\n"
