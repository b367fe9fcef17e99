"""The import hook that applies the shims.

Every Python process of the environment loads this file, so it imports nothing slow.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def install(shims: list[dict[str, Any]]) -> None:
    """Start the hook. Each shim is an entry of shims.json."""
    finder = ShimFinder(shims)
    sys.meta_path.insert(0, finder)
    # An earlier .pth file may have imported a module already.
    for name in finder.names.keys() & sys.modules.keys():
        finder.add_names(name)
    finder.redirect_if_ready()


class ShimFinder:
    """Asks the other finders first, so a real module always wins over a shim."""

    def __init__(self, shims: list[dict[str, Any]]) -> None:
        self.owners: dict[str, str] = {}  # the shim that adds each module
        self.aliases: dict[str, str] = {}  # the module that each old module name points to
        self.names: dict[str, dict[str, str]] = {}  # the target of each name, by module
        self.redirections = [shim for shim in shims if shim["import-module"]]  # not yet applied
        self.unfinished: list[str] = []  # the imports that the redirections are waiting for
        for shim in shims:
            for module, names in shim["adds-names"].items():
                self.names.setdefault(module, {}).update(names)
            for module, contents in shim["adds-modules"].items():
                self._register_module(module, contents, shim["id"])

    def _register_module(self, module: str, contents: str | dict[str, str], shim: str) -> None:
        self.owners[module] = shim
        if isinstance(contents, str):
            self.aliases[module] = contents
        else:
            self.names.setdefault(module, {}).update(contents)
        parent, _, child = module.rpartition(".")
        if parent:  # code may say `torch._six.inf` after only `import torch`
            self.names.setdefault(parent, {})[child] = module

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return the spec of a module that a shim adds, extends or waits for."""
        package = name.partition(".")[0]
        if package in self.owners:
            return self._find_in_stand_in(name, path, target)
        if name not in self.owners and name not in self.names and not self.is_awaited(name):
            return None
        spec = self._find_real(name, path, target)
        if spec is None:
            return self._shim_spec(name) if name in self.owners else None
        if hasattr(spec.loader, "exec_module"):
            spec.loader = _WatchingLoader(self, spec)  # type: ignore[assignment]
        return spec

    def _find_in_stand_in(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        """A whole package is either real or a shim. The two are never mixed."""
        package = name.partition(".")[0]
        if name == package:
            return self._find_real(name, path, target) or self._shim_spec(name)
        if not isinstance(getattr(sys.modules.get(package), "__loader__", None), _ShimLoader):
            return None
        if name in self.owners:
            return self._shim_spec(name)
        # `from xformers.ops import SwiGLU` gets here too, because Python tries a missing name as
        # a submodule. Python would replace the message if `name` were the submodule's own name.
        raise ModuleNotFoundError(_not_provided(self.owners[package], name), name=package)

    def _find_real(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        # Only the later finders: an earlier one has had its turn, and may be the caller.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return spec
        return None

    def _shim_spec(self, name: str) -> ModuleSpec:
        from importlib.machinery import ModuleSpec

        loader: Any = _ShimLoader(self)
        origin = f"accelpin shim {self.owners[name]}"
        return ModuleSpec(name, loader, origin=origin, is_package=True)

    def add_names(self, module_name: str) -> None:
        """Give a module the names that it lacks. Each is imported when it is first used."""
        module = sys.modules[module_name]
        names = self.names[module_name]
        original = vars(module).get("__getattr__")
        is_shim = isinstance(vars(module).get("__loader__"), _ShimLoader)

        def get_attribute(name: str) -> Any:
            if original is not None:
                try:
                    return original(name)
                except AttributeError:
                    if name not in names:
                        raise
            if name in names:
                value = _load(names[name])
                setattr(module, name, value)
                return value
            if is_shim:
                shim = self.owners[module_name]
                raise AttributeError(_not_provided(shim, f"{module_name}.{name}"))
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = get_attribute

    def is_awaited(self, name: str) -> bool:
        """Whether a redirection must wait until this module has been imported completely."""
        package = name.partition(".")[0]
        for shim in self.redirections:
            if name == shim["after-import"] or package in shim["wait-for"]:
                return True
        return False

    def redirect_if_ready(self) -> None:
        """Import the vendor's redirection, unless it would meet a partly imported module."""
        if self.unfinished:
            return
        ready = [shim for shim in self.redirections if shim["after-import"] in sys.modules]
        self.redirections = [shim for shim in self.redirections if shim not in ready]
        for shim in ready:
            try:
                _load(shim["import-module"])
            except Exception as exc:
                # Raising would fail `import torch`, which cannot be repeated in one process.
                import warnings

                message = (
                    f"the accelpin shim {shim['id']} cannot import {shim['import-module']}, so "
                    f"CUDA calls are not redirected: {type(exc).__name__}: {exc}"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=2)


class _ShimLoader:
    """Makes a module that is not installed."""

    def __init__(self, finder: ShimFinder) -> None:
        self._finder = finder

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self._finder.aliases:
            sys.modules[name] = _load(self._finder.aliases[name])
            return
        public = [key for key in self._finder.names[name] if not key.startswith("_")]
        vars(module)["__all__"] = public
        self._finder.add_names(name)


class _WatchingLoader:
    """Runs a real module with its own loader, then applies the shims that concern it."""

    def __init__(self, finder: ShimFinder, spec: ModuleSpec) -> None:
        self._finder = finder
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        finder = self._finder
        name = self._spec.name
        self._spec.loader = self._loader
        module.__loader__ = self._loader
        is_awaited = finder.is_awaited(name)
        if is_awaited:
            finder.unfinished.append(name)
        try:
            self._loader.exec_module(module)
        finally:
            if is_awaited:
                finder.unfinished.remove(name)
        if name in finder.names and name in sys.modules:
            finder.add_names(name)
        if is_awaited:
            # Python binds a submodule to its parent only later, but a redirection may use it.
            parent, _, child = name.rpartition(".")
            if parent in sys.modules and name in sys.modules:
                setattr(sys.modules[parent], child, sys.modules[name])
            finder.redirect_if_ready()


def _load(target: str) -> Any:
    """Import MODULE or MODULE:NAME. A leading dot means a module of this package."""
    from importlib import import_module

    module_name, _, name = target.partition(":")
    module = import_module(module_name, __package__)
    return getattr(module, name) if name else module


def _not_provided(shim: str, path: str) -> str:
    return f"{path} is not provided by the accelpin shim {shim}, and the real one is not installed"
