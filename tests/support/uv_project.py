"""A project in a world's directory, with the real uv to run in it."""

import json
import subprocess

import tomli
import uv


def write_project(world, *dependencies, more="", python=">=3.9"):
    text = f'[project]\nname = "p"\nversion = "1"\nrequires-python = "{python}"\n'
    return world.write("pyproject.toml", f"{text}dependencies = {json.dumps(dependencies)}\n{more}")


def uv_table(world):
    return tomli.loads((world.folder / "pyproject.toml").read_text("utf-8-sig"))["tool"]["uv"]


def run_uv(world, *arguments, status=0):
    """Run uv on the world's environment, with the world's public index as its default."""
    environ = {
        **world.environ,
        "UV_DEFAULT_INDEX": world.environ["PIP_INDEX_URL"],
        "UV_PROJECT_ENVIRONMENT": str(world.prefix),
        "UV_CACHE_DIR": str(world.folder / "uv-cache"),
        "UV_PYTHON": world.python,
        "UV_PYTHON_DOWNLOADS": "never",
    }
    command = [uv.find_uv_bin(), *arguments]
    done = subprocess.run(command, env=environ, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "warning" not in done.stderr
    return done
