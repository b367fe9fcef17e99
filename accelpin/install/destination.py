"""The install location: the directories that the target's scheme and pip's options give."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from pathlib import Path

from accelpin.environment.pip_runner import scheme_for_prefix
from accelpin.models.errors import UsageError, usage_error
from accelpin.models.findings import Code, error
from accelpin.models.target import InstalledPackage, Scheme, TargetPython
from accelpin.models.values import entity

_NOTICE_LINES = 4


@entity
class Destination:
    """The target interpreter, and the options of pip that change the install location."""

    target: TargetPython
    environ: Mapping[str, str] = field(repr=False)  # with which to run the target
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
        return self.target.user_scheme is not None and (self.user or falls_back)

    @cached_property
    def scheme(self) -> Scheme:
        """The directories into which the parts of a wheel are installed."""
        if self.directory:
            return Scheme.flat(self.directory)
        scheme = self.target.scheme
        if self.prefix:
            scheme = scheme_for_prefix(self.target, self.prefix, self.environ)
        elif self.uses_user_site and self.target.user_scheme:
            scheme = self.target.user_scheme
        return scheme.map(lambda path: self.base / path.relative_to(path.anchor))

    @property
    def site(self) -> Path:
        """The main site directory, which has the lock and the journal."""
        return self.scheme.purelib

    @property
    def base(self) -> Path:
        """The directory into which the tree of unpacked files is moved."""
        return self.directory or self.root or Path("/")

    @cached_property
    def alias(self) -> Path | None:
        """The scheme's other name for `site`, if lib64 is a link to lib."""
        platlib = self.scheme.platlib
        is_alias = platlib != self.site and platlib.resolve() == self.site.resolve()
        return platlib if is_alias else None

    @cached_property
    def schemes(self) -> list[Scheme]:
        """The schemes from which an old version is removed."""
        user_scheme = self.target.user_scheme
        # A package in the user site would hide the new one. A virtual environment comes before it.
        if user_scheme and not (self.is_elsewhere or self.uses_user_site or self.target.is_virtual):
            return [user_scheme, self.scheme]
        return [self.scheme]

    @cached_property
    def sites(self) -> list[Path]:
        """The site directories of those schemes."""
        sites = [site for scheme in self.schemes for site in (scheme.platlib, scheme.purelib)]
        # Of two names for one directory, the later one is kept.
        return list({site.resolve(): site for site in sites}.values())

    def without_alias(self, path: str) -> str:
        """Return a path below `alias` as the path of the same file below `site`."""
        if self.alias and path.startswith(f"{self.alias}/"):
            return str(self.site) + path.removeprefix(str(self.alias))
        return path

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
        if self.user and target.user_scheme is None:
            message = f"{target.python} cannot see packages installed with --user"
            raise UsageError(error(Code.BAD_TARGET, message, hint="remove --user"))

    @property
    def is_writable(self) -> bool:
        return _is_writable(self.site)

    def check_writable(self) -> None:
        """Refuse to change an install location that cannot be written to."""
        if not self.is_writable:
            hint = "use a virtual environment that you can write to"
            raise UsageError(error(Code.BAD_TARGET, f"{self.site} is not writable", hint=hint))

    def contains(self, package: InstalledPackage) -> bool:
        """Whether an install may remove a package. One in another directory is only shadowed."""
        directory = package.location.resolve()
        return any(site.resolve() == directory for site in self.sites)


def _is_writable(directory: Path) -> bool:
    """Whether a directory can be written to, or can be created."""
    nearest = next(path for path in (directory, *directory.parents) if path.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)
