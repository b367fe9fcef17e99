"""A failed import as data: what is missing, and which installed distributions are involved."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from accelpin.doctor.device import denial_of_module, diagnose
from accelpin.models.findings import Origin
from accelpin.models.rules import DenyRule, FailureRule
from accelpin.models.target import InstalledPackage
from accelpin.models.values import entity, frozen
from accelpin.policy.rules import Policy
from accelpin.shims.selection import is_beyond_shims
from accelpin.verify.finder import Location
from accelpin.verify.graph import ImportedName
from accelpin.verify.owners import Owners
from accelpin.verify.project import Project
from accelpin.verify.runner import Traceback
from accelpin.verify.worker import FailureKind, Frame


@entity
class Cause:
    """Why an import fails. The lines of the project that import the same thing share one."""

    kind: FailureKind
    exception: str | None  # the name of its type; None if the process ended or was killed
    message: str  # of the exception; else the signal, the exit status or the limit
    missing_module: str | None  # does not exist, or lacks `missing_name`
    missing_name: str | None
    chain: tuple[InstalledPackage, ...]  # the distributions in the traceback, outermost first
    importer: InstalledPackage | None  # the one whose code fails to import
    provider: InstalledPackage | None  # the one that lacks the module or the name
    is_in_project: bool  # the failing statement is the project's own
    is_not_installed: bool  # the missing module belongs to no installed distribution
    is_stdlib: bool  # the standard library lacks the module or the name
    frame: Frame | None  # the failing statement, if it is not the project's
    denial: DenyRule | None  # keeps the missing module from being installed
    known: FailureRule | None  # from the table that `doctor --explain` uses too
    output: str  # the end of what the import printed

    @property
    def missing(self) -> str | None:
        """The dotted name of what is missing."""
        if self.missing_name:
            return f"{self.missing_module}.{self.missing_name}"
        return self.missing_module


@frozen
class ImportFailure:
    """A line of the project that fails."""

    imported: ImportedName  # what the line imports, or the module of an --import
    origin: Origin | None  # None if an --import fails outside the project's files
    cause: Cause
    entry_point: str | None  # one that reaches the line, or None
    is_entry_import: bool = False  # whether this is the failure of an --import

    def is_beyond_shims(self, policy: Policy) -> bool:
        """Whether a shim would add the missing module, and this line would still fail."""
        if self.is_entry_import or not (self.cause.is_in_project and self.cause.missing):
            return False
        return is_beyond_shims(policy, self.cause.missing, str(self.imported))


class CauseFinder:
    """Reads tracebacks."""

    def __init__(
        self, *, project: Project, policy: Policy, owners: Owners, locate: Callable[[str], Location]
    ) -> None:
        self._project = project
        self._policy = policy
        self._owners = owners
        self._locate = locate

    def of_entry_import(self, module: str, traceback: Traceback) -> ImportFailure:
        """Describe a failed --import, at the innermost line of the project in its traceback."""
        origin = None
        frames = traceback.frames
        for position, frame in enumerate(traceback.frames):
            file = os.path.realpath(frame.file)
            if os.path.isabs(frame.file) and self._project.contains(os.path.dirname(file)):
                origin = self._project.origin(file, frame.line)
                frames = traceback.frames[position + 1 :]
        imported = ImportedName(module)
        cause = self._cause(imported, traceback, frames, runs_project=True)
        return ImportFailure(imported, origin, cause, entry_point=module, is_entry_import=True)

    def of_third_party(self, imported: ImportedName, traceback: Traceback) -> Cause:
        """Describe the failure of a module or a name from outside the project."""
        return self._cause(imported, traceback, traceback.frames, runs_project=imported.is_call)

    def _cause(
        self,
        imported: ImportedName,
        traceback: Traceback,
        frames: Sequence[Frame],
        *,
        runs_project: bool,
    ) -> Cause:
        missing = traceback.missing_module
        provider = self._owner_of_module(missing) if missing else None
        location = self._locate(missing.partition(".")[0]) if missing else Location(is_found=True)
        is_not_installed = not (provider or traceback.missing_name) and (
            location.is_namespace or not location.is_found
        )

        owned = [(frame, self._owners.of_file(frame.file)) for frame in frames]
        chain = tuple(dict.fromkeys(owner for _, owner in owned if owner))
        # The innermost module is the one that fails to import, whatever it was calling.
        failing = [(frame, owner) for frame, owner in owned if frame.is_module_level]
        if not failing and (is_not_installed or not (missing or runs_project)):
            failing = [(frame, owner) for frame, owner in owned if owner]
        frame, importer = failing[-1] if failing else (None, None)
        is_in_project = frame is None and bool(missing or runs_project)
        if importer is None and not is_in_project:
            importer = chain[-1] if chain else self._owner_of_module(imported.module)

        denial = None
        if missing and is_not_installed:
            # `import nvidia.dali` reports only its first part as missing.
            is_parent = imported.module.startswith(f"{missing}.")
            denial = denial_of_module(self._policy, imported.module if is_parent else missing)
        return Cause(
            kind=traceback.kind,
            exception=traceback.exception,
            message=traceback.message,
            missing_module=missing,
            missing_name=traceback.missing_name,
            chain=chain,
            importer=importer,
            provider=provider,
            is_in_project=is_in_project,
            is_not_installed=is_not_installed,
            is_stdlib=location.is_stdlib,
            frame=frame,
            denial=denial,
            known=self._known_failure(traceback),
            output=traceback.output,
        )

    def _owner_of_module(self, module: str) -> InstalledPackage | None:
        owner = self._owners.of_module(module)
        file = None if owner else self._locate(module.partition(".")[0]).file
        return self._owners.of_file(file) if file else owner

    def _known_failure(self, traceback: Traceback) -> FailureRule | None:
        texts = [f"{traceback.exception}: {traceback.message}", *traceback.wrappers]
        if traceback.kind in (FailureKind.CRASH, FailureKind.EXIT):
            texts.append(traceback.output)  # otherwise it may hold unrelated warnings
        for text in texts:
            known = diagnose(self._policy, text)
            if known:
                return known
        return None
