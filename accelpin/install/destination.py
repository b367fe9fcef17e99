"""The install location, and the files there that belong to an installed package."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from accelpin.environment.installed import recorded_files
from accelpin.install import moves
from accelpin.models.errors import OperationError, UsageError, usage_error
from accelpin.models.findings import Code, error
from accelpin.models.target import InstalledPackage, TargetPython
from accelpin.models.values import frozen

_NOTICE_LINES = 4


@frozen
class Destination:
    """The target interpreter, and the options of pip that change the install location."""

    target: TargetPython
    user: bool = False
    directory: Path | None = None  # --target
    prefix: Path | None = None
    root: Path | None = None
    break_system_packages: bool = False

    @property
    def is_elsewhere(self) -> bool:
        """Whether the install location is outside the target's own environment."""
        return bool(self.directory or self.prefix or self.root)

    @cached_property
    def uses_user_site(self) -> bool:
        """As in pip, the user site is also used if the environment is not writable."""
        falls_back = not self.is_elsewhere and not _is_writable(self.target.site)
        return self.target.user_site is not None and (self.user or falls_back)

    @cached_property
    def site(self) -> Path:
        """The directory into which packages are installed."""
        if self.directory:
            return self.directory
        site = self.target.site
        if self.uses_user_site and self.target.user_site:
            site = self.target.user_site
        if self.prefix:
            site = self.prefix / os.path.relpath(site, self.target.prefix)
        return self.base / site.relative_to(site.anchor)

    @property
    def base(self) -> Path:
        """The directory into which the tree of unpacked files is moved."""
        return self.directory or self.root or Path("/")

    @cached_property
    def sites(self) -> list[Path]:
        """The directories from which an old version is removed."""
        sites = [Path(str(self.site).replace("/lib/", "/lib64/"))]
        if not self.is_elsewhere and not self.uses_user_site and self.target.user_site:
            sites.append(self.target.user_site)
        sites.append(self.site)
        # lib64 may be a link to lib. Of two names for one directory, the later one is kept.
        return list({site.resolve(): site for site in sites}.values())

    @property
    def search_path(self) -> list[Path]:
        """The directories whose packages count as installed."""
        if self.is_elsewhere:
            return [*self.sites, *self.target.search_path]
        return list(self.target.search_path)

    def pip_options(self, tree: Path) -> list[str]:
        """Return the options that make pip install into `tree` instead of `base`."""
        if self.directory:
            return ["--target", str(tree)]
        options = ["--root", str(tree)]
        if self.prefix:
            options += ["--prefix", str(self.prefix)]
        elif self.uses_user_site:
            options.append("--user")
        return options

    def check(self) -> None:
        """Refuse an install location that pip would refuse, before anything is downloaded."""
        target = self.target
        exclusive = [option for option in (self.user, self.directory, self.prefix) if option]
        if len(exclusive) > 1 or (self.directory and self.root):
            message = "--target, --prefix and --user cannot be combined, nor --target and --root"
            raise usage_error(message, "choose one")
        may_change_system = self.break_system_packages or self.is_elsewhere
        if target.managed_notice is not None and not may_change_system:
            message = f"{target.python} is managed by the system (PEP 668)"
            notice = [line for line in target.managed_notice.splitlines()[:_NOTICE_LINES] if line]
            hint = "use a virtual environment, or pass --break-system-packages"
            raise UsageError(error(Code.BAD_TARGET, message, *notice, hint=hint))
        if self.user and target.user_site is None:
            message = f"{target.python} cannot see packages installed with --user"
            raise UsageError(error(Code.BAD_TARGET, message, hint="remove --user"))
        if not _is_writable(self.site):
            hint = "use a virtual environment that you can write to"
            raise UsageError(error(Code.BAD_TARGET, f"{self.site} is not writable", hint=hint))

    def contains(self, package: InstalledPackage) -> bool:
        """Whether an install may remove a package. One in another directory is only shadowed."""
        directory = package.info.parent.resolve()
        return any(site.resolve() == directory for site in self.sites)

    def files_of(self, package: InstalledPackage) -> set[str]:
        """Return the files to remove with a package, ignoring any outside the environment."""
        info = package.info
        site = info.parent
        paths = {os.path.normpath(os.path.join(site, path)) for path in _listed_files(package)}
        metadata_files = {os.path.join(info, path) for path in moves.files_below(info)}
        paths |= metadata_files or {str(info)}  # an egg-info can be a single file
        top = site
        if not self.directory:
            # Above lib/python3.X/site-packages, or lib/python3.X/dist-packages on Debian.
            top = site.parents[min(2, len(site.parents) - 1)]
        prefix = str(top).rstrip("/") + "/"
        return {path for path in paths if path.startswith(prefix)}


def _listed_files(package: InstalledPackage) -> list[str]:
    """Return the files that a package's metadata lists, relative to its site directory."""
    info = package.info
    if recorded := recorded_files(package):
        return list(recorded)
    if (info / "installed-files.txt").is_file():
        return [f"{info.name}/{line}" for line in _read_lines(info / "installed-files.txt")]
    if (info / "top_level.txt").is_file() and not (info / "namespace_packages.txt").exists():
        paths = []
        for name in _read_lines(info / "top_level.txt"):
            if name.isidentifier():
                paths.append(f"{name}.py")
                paths += [f"{name}/{path}" for path in moves.files_below(info.parent / name)]
        return paths
    message = f"{package} cannot be replaced or removed: its metadata does not list its files"
    hint = f"remove it with {package.installer or 'the tool that installed it'} first"
    raise OperationError(error(Code.INSTALL_FAILED, message, package=package.name, hint=hint))


def _read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8", "surrogateescape").splitlines()


def _is_writable(directory: Path) -> bool:
    """Whether a directory can be written to, or can be created."""
    nearest = next(path for path in (directory, *directory.parents) if path.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)
