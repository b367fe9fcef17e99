"""A lock → a Resolution. There is no search, but every entry passes the rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from packaging.utils import NormalizedName, parse_wheel_filename

from accelpin.models.errors import PolicyError
from accelpin.models.files import DIRECT, PUBLIC, CoreMetadata, FileKind, IndexFile
from accelpin.models.findings import Code, Finding, Origin, error, note, warning
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.target import InstalledPackage, Provenance
from accelpin.policy import rejections
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.versions import same_sdk
from accelpin.resolution import direct
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.problem import Problem

_INDEX_INSTALLERS = ("pip", "uv")


def adopt(problem: Problem, lock: Lock) -> Resolution:
    """Raises Refused with every entry that the rules or the installed stack forbid."""
    adoption = _Adoption(problem, lock)
    errors = [*adoption.about_stack(), *adoption.refusals()]
    if not errors:
        results = [adoption.package(entry) for entry in lock.packages]
        errors = [result for result in results if isinstance(result, Finding)]
    if errors:
        raise PolicyError(*errors)
    pins = {package.name: package for package in results if isinstance(package, ResolvedPackage)}
    row = adoption.selected.row if problem.policy.anchor in pins else None
    return Resolution(pins, row, adoption.selected.sdk, tuple(adoption.remarks(pins)))


class _Adoption:
    def __init__(self, problem: Problem, lock: Lock) -> None:
        self._problem, self._lock = problem, lock
        self._policy, self._environment = problem.policy, problem.environment
        self._entries = {entry.name: entry for entry in lock.packages}
        self.selected = self._choose_lineup()
        self._candidates = CandidateEvaluator(problem, self.selected)

    def _choose_lineup(self) -> SelectedStack:
        policy, terms = self._policy, self._lock.metadata
        anchor = self._entries.get(policy.anchor) if policy.anchor else None
        version, sdk = anchor.version if anchor else None, self._problem.sdk
        rows = Rows(
            policy, sdk or (version and anchor and policy.sdk_of(anchor.name, version)) or None
        )
        held = list(rows.holding([version])) if version else []
        named = (selected for selected in held if terms and selected.row.id == terms.row)
        return next(named, None) or next(iter(held), rows.bare())

    def about_stack(self) -> Iterator[Finding]:
        """Hold the machine to what the lock expects of it, and the plugin to its anchor."""
        terms, origin = self._lock.metadata, Origin(self._lock.file)
        mismatch = partial(error, Code.LOCK_MISMATCH, origin=origin)
        sdk, stacked = self._problem.sdk, any(map(self._policy.binding, self._entries))
        if terms and terms.sdk and sdk and stacked and not same_sdk(terms.sdk, sdk):
            hint = (
                f"lock again with --sdk {sdk}; or pass --sdk {terms.sdk} if that is the right one"
            )
            yield mismatch(f"this lock is for SDK {terms.sdk}, not {sdk}", hint=hint)
        image = terms.image if terms else {}
        for name, version in image.items():
            present = self._environment.usable(name)
            if present is None or present.version != version:
                member = self._environment.stack.get(name)
                has = f"{member.installed} ({member.reason})" if member else present or "none"
                message = f"this lock expects the image to bring {name} {version}; it has {has}"
                hint = "use the image that it was made in, or lock again in this one"
                yield mismatch(message, package=name, hint=hint)
        anchor = self._entries.get(self._policy.anchor) if self._policy.anchor else None
        for name in self._policy.rules.stack.plugins:
            plugin = self._entries.get(name)
            if not (anchor and anchor.version and plugin and plugin.version):
                continue
            if not self.selected.pairs(anchor.version, name, plugin.version):
                message, hint = f"{plugin} does not go with {anchor}", "make the lock again"
                yield error(Code.LOCK_MISMATCH, message, origin=plugin.origin, hint=hint)

    def refusals(self) -> Iterator[Finding]:
        """What can be refused without a request."""
        lint = RequirementChecker(self._policy, self.selected.sdk)
        for entry in self._lock.packages:
            rejection = None
            kept = self._environment.kept(entry.name)
            if not (kept and self._stays(entry, kept)):
                rejection = lint.locked(entry, self.selected) or self._protection(entry)
            if rejection:
                yield self._refused(entry, rejection)

    def _protection(self, entry: LockedPackage) -> Rejection | None:
        environment, name = self._environment, entry.name
        kept, blocker = environment.kept(name), environment.blocker(name)
        if blocker:
            return rejections.blocked(blocker)
        if kept and (kept.version != entry.version or not _is_replaceable(kept)):
            return direct.protected(kept)
        return None

    def _stays(self, entry: LockedPackage, present: InstalledPackage) -> bool:
        """Whether what is installed is the locked file, or has to count as it."""
        record, name = present.record, entry.name
        if entry.kind is FileKind.GIT:
            commit = (present.direct_url or {}).get("vcs_info", {}).get("commit_id")
            return bool(commit == entry.commit)
        kept = self._environment.kept(name)
        if entry.kind is FileKind.DIRECTORY:
            return bool(kept and entry.url and direct.is_from(kept, entry.url))
        if present.version != entry.version:
            return False
        if record and entry.sha256:
            return ("sha256", record.sha256) in entry.hashes
        if kept:
            verified = self._environment.stack[name].provenance is Provenance.VERIFIED
            return verified or not _is_replaceable(kept)
        return record is not None or present.installer == "conda"

    def package(self, entry: LockedPackage) -> ResolvedPackage | Finding:
        name, present = entry.name, self._environment.usable(entry.name)
        again = self._problem.selection.reinstall and not self._environment.kept(name)
        file: IndexFile | None = None
        if present and not again and self._stays(entry, present):
            version, metadata = present.version, present.metadata
        else:
            found = self._file(entry)
            if isinstance(found, Rejection):
                return self._refused(entry, found)
            file, version, metadata = found, found.version, CoreMetadata(name, found.version)
            vetted = self._policy.binding(name) and file.kind is FileKind.WHEEL
            if vetted and (rejection := direct.check_file(self._candidates, file)):
                return self._refused(entry, rejection)
        by = f", for {', '.join(entry.needed_by)}" if entry.needed_by else ""
        return ResolvedPackage(
            name,
            version,
            metadata,
            file,
            (f"{entry.origin} lists {entry}{by}",),
            entry.origin,
            requested=entry.requested,
            hashes=entry.hashes,
            build_settings=entry.build_settings,
            needed_by=entry.needed_by,
        )

    def _file(self, entry: LockedPackage) -> IndexFile | Rejection:
        name, url, binding = entry.name, entry.url, self._policy.binding(entry.name)
        stated = min(entry.hashes) if len(entry.hashes) == 1 else None
        if entry.source == DIRECT or (url and entry.version is None):
            line = replace(entry.as_requirement(), url=url)
            assert url
            rejection = direct.check_source(self._candidates, name, url, own=True)
            return rejection or replace(self._problem.repository.locate(line), hash=stated)
        source = self._candidates.source(name)
        elsewhere = (
            url
            and binding
            and not url.is_local
            and not any(p.url.holds(url) for p in source.locations)
        )
        if url is None or entry.signed or elsewhere:
            return self._look_up(entry)
        assert entry.version
        build = parse_wheel_filename(url.filename)[2] if entry.kind is FileKind.WHEEL else ()
        known = IndexFile(name, entry.version, url, source.name if binding else PUBLIC, entry.kind)
        return replace(known, build=build, hash=stated, size=entry.size)

    def _look_up(self, entry: LockedPackage) -> IndexFile | Rejection:
        """Find the entry's file at its source. The lock's hash decides, whatever is listed."""
        files = [
            f for f in self._candidates.listing(entry.name).files if f.version == entry.version
        ]
        if entry.url:
            files = [file for file in files if file.filename == entry.url.filename]
        files.sort(key=lambda file: (file.hash not in entry.hashes, file.tag_priority))
        if files and len(entry.hashes) == 1:
            return replace(files[0], hash=min(entry.hashes))
        if files:
            return files[0]
        source, binding = self._candidates.source(entry.name), self._policy.binding(entry.name)
        reason = f"the source {source} does not have {entry.url.filename if entry.url else entry}"
        way = f"--source {binding.source}=WHERE" if binding else "--index-url"
        return Rejection(Code.NOT_AT_SOURCE, reason, f"name its place with {way}, or lock again")

    def _refused(self, entry: LockedPackage, rejection: Rejection) -> Finding:
        return error(
            rejection.code,
            f"{entry} cannot be installed on {self._policy.platform}",
            rejection.reason,
            origin=entry.origin,
            package=entry.name,
            hint=rejection.hint,
        )

    def remarks(self, pins: dict[NormalizedName, ResolvedPackage]) -> Iterator[Finding]:
        terms, codes = self._lock.metadata, {code.value: code for code in Code}
        for change in terms.rewrites if terms else ():
            if change.code in codes:
                yield note(codes[change.code], change.message, package=change.package or None)
        for name, package in pins.items():
            old = self._environment.usable(name)
            if (
                package.file
                and old
                and old.version == package.version
                and not self._problem.selection.reinstall
            ):
                came = f"came from {old.record.url}" if old.record else "is of unknown origin"
                message = f"the installed {old} {came}, so the locked file replaces it"
                yield note(Code.WRONG_SOURCE, message, package=name)
            if package.file and (allowance := self._policy.user_allowance(name)):
                yield warning(Code.ALLOWED, f"{name} is let through by {allowance}", package=name)
        for finding in RequirementChecker(self._policy, self.selected.sdk).lock(self._lock):
            if finding.code is Code.COMPANION and finding.package not in self._environment.stack:
                yield finding


def _is_replaceable(package: InstalledPackage) -> bool:
    """Whether an installer took it from an index, so that nothing unique is lost with it."""
    from_index = package.installer in _INDEX_INSTALLERS and package.direct_url is None
    return package.record is not None or from_index
