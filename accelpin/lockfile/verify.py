"""Turn a lock into a Resolution. No version is chosen, but every entry must pass the rules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from packaging.utils import BuildTag, NormalizedName, parse_wheel_filename

from accelpin.models.errors import PolicyError
from accelpin.models.files import DIRECT, PUBLIC, CoreMetadata, FileKind, IndexFile
from accelpin.models.findings import Code, Finding, Origin, error, note, warning
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.requirements import Hash
from accelpin.models.target import InstalledPackage, Provenance
from accelpin.policy import rejections
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.resolution import direct
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.problem import Problem

_INDEX_INSTALLERS = ("pip", "uv")


def verify_lock(problem: Problem, lock: Lock) -> Resolution:
    """Return a lock's packages. Raises PolicyError with every entry that may not be installed."""
    return _LockVerifier(problem, lock).verify()


class _LockVerifier:
    def __init__(self, problem: Problem, lock: Lock) -> None:
        self._problem = problem
        self._lock = lock
        self._policy = problem.policy
        self._environment = problem.environment
        self._entries = {entry.name: entry for entry in lock.packages}
        self._anchor = self._entries.get(self._policy.anchor) if self._policy.anchor else None
        self._selected = self._select_row()
        self._candidates = CandidateEvaluator(problem, self._selected)
        self._checker = RequirementChecker(self._policy, self._selected.sdk, offers=problem.offers)

    def verify(self) -> Resolution:
        # These checks need no request, so a lock that fails them reaches no source.
        errors = [
            *self._check_sdk(),
            *self._check_image(),
            *self._check_plugins(),
            *self._check_entries(),
        ]
        if errors:
            raise PolicyError(*errors)

        for entry in self._lock.packages:
            if entry.url is None and not self._policy.binding(entry.name):
                self._prefetch_listing(entry)
        packages = {}
        for entry in self._lock.packages:
            package = self._resolve_entry(entry)
            if isinstance(package, Rejection):
                errors.append(self._error(entry, package))
            else:
                packages[entry.name] = package
        if errors:
            raise PolicyError(*errors)
        return Resolution(
            packages=packages,
            row=self._selected.row if self._anchor else None,
            sdk=self._selected.sdk,
            findings=tuple(self._findings(packages)),
        )

    def _prefetch_listing(self, entry: LockedPackage) -> None:
        installed = self._environment.usable(entry.name)
        if not (installed and self._is_satisfied_by(entry, installed)):
            self._problem.repository.prefetch(partial(self._candidates.listing, entry.name))

    def _select_row(self) -> SelectedStack:
        """Of the rows that have the locked anchor, return the lock's own, or else the first."""
        anchor = self._anchor
        sdk = self._problem.sdk or None
        if anchor is None or anchor.version is None:
            return Rows(self._policy, sdk).empty()
        rows = Rows(self._policy, sdk or self._policy.sdk_of(anchor.name, anchor.version))
        matching = list(rows.for_anchor_versions([anchor.version]))
        for selected in matching:
            if self._lock.metadata and selected.row.id == self._lock.metadata.row:
                return selected
        return matching[0] if matching else rows.empty()

    def _check_sdk(self) -> Iterator[Finding]:
        sdk = self._problem.sdk
        locked_sdk = self._lock.metadata.sdk if self._lock.metadata else None
        has_stack = any(map(self._policy.binding, self._entries))
        if has_stack and sdk and locked_sdk and not self._policy.sdks.accepts(locked_sdk, sdk):
            yield error(
                Code.LOCK_MISMATCH,
                f"this lock is for SDK {locked_sdk}, not {sdk}",
                origin=Origin(self._lock.file),
                hint=f"lock again with --sdk {sdk}; or pass --sdk {locked_sdk} if that is your SDK",
            )

    def _check_image(self) -> Iterator[Finding]:
        """Check the packages that the lock expects to be installed already."""
        if self._lock.metadata is None:
            return
        for name, version in self._lock.metadata.image.items():
            installed = self._environment.usable(name)
            if installed and installed.version == version:
                continue
            if stack_package := self._environment.stack.get(name):
                found = f"{stack_package.installed} ({stack_package.reason})"
            else:
                found = str(installed or "none")
            yield error(
                Code.LOCK_MISMATCH,
                f"this lock expects {name} {version} to be installed in the image; found {found}",
                origin=Origin(self._lock.file),
                package=name,
                hint="use the image in which the lock was made, or lock again in this one",
            )

    def _check_plugins(self) -> Iterator[Finding]:
        anchor = self._anchor
        if anchor is None or anchor.version is None:
            return
        for name in self._policy.rules.stack.plugins:
            plugin = self._entries.get(name)
            if plugin is None or plugin.version is None:
                continue
            if not self._selected.plugin_matches(anchor.version, name, plugin.version):
                message = f"{plugin} is not compatible with {anchor}"
                hint = "make the lock again"
                yield error(Code.LOCK_MISMATCH, message, origin=plugin.origin, hint=hint)

    def _check_entries(self) -> Iterator[Finding]:
        for entry in self._lock.packages:
            kept = self._environment.kept(entry.name)
            if kept and self._is_satisfied_by(entry, kept):
                continue
            rejection = self._checker.locked(entry, self._selected) or self._check_replaced(entry)
            if rejection:
                yield self._error(entry, rejection)

    def _check_replaced(self, entry: LockedPackage) -> Rejection | None:
        """Reject an entry that would replace a protected package."""
        if blocker := self._environment.blocker(entry.name):
            return rejections.blocked(blocker)
        kept = self._environment.kept(entry.name)
        if kept and (kept.version != entry.version or not _is_replaceable(kept)):
            return direct.replaces_kept(kept)
        return None

    def _is_satisfied_by(self, entry: LockedPackage, installed: InstalledPackage) -> bool:
        """Whether the installed package is the locked file, or has to be accepted in its place."""
        if entry.kind is FileKind.GIT:
            vcs_info = (installed.direct_url or {}).get("vcs_info", {})
            return bool(vcs_info.get("commit_id") == entry.commit)
        kept = self._environment.kept(entry.name)
        if entry.kind is FileKind.DIRECTORY:
            return bool(kept and entry.url and direct.is_installed_from(kept, entry.url))
        if installed.version != entry.version:
            return False
        if installed.record and entry.sha256:
            return ("sha256", installed.record.sha256) in entry.hashes
        if kept:
            is_verified = self._environment.stack[entry.name].provenance is Provenance.VERIFIED
            return is_verified or not _is_replaceable(kept)
        return installed.record is not None or installed.is_from_conda

    def _resolve_entry(self, entry: LockedPackage) -> ResolvedPackage | Rejection:
        name = entry.name
        installed = self._environment.usable(name)
        reinstall = self._problem.selection.reinstall and not self._environment.kept(name)
        if installed and not reinstall and self._is_satisfied_by(entry, installed):
            return _resolved_package(entry, installed.metadata, file=None)

        file = self._find_file(entry)
        if isinstance(file, Rejection):
            return file
        if self._policy.binding(name) and file.kind is FileKind.WHEEL:
            rejection = direct.check_file(self._candidates, file)
            if rejection:
                return rejection
        return _resolved_package(entry, CoreMetadata(name, file.version), file=file)

    def _find_file(self, entry: LockedPackage) -> IndexFile | Rejection:
        """Return an entry's file, from the lock's URL if that can be used as it is."""
        name = entry.name
        url = entry.url
        if entry.source == DIRECT or (url and entry.version is None):
            assert url
            if rejection := direct.check_source(self._candidates, name, url, from_user=True):
                return rejection
            file = self._problem.repository.locate(replace(entry.as_requirement(), url=url))
            return replace(file, hash=_only_hash(entry))
        if url is None or entry.signed:
            return self._look_up(entry)

        project = self._problem.project
        source_name = project.source_name(name) if project else PUBLIC
        if self._policy.binding(name):
            source = self._candidates.source(name)
            source_name = source.name
            is_at_source = any(location.url.contains(url) for location in source.locations)
            if not url.is_local and not is_at_source:
                return self._look_up(entry)
        assert entry.version
        build: BuildTag = ()
        if entry.kind is FileKind.WHEEL:
            _, _, build, _ = parse_wheel_filename(url.filename)
        return IndexFile(
            name=name,
            version=entry.version,
            url=url,
            source=source_name,
            kind=entry.kind,
            build=build,
            hash=_only_hash(entry),
            size=entry.size,
        )

    def _look_up(self, entry: LockedPackage) -> IndexFile | Rejection:
        """Find an entry's file at its source. It must have the lock's hash, not the listed one."""
        project = self._problem.project
        if project and (rejection := project.rejection(entry.name)):
            return rejection
        listing = self._candidates.listing(entry.name)
        files = [file for file in listing.files if file.version == entry.version]
        if entry.url:
            files = [file for file in files if file.filename == entry.url.filename]
        if files:
            best = min(files, key=lambda file: (file.hash not in entry.hashes, file.tag_priority))
            if rejection := direct.check_locked_file(self._candidates, entry, best):
                return rejection
            locked_hash = _only_hash(entry)
            return replace(best, hash=locked_hash) if locked_hash else best

        missing = entry.url.filename if entry.url else str(entry)
        binding = self._policy.binding(entry.name)
        option = f"--source {binding.source}=WHERE" if binding else "--index-url"
        return Rejection(
            Code.NOT_AT_SOURCE,
            f"the source {self._candidates.source(entry.name)} does not have {missing}",
            f"give its location with {option}, or lock again",
        )

    def _error(self, entry: LockedPackage, rejection: Rejection) -> Finding:
        finding = error(
            rejection.code,
            f"{entry} cannot be installed on {self._policy.platform}",
            rejection.reason,
            origin=entry.origin,
            package=entry.name,
            hint=rejection.hint,
        )
        group_hint = self._checker.lock_hint(entry, "NAME")
        return replace(finding, rule=rejection.rule, group_hint=group_hint)

    def _findings(self, packages: Mapping[NormalizedName, ResolvedPackage]) -> Iterator[Finding]:
        """Yield the notes that the lock has stored, and those about this environment."""
        if self._lock.metadata:
            codes = {code.value: code for code in Code}
            for rewrite in self._lock.metadata.rewrites:
                if rewrite.code in codes:
                    package_name = rewrite.package or None
                    yield note(codes[rewrite.code], rewrite.message, package=package_name)
        for package in packages.values():
            if package.file:
                yield from self._about_new_file(package)
        for finding in self._checker.lock(self._lock):
            if finding.code is Code.COMPANION and finding.package not in self._environment.stack:
                yield finding

    def _about_new_file(self, package: ResolvedPackage) -> Iterator[Finding]:
        name = package.name
        old = self._environment.usable(name)
        if old and old.version == package.version and not self._problem.selection.reinstall:
            origin = f"came from {old.record.url}" if old.record else "is of unknown origin"
            message = f"the installed {old} {origin}, so the locked file replaces it"
            yield note(Code.WRONG_SOURCE, message, package=name)
        if allowance := self._policy.user_allowance(name):
            yield warning(Code.ALLOWED, f"{name} is allowed by {allowance}", package=name)


def _resolved_package(
    entry: LockedPackage, metadata: CoreMetadata, file: IndexFile | None
) -> ResolvedPackage:
    reason = f"{entry.origin} lists {entry}"
    if entry.needed_by:
        reason += f", for {', '.join(entry.needed_by)}"
    return ResolvedPackage(
        name=entry.name,
        version=metadata.version,
        metadata=metadata,
        file=file,
        chain=(reason,),
        origin=entry.origin,
        requested=entry.requested,
        hashes=entry.hashes,
        downloaded_from=entry.downloaded_from,
        build_settings=entry.build_settings,
        needed_by=entry.needed_by,
    )


def _only_hash(entry: LockedPackage) -> Hash | None:
    """Return the hash of an entry's file. With several hashes, it is not known which that is."""
    if len(entry.hashes) != 1:
        return None
    (only,) = entry.hashes
    return only


def _is_replaceable(package: InstalledPackage) -> bool:
    """Whether it came from an index, so that it could be installed again."""
    is_from_index = package.installer in _INDEX_INSTALLERS and package.direct_url is None
    return package.record is not None or is_from_index
