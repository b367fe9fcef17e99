"""Where an install goes, and which of the files that are there belong to whom."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from accelpin.environment.installed import recorded_files
from accelpin.install import moves
from accelpin.models.errors import OperationError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import InstalledPackage, TargetPython
from accelpin.models.values import frozen


@frozen
class Destination:
    """The target, and pip's options that say where in it, or beside it."""

    target: TargetPython
    user: bool = False
    directory: Path | None = None  # --target
    prefix: Path | None = None
    root: Path | None = None
    break_system_packages: bool = False

    @property
    def is_elsewhere(self) -> bool:
        return bool(self.directory or self.prefix or self.root)

    @cached_property
    def is_users(self) -> bool:
        """As in pip, the user's folder is also taken if the environment's cannot be written."""
        falls_back = not self.is_elsewhere and not _is_writable(self.target.site)
        return self.target.user_site is not None and (self.user or falls_back)

    @cached_property
    def site(self) -> Path:
        target = self.target
        site = target.user_site if self.is_users and target.user_site else target.site
        if self.prefix:
            site = self.prefix / os.path.relpath(site, target.prefix)
        return self.directory or self.base / site.relative_to(site.anchor)

    @property
    def base(self) -> Path:
        """Where the tree goes that pip has made."""
        return self.directory or self.root or Path("/")

    @cached_property
    def sites(self) -> list[Path]:
        """The folders from which an old version is removed."""
        twin = Path(str(self.site).replace("/lib/", "/lib64/"))
        others = [] if self.is_elsewhere or self.is_users else [self.target.user_site]
        return list({f.resolve(): f for f in (twin, *others, self.site) if f}.values())

    @property
    def search_path(self) -> list[Path]:
        """Where what counts as installed is looked for."""
        return [*(self.sites if self.is_elsewhere else ()), *self.target.search_path]

    def flags(self, tree: Path) -> list[str]:
        """Return the options that make pip install into `tree`, as if that were the base."""
        if self.directory:
            return ["--target", str(tree)]
        where = ["--prefix", str(self.prefix)] if self.prefix else ["--user"] * self.is_users
        return ["--root", str(tree), *where]

    def check(self) -> None:
        """Refuse what pip would refuse, before anything is downloaded."""
        target = self.target
        if sum(map(bool, (self.user, self.directory, self.prefix))) > 1 or (
            self.directory and self.root
        ):
            message = "--target, --prefix and --user cannot be combined, nor --target and --root"
            raise UsageError(error(Code.USAGE, message, hint="choose one"))
        if target.managed_notice is not None and not (
            self.break_system_packages or self.is_elsewhere
        ):
            message = f"{target.python} is managed by the system (PEP 668)"
            hint = "use a virtual environment, or pass --break-system-packages"
            notice = filter(None, target.managed_notice.splitlines()[:4])
            raise UsageError(error(Code.BAD_TARGET, message, *notice, hint=hint))
        if self.user and target.user_site is None:
            message = f"{target.python} cannot see packages installed with --user"
            raise UsageError(error(Code.BAD_TARGET, message, hint="leave out --user"))
        if not _is_writable(self.site):
            hint = "use an environment of your own"
            raise UsageError(error(Code.BAD_TARGET, f"{self.site} is not writable", hint=hint))

    def holds(self, package: InstalledPackage) -> bool:
        """Whether a package is ours to remove. One that lies elsewhere is only hidden."""
        return package.info.parent.resolve() in map(Path.resolve, self.sites)

    def files_of(self, package: InstalledPackage) -> set[str]:
        """Return what removing a package removes. A record cannot lead out of the environment."""
        site, info = package.info.parent, package.info
        paths = {os.path.normpath(os.path.join(site, path)) for path in self._listed(package)}
        paths |= {os.path.join(info, path) for path in moves.files_below(info)} or {str(info)}
        # lib/python3.X/site-packages, or Debian's local/lib/python3.X/dist-packages
        top = str(site if self.directory else site.parents[min(2, len(site.parents) - 1)])
        return {path for path in paths if path.startswith(top.rstrip("/") + "/")}

    def _listed(self, package: InstalledPackage) -> Iterator[str]:
        info, site = package.info, package.info.parent
        if recorded := recorded_files(package):
            yield from recorded
        elif (info / "installed-files.txt").is_file():
            yield from (f"{info.name}/{line}" for line in _lines(info / "installed-files.txt"))
        elif (info / "top_level.txt").is_file() and not (info / "namespace_packages.txt").exists():
            for name in filter(str.isidentifier, _lines(info / "top_level.txt")):
                yield from (f"{name}.py", *(f"{name}/{p}" for p in moves.files_below(site / name)))
        else:
            message = (
                f"{package} cannot be replaced or removed: nothing says which files are its own"
            )
            hint = f"remove it with {package.installer or 'the tool that installed it'} first"
            raise OperationError(
                error(Code.INSTALL_FAILED, message, package=package.name, hint=hint)
            )


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8", "surrogateescape").splitlines()


def _is_writable(directory: Path) -> bool:
    nearest = next(path for path in (directory, *directory.parents) if path.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)
