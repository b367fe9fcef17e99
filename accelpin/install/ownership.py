"""Files that more than one distribution owns: what may go, and what must not be written over."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator, Mapping
from functools import cached_property

from accelpin.environment.installed import is_intact, recorded_files, scan_directory
from accelpin.install.destination import Destination
from accelpin.install.reserved import Reserved
from accelpin.models.findings import Code, Finding, join_first, warning
from accelpin.models.plan import Action, Plan
from accelpin.models.target import Environment, InstalledPackage


class Ownership:
    def __init__(self, plan: Plan, environment: Environment, destination: Destination) -> None:
        self._environment, self._destination = environment, destination
        self._reserved = Reserved(destination)
        changing = {step.name for step in plan.steps if step.action is not Action.KEEP}
        # Every copy: two pips at once can leave two dist-info folders of one name.
        present = [package for site in destination.sites for package in scan_directory(site)]
        self.leaving = [package for package in present if package.name in changing]
        self._staying = [package for package in present if package.name not in changing]

    @cached_property
    def _owners(self) -> dict[str, list[tuple[InstalledPackage, str]]]:
        """Of each path, the packages that stay and the digest that each expects."""
        owners: dict[str, list[tuple[InstalledPackage, str]]] = {}
        for package in self._staying:
            site = str(package.info.parent)
            for path, digest in recorded_files(package).items():
                whole = os.path.normpath(f"{site}/{path}")
                owners.setdefault(whole, []).append((package, digest))
        return owners

    @cached_property
    def _theirs(self) -> dict[str, set[str]]:
        theirs: dict[str, set[str]] = {}
        for package in self.leaving:
            paths = (p for p in self._destination.files_of(package) if not self._reserved.owner(p))
            theirs.setdefault(package.name, set()).update(paths)
        return theirs

    def outgoing(self) -> dict[str, set[str]]:
        """Return the files of each package that leaves, but for those that another one needs."""
        return {name: paths.difference(self._owners) for name, paths in self._theirs.items()}

    def overwritten(self) -> list[InstalledPackage]:
        """Return the packages that stay, but would be left with a leaving one's bytes."""
        shared = sorted({p for paths in self._theirs.values() for p in paths if p in self._owners})
        owners = ((path, *owner) for path in shared for owner in self._owners[path])
        return list(dict.fromkeys(p for path, p, digest in owners if not is_intact(path, digest)))

    def contested(self, final: Mapping[str, str]) -> tuple[list[str], list[Finding]]:
        """Return the new files that must not come in, and a word on all that differ from another's.

        `final` gives each new file's place.
        """
        withheld: list[str] = []
        clashes: dict[tuple[str, bool], list[str]] = {}
        for new, location in sorted(final.items()):
            for owner, is_guarded in self._rivals(new, location):
                clashes.setdefault((owner, is_guarded), []).append(location)
                withheld += [new] if is_guarded and new not in withheld else []
        findings = []
        for (owner, is_guarded), locations in clashes.items():
            shown = join_first(
                [os.path.relpath(location, self._destination.site) for location in locations], 3
            )
            outcome = (
                "which stay as they are" if is_guarded else "which are written over, as by pip"
            )
            message = f"a new package also has files of {owner}, {outcome}: {shown}"
            findings.append(warning(Code.SHARED_FILES, message))
        return withheld, findings

    def _rivals(self, new: str, location: str) -> Iterator[tuple[str, bool]]:
        if owner := self._reserved.owner(location):
            yield owner, True
        elif os.path.isfile(location) and not filecmp.cmp(new, location, shallow=False):
            for package, _ in self._owners.get(location, ()):
                yield str(package), self._environment.kept(package.name) is not None
