"""Which installed distribution a file or a module belongs to, by the files that it recorded."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cached_property

from accelpin.environment.installed import recorded_files
from accelpin.models.target import InstalledPackage
from accelpin.models.urls import SafeUrl

_MODULE_SUFFIXES = (".py", ".so", ".pyd")


class Owners:
    """Reads the RECORD files at the first question, so a project without failures is not slowed."""

    def __init__(self, installed: Iterable[InstalledPackage]) -> None:
        self._installed = list(installed)

    def of_file(self, file: str) -> InstalledPackage | None:
        """Return the distribution that installed a file."""
        path = os.path.normpath(file)
        while path not in self._paths:
            parent = os.path.dirname(path)
            if parent == path:
                return None
            path = parent
        return self._paths[path]

    def of_module(self, module: str) -> InstalledPackage | None:
        """Return the distribution of a module, or else of the nearest package above it.

        A namespace package belongs to none.
        """
        while module and module not in self._modules:
            module = module.rpartition(".")[0]
        return self._modules.get(module)

    @cached_property
    def _recorded(self) -> list[tuple[InstalledPackage, str]]:
        return [(package, path) for package in self._installed for path in _module_paths(package)]

    @cached_property
    def _paths(self) -> dict[str, InstalledPackage | None]:
        """Files, and directories whose whole contents have one owner or none."""
        sites = {package: os.path.normpath(package.info.parent) for package in self._installed}
        paths: dict[str, InstalledPackage | None] = {}
        for package in self._installed:
            origin = package.direct_url or {}
            directory = origin.get("dir_info")
            if isinstance(directory, dict) and directory.get("editable"):
                paths[str(SafeUrl.from_location(str(origin.get("url"))).path)] = package
        # An environment can lie inside an editable project.
        paths.update(dict.fromkeys(sites.values()))
        for package, path in self._recorded:
            paths.setdefault(f"{sites[package]}/{path}", package)
        return paths

    @cached_property
    def _modules(self) -> dict[str, InstalledPackage]:
        modules: dict[str, InstalledPackage] = {}
        for package, path in self._recorded:
            name = path.partition(".")[0].removesuffix("/__init__").replace("/", ".")
            modules.setdefault(name, package)
        return modules


def _module_paths(package: InstalledPackage) -> Iterator[str]:
    """Yield a distribution's modules, as paths relative to its site directory."""
    recorded = recorded_files(package)
    for path in recorded:
        is_script_or_data = path.startswith(("../", "/"))
        if path.endswith(_MODULE_SUFFIXES) and not is_script_or_data:
            yield path
    if recorded:
        return
    # conda and Linux distributions often install no RECORD.
    try:
        names = (package.info / "top_level.txt").read_text(errors="replace").split()
    except OSError:
        return
    for name in names:
        for path in (name, f"{name}.py"):
            if (package.info.parent / path).exists():
                yield path
