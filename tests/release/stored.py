"""Writing and reading the fixtures, with a placeholder for whatever depends on the machine."""

import base64
import hashlib
import json
import os
import platform
import re
import sys
from pathlib import Path

from packaging.markers import default_environment

import accelpin

FIXTURES = Path(__file__).parent / "fixtures"
_MADE_BY_VENV = ("bin", "include", "lib64", "pyvenv.cfg")
# The hash of each goes into the next, and that of the last into a journal. The first holds a path.
_HASHED = ("direct_url.json", "RECORD", "record.json")


def places(world):
    """Return the value of each placeholder. A value comes before any that is part of it."""
    version = "{}.{}".format(*sys.version_info)
    return {
        "<public>": world.public.root,
        "<vendor>": world.vendor.root,
        "<accelpin python>": sys.executable,
        "<accelpin package>": str(Path(accelpin.__file__).parent),
        "<tmp>": str(world.folder),
        "lib/<python>": f"lib/python{version}",
        "python_version == '<this>'": f"python_version == '{version}'",
        "platform_machine == '<this>'": f"platform_machine == '{platform.machine()}'",
        "implementation_name == '<this>'": f"implementation_name == '{sys.implementation.name}'",
    }


def blank(text, values):
    for placeholder, value in values.items():
        text = text.replace(value, placeholder)
    return text


def fill(text, values):
    for placeholder, value in values.items():
        text = text.replace(placeholder, value)
    return text


def copy(world, name, to=None, **more):
    """Copy a stored text file into the world, and return its path."""
    values = {**places(world), **{f"<{key}>": value for key, value in more.items()}}
    text = (FIXTURES / name).read_text(encoding="utf-8")
    return world.write(to or Path(name).name, fill(text, values))


def load_output(world, name):
    values = {**places(world), "<accelpin version>": accelpin.__version__}
    values.update({f"<marker {key}>": value for key, value in default_environment().items()})
    escaped = {placeholder: json.dumps(value)[1:-1] for placeholder, value in values.items()}
    return json.loads(fill((FIXTURES / f"outputs/{name}.json").read_text("utf-8"), escaped))


def files_of(world):
    """Return the text of each file in the environment, and None for each empty directory."""
    files = {}
    for path in sorted(world.prefix.rglob("*")):
        relative = path.relative_to(world.prefix)
        if relative.parts[0] in _MADE_BY_VENV or "__pycache__" in relative.parts:
            continue
        if path.is_file():
            files[str(relative)] = path.read_bytes().decode()
        elif not os.listdir(path):
            files[str(relative)] = None
    return files


def _digests(files):
    """Return a placeholder for each way in which another file lists the hash of one of these."""
    digests = {}
    for path, text in files.items():
        data = text.encode()
        digest = hashlib.sha256(data)
        encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
        digests[f"<sha256 of {path}>"] = digest.hexdigest()
        digests[f"<sha256 and size of {path}>"] = f"{encoded},{len(data)}"
    return digests


def _named(files, name):
    return {path: text for path, text in files.items() if Path(path).name == name}


def dump_environment(world):
    """Return the environment as JSON: git keeps neither empty directories nor times."""
    files, values = files_of(world), places(world)
    digests = {}
    for name in _HASHED:
        named = _named(files, name).items()
        known = {**digests, **values}
        digests.update(_digests({path: text for path, text in named if blank(text, known) != text}))
    lines = []
    for path, text in files.items():
        entry = None
        if text is not None:
            modified = (world.prefix / path).stat().st_mtime_ns
            entry = {"modified": modified, "text": blank(blank(text, digests), values)}
        lines.append(f" {json.dumps(blank(path, values))}: {json.dumps(entry)}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _entries(world, name):
    text = (FIXTURES / f"environments/{name}.json").read_text(encoding="utf-8")
    values = places(world)
    return {fill(path, values): entry for path, entry in json.loads(text).items()}


def stored_files(world, name):
    """Return a stored environment in the form of `files_of`."""
    values = places(world)
    entries = _entries(world, name).items()
    files = {path: entry and fill(entry["text"], values) for path, entry in entries}
    for name in _HASHED:
        digests = _digests(_named(files, name))
        files = {path: text and fill(text, digests) for path, text in files.items()}
    return files


def restore(world, name, keep_times=True):
    """Put a stored environment into the world's empty one."""
    entries = _entries(world, name)
    for relative, text in stored_files(world, name).items():
        path = world.prefix / relative
        if text is None:
            path.mkdir(parents=True, exist_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if keep_times:
            modified = entries[relative]["modified"]
            os.utime(path, ns=(modified, modified))


def codes(text):
    """Return the code of each message in a command's output."""
    return re.findall(r"\b(?:error|warning|note)\[([a-z-]+)\]", text)


def report(world, arguments):
    """Return accelpin's part of the report of a dry run, with the packages by name."""
    own = json.loads(world.run(f"{arguments} --dry-run --report -").out)["accelpin"]
    return {**own, "packages": {package["name"]: package for package in own["packages"]}}
