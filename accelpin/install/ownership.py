"""Files that several packages own: which may be removed, and which must not be overwritten."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from accelpin.environment import eggs
from accelpin.environment.installed import is_intact, recorded_paths, scan_site
from accelpin.install import moves
from accelpin.install.destination import Destination
from accelpin.install.removal import files_of, has_file_list, missing_file_list
from accelpin.install.reserved import ReservedPaths
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, Finding, join_first, warning
from accelpin.models.plan import Plan
from accelpin.models.target import Environment, InstalledPackage


class Ownership:
    """Reads the environment once, on first use. The first use must come before the swap."""

    def __init__(
        self,
        plan: Plan,
        environment: Environment,
        destination: Destination,
        ignore_installed: bool = False,
    ) -> None:
        self._ignore_installed = ignore_installed
        self._environment = environment
        self._destination = destination
        self._reserved = ReservedPaths(destination)
        self._changing = {step.name for step in plan.steps if step.is_change}
        self._incoming = {package.name: package for package, _ in plan.incoming}

    @cached_property
    def _installed(self) -> list[InstalledPackage]:
        """Every copy: two concurrent runs of pip can leave two dist-infos with one name."""
        packages = [package for site in self._destination.sites for package in scan_site(site)]
        # An egg that no .pth file lists may still be on sys.path, through PYTHONPATH.
        names = {package.name for package in packages}
        for package in self._environment.installed.values():
            if package.egg and package.name not in names and self._destination.contains(package):
                packages.append(package)
        return packages

    @property
    def leaving(self) -> list[InstalledPackage]:
        """The installed packages that the plan removes or replaces."""
        return [package for package in self._installed if package.name in self._changing]

    @cached_property
    def _staying_owners(self) -> dict[str, list[tuple[InstalledPackage, str]]]:
        """For each path, the owners that stay installed, with the hash that each has recorded."""
        owners: dict[str, list[tuple[InstalledPackage, str]]] = {}
        for package in self._installed:
            if package.name not in self._changing:
                for path, file_hash in recorded_paths(package).items():
                    location = self._destination.without_alias(path)
                    owners.setdefault(location, []).append((package, file_hash))
        return owners

    @cached_property
    def _leaving_files(self) -> dict[str, set[str]]:
        files: dict[str, set[str]] = {}
        for package in self.leaving:
            paths = files_of(package, self._destination)
            removable = [path for path in paths if not self._reserved.owner(path)]
            files.setdefault(package.name, set()).update(removable)
        return files

    def check_file_lists(self) -> list[Finding]:
        """Report the leaving packages whose files are unknown, and refuse those that pip does."""
        # A second copy without a list is what `pip install --ignore-installed` leaves behind.
        listed = {package.name for package in self.leaving if has_file_list(package)}
        findings = [
            missing_file_list(package, self._incoming.get(package.name), self._ignore_installed)
            for package in self.leaving
            if package.name not in listed
        ]
        if errors := [finding for finding in findings if finding.is_error]:
            raise OperationError(*errors)
        return findings

    def edited_pth_files(self) -> dict[Path, bytes]:
        """Return the new contents of each .pth file that puts a leaving egg on sys.path."""
        entries = set()
        staying = set()
        for package in self._installed:
            if package.egg and package.name in self._changing:
                entries.add(package.info.parent)
            elif package.egg:
                staying.add(package.info.parent)  # two egg-links can name one directory
        if not entries:
            return {}
        edited = {}
        leaving_files = {path for paths in self.outgoing().values() for path in paths}
        for site in self._destination.sites:
            for pth in site.glob("*.pth"):
                contents = eggs.without_entries(pth, entries - staying)
                if contents is not None and str(pth) not in leaving_files:
                    edited[pth] = contents
        return edited

    def outgoing(self) -> dict[str, set[str]]:
        """Return the files to remove for each package, except those that another package keeps."""
        return {
            name: paths.difference(self._staying_owners)
            for name, paths in self._leaving_files.items()
        }

    def overwritten(self) -> list[InstalledPackage]:
        """Return the packages that stay, and whose files a leaving package has overwritten."""
        shared: set[str] = set()
        for paths in self._leaving_files.values():
            shared.update(path for path in paths if path in self._staying_owners)
        packages = []
        for path in sorted(shared):
            for package, file_hash in self._staying_owners[path]:
                if not is_intact(path, file_hash) and package not in packages:
                    packages.append(package)
        return packages

    def conflicts(self, locations: Mapping[str, str]) -> tuple[list[str], list[Finding]]:
        """Return the staged files that must not be installed, and warnings about all conflicts.

        `locations` maps each staged file to its install location.
        """
        skipped: list[str] = []
        by_owner: dict[tuple[str, bool], list[str]] = {}
        existing = set(moves.existing(locations.values()))
        for staged, location in sorted(locations.items()):
            if location not in existing and not self._reserved.may_have_reserved_name(location):
                continue
            for owner, is_protected in self._other_owners(staged, location):
                by_owner.setdefault((owner, is_protected), []).append(location)
                if is_protected and staged not in skipped:
                    skipped.append(staged)
        findings = []
        for (owner, is_protected), paths in by_owner.items():
            names = join_first([os.path.relpath(path, self._destination.site) for path in paths], 3)
            outcome = "are not overwritten" if is_protected else "are overwritten, as pip would do"
            message = f"a new package also has files of {owner}, which {outcome}: {names}"
            findings.append(warning(Code.SHARED_FILES, message))
        return skipped, findings

    def _other_owners(self, staged: str, location: str) -> Iterator[tuple[str, bool]]:
        """Yield each owner of a different file at this location, and whether it is protected."""
        if owner := self._reserved.owner(location):
            yield owner, True
        elif os.path.isfile(location) and not filecmp.cmp(staged, location, shallow=False):
            for package, _ in self._staying_owners.get(location, ()):
                yield str(package), self._environment.kept(package.name) is not None
