"""Print each dependency, pinned to its lower bound."""

import re
from pathlib import Path

import tomli

project = tomli.loads(Path("pyproject.toml").read_text())["project"]
for dependency in project["dependencies"]:
    print("==".join(re.match(r"([\w-]+)>=([\d.]+)", dependency).groups()))
