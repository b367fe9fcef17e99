"""List the installed packages as pip sees them, through pip-api."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name


def list_with_pip(directories: Iterable[Path]) -> dict[str, str] | None:
    """Return each package's version, or None if pip fails. This runs pip twice."""
    try:
        import pip_api  # importing it runs pip

        paths: list[Any] = [directory for directory in directories if directory.is_dir()]
        packages = pip_api.installed_distributions(paths=paths)  # type: ignore[attr-defined]
    except (subprocess.SubprocessError, OSError, ValueError):
        return None
    return {canonicalize_name(name): str(package.version) for name, package in packages.items()}
