"""Which other versions may fix a failed import, and whether a trial of one has helped."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import zip_longest

from packaging.requirements import Requirement
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.plan import Release, Repair
from accelpin.models.requirements import RequirementLine
from accelpin.models.target import InstalledPackage
from accelpin.models.values import entity
from accelpin.resolution.history import ReleaseHistory
from accelpin.verify.declared import requirement_named_like
from accelpin.verify.failures import Cause, ImportFailure
from accelpin.verify.worker import FailureKind

_DISTANCES = (1, 2, 4, 8)  # in series of versions, such as 0.27
_MAY_DEPEND_ON_VERSIONS = (FailureKind.EXCEPTION, FailureKind.CRASH, FailureKind.EXIT)


@entity
class RepairFinder:
    """Suggests repairs from what a traceback shows. It never derives a name from a module's."""

    # None for a package that cannot move: the vendor's, or one from a URL or a directory.
    history: Callable[[InstalledPackage], ReleaseHistory | None]
    as_of: str | None
    # What the project declares in extras and files that are not installed.
    optional: Mapping[NormalizedName, RequirementLine]

    def candidates(self, failure: ImportFailure) -> Iterator[Repair]:
        """Yield the repairs that are worth a trial, the likeliest first."""
        cause = failure.cause
        if cause.denial or cause.kind not in _MAY_DEPEND_ON_VERSIONS:
            return
        reason = _reason(failure)
        if cause.known and cause.known.requires:
            yield Repair(cause.known.requires, reason, is_constraint=False)
        if cause.is_not_installed and failure.entry_point:
            yield from self._declared_elsewhere(failure, reason)
        if cause.known and not cause.missing:
            return  # such as a missing system library, which no other version cures
        for requirement in _interleaved(self._of_provider(cause), self._of_importer(cause)):
            yield Repair(Requirement(requirement), reason)

    def _declared_elsewhere(self, failure: ImportFailure, reason: str) -> Iterator[Repair]:
        missing = failure.cause.missing_module or ""
        is_parent = failure.imported.module.startswith(f"{missing}.")
        wanted = failure.imported.module if is_parent else missing
        line = requirement_named_like(wanted, self.optional)
        if line:
            reason += f", which {line.origin} lists"
            for specifier in dict.fromkeys((str(line.specifier), "")):
                yield Repair(Requirement(f"{line.name}{specifier}"), reason, is_constraint=False)

    def _of_provider(self, cause: Cause) -> list[str]:
        """Move the package that lacks a name, or that raises an error when it is called."""
        provider = cause.provider or (cause.chain[-1] if cause.chain else None)
        history = self.history(provider) if provider else None
        if provider is None or history is None or provider is cause.importer:
            return []
        written = self._date_of(cause.importer) if cause.importer else self.as_of
        published = self._date_of(provider)
        older = _older(history, provider.version, written)
        newer = _newer(history, provider.version)
        older_bounds = [f"{provider.name}<={version}" for version in older]
        newer_bounds = [f"{provider.name}>={version}" for version in newer]
        if written and published and published <= written:
            # The code's author could have used this version, so either direction is possible.
            return _interleaved(older_bounds, newer_bounds)
        return [*older_bounds, *newer_bounds[-1:]]

    def _of_importer(self, cause: Cause) -> list[str]:
        """Move the package whose code fails to a version that knows what is installed."""
        importer = cause.importer
        history = self.history(importer) if importer else None
        if importer is None or history is None:
            return []
        newer = [f"{importer.name}>={v}" for v in _newer(history, importer.version)]
        older = [f"{importer.name}<={v}" for v in _older(history, importer.version, self.as_of)]
        return [*newer, *older[:2]]

    def _date_of(self, package: InstalledPackage) -> str | None:
        history = self.history(package)
        release = history.of(package.version) if history else None
        return release.date if release else None


def _usable(history: ReleaseHistory) -> list[Release]:
    """Return the versions that need no compiler, newest first."""
    if history.is_compiled:
        return history.with_wheel
    releases = map(history.at, range(len(history.versions)))
    return [r for r in releases if not (r.is_yanked or r.version.is_prerelease)]


def _last_of_each_series(releases: Sequence[Release]) -> list[Version]:
    series: dict[tuple[int, ...], Version] = {}
    for release in releases:
        series.setdefault(release.version.release[:2], release.version)
    return list(series.values())


def _spread(nearest_first: Sequence[Version]) -> list[Version]:
    """Take longer and longer steps, so that few trials cover many versions."""
    last = len(nearest_first)
    return [nearest_first[min(distance, last) - 1] for distance in _DISTANCES if last]


def _older(history: ReleaseHistory, installed: Version, date: str | None) -> list[Version]:
    """The version of the date on which the failing code was written comes first."""
    older = [release for release in _usable(history) if release.version < installed]
    published = history.of(installed)
    is_later = date and published and published.date and published.date > date
    of_date = [r.version for r in older if is_later and date and r.date and r.date <= date]
    of_last_major = [r.version for r in older if r.version.major < installed.major]
    spread = _spread(_last_of_each_series(older))
    return list(dict.fromkeys([*of_date[:1], *spread[:2], *of_last_major[:1], *spread[2:]]))


def _newer(history: ReleaseHistory, installed: Version) -> list[Version]:
    newer = [release for release in _usable(history) if release.version > installed]
    series = _last_of_each_series(newer)[::-1]
    return list(dict.fromkeys([*_spread(series), *series[-1:]]))


def _interleaved(first: Sequence[str], second: Sequence[str]) -> list[str]:
    return [item for pair in zip_longest(first, second) for item in pair if item]


def _reason(failure: ImportFailure) -> str:
    cause = failure.cause
    subject = cause.importer or failure.origin or failure.imported.module
    if cause.missing:
        return f"{subject} needs {cause.missing}"
    return f"{subject} failed to import ({cause.exception or cause.kind.value})"


def identity(cause: Cause) -> tuple[str | None, str]:
    """Return what tells one failure from another, whichever versions are installed."""
    importer = cause.importer.name if cause.importer else None
    return importer, cause.missing or cause.message


def has_helped(
    target: ImportFailure,
    *,
    before: Sequence[ImportFailure],
    after: Sequence[ImportFailure],
    replaced: Collection[NormalizedName],
) -> bool:
    """Say whether a failure is gone, and no new one is due to the `replaced` packages.

    A new failure in another package is progress: the first one was hiding it.
    """
    old_causes = {identity(failure.cause) for failure in before}
    old_lines = {failure.origin for failure in before}
    for failure in after:
        cause = failure.cause
        if identity(cause) == identity(target.cause):
            return False
        # An attribute is checked only once its import works, and an --import stops at one line.
        was_hidden = failure.imported.is_attribute or failure.is_entry_import
        has_broken = failure.origin not in old_lines and not was_hidden
        culprits = {package.name for package in (cause.importer, cause.provider) if package}
        is_due_to_trial = identity(cause) not in old_causes and culprits.intersection(replaced)
        matters = failure.entry_point or not target.entry_point
        if matters and (has_broken or is_due_to_trial):
            return False
    return True
