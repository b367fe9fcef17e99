"""pip's less common options."""

import json

import pytest
from werkzeug import Response

from tests.support.archives import Package, write_tree

PYPROJECT = """\
[project]
name = "me"
version = "1"
dependencies = ["alpha"]
optional-dependencies.more = ["beta"]
[dependency-groups]
test = ["gamma"]
dev = [{ include-group = "test" }, "me[more]"]
"""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-r pyproject.toml", "alpha"),
        ("-r pyproject.toml --extra more", "alpha beta"),
        ("--group test", "gamma"),
        ("--group pyproject.toml:Dev", "alpha beta gamma"),
        (".[more]", "alpha beta me"),
        ("--only-deps .[more]", "alpha beta"),
        ("--requirements-from-script s.py", "gamma"),
    ],
)
def test_what_to_install(world, options, expected):
    world.public.add("alpha 1", "beta 1", "gamma 1")
    world.write("pyproject.toml", PYPROJECT)
    world.write("s.py", '#!/bin/x\n# /// script\n# dependencies = [\n#   "gamma",\n# ]\n# ///\n')

    assert [line.split("==")[0] for line in world.plan(options).added] == expected.split()


@pytest.mark.parametrize(
    "options", ["--group tests", "-r pyproject.toml --extra x", "--extra more alpha"]
)
def test_an_unknown_part(world, options):
    world.write("pyproject.toml", PYPROJECT)

    assert "error[usage]" in world.plan(options, 2).err


def test_uploaded_prior_to(musa):
    urls = {day: musa.public.add(f"alpha {day}") for day in ("01", "20")}
    files = [
        {"url": u, "hashes": {}, "upload-time": f"2026-01-{d}T00:00:00.1Z"} for d, u in urls.items()
    ]
    page = Response(
        json.dumps({"files": files}), content_type="application/vnd.pypi.simple.v1+json"
    )
    musa.public.intercept = lambda request: page if request.path.endswith("/alpha/") else None

    result = musa.plan("--uploaded-prior-to 2026-01-10T00:00:00Z alpha triton")

    assert result.added[0] == "alpha==1 (public)"
    assert "no effect on the source musa, which gives no upload times" in result.err
    musa.plan("--uploaded-prior-to yesterday alpha", 2)


def test_the_log_has_everything(world):
    world.public.add("alpha 1")

    assert world.install("-qq --log out.log alpha").err == ""
    assert "Successfully installed alpha" in (world.folder / "out.log").read_text()


def test_a_projects_own_index_for_the_stack_is_ignored_aloud(musa):
    project = Package.parse("me 1.0: torch").project()
    project["pyproject.toml"] += b"[tool.uv.sources]\ntorch = { index = 'cu' }\n"
    write_tree(musa.folder / "me", project)

    result = musa.plan("./me")

    assert "me sets its own index for torch" in result.err
    assert "torch==2.9.1+musa5.2.0 (musa)" in result.added
