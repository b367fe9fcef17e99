"""Say what a source has, when it is not what was wanted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.filenames import parse_version
from accelpin.models.files import IndexFile
from accelpin.models.findings import Code, join_first
from accelpin.policy.rejections import Rejection
from accelpin.policy.versions import in_release
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Dependency, RejectedDependency


def span(versions: Iterable[Version]) -> str:
    """Name a few versions, or the range of many."""
    ordered = sorted(set(versions))
    if len(ordered) <= 4:
        return ", ".join(map(str, ordered))
    return f"{ordered[0]} to {ordered[-1]} ({len(ordered)} releases)"


def rejections(candidates: CandidateEvaluator, files: Iterable[IndexFile]) -> Iterator[str]:
    """Group rejected files by their reason, the newest first."""
    groups: dict[str, list[IndexFile]] = {}
    files = list(files)
    # A mirror's copies of the public files only matter if there is nothing else to tell.
    own = [file for file in files if candidates.rejected[file].code is not Code.WRONG_SOURCE]
    for file in sorted(own or files, key=lambda file: file.version, reverse=True):
        groups.setdefault(candidates.rejected[file].reason, []).append(file)
    for reason, group in list(groups.items())[:4]:
        yield f"{group[0].name} {span(file.version for file in group)} {reason}"


def code_for(candidates: CandidateEvaluator, rejected: Iterable[IndexFile]) -> Code:
    """Tell a source that has only another platform's builds from one that has none."""
    codes = {candidates.rejected[file].code for file in rejected}
    return Code.FOREIGN_BUILD if codes == {Code.FOREIGN_BUILD} else Code.NOT_AT_SOURCE


def unfit(finder: CandidateFinder, dependency: Dependency) -> Iterator[str]:
    """Mention wanted releases whose wheels are all for other machines."""
    listing = finder.candidates.listing(dependency.name)
    if listing.invalid_versions:
        yield f"files with an invalid version were skipped: {join_first(listing.invalid_versions)}"
    have = {file.version for file in listing.files}
    versions = [
        version
        for version in filter(None, map(parse_version, listing.unfit_versions))
        if version not in have and finder.admits(dependency.name, dependency.specifier, version)
    ]
    if versions:
        markers = finder.problem.policy.markers
        target = f"Python {markers['python_version']} on {markers['platform_machine']}"
        yield f"{dependency.name} {span(versions)} has no wheel for {target}"
        tags = [tag.split("-") for tag in reversed(listing.unfit_tags)]
        pythons = join_first(list(dict.fromkeys(tag[0] for tag in tags)))
        platforms = join_first(list(dict.fromkeys(tag[2].split(".")[0] for tag in tags)), 4)
        yield f"its other wheels are for {pythons}; on {platforms}"


def stock(candidates: CandidateEvaluator, name: NormalizedName) -> str:
    """Say which releases a source has for this platform, whatever the row."""
    wrong = (Code.FOREIGN_BUILD, Code.WRONG_SOURCE)
    candidates.files(name)
    versions = {
        file.version
        for file in candidates.listing(name).files
        if file not in candidates.rejected or candidates.rejected[file].code not in wrong
    }
    listed = join_first([str(version) for version in sorted(versions, reverse=True)], 8)
    return (
        f"the source {candidates.source(name)} has {f'{name} {listed}' if listed else f'no {name}'}"
    )


def row_lines(candidates: CandidateEvaluator, name: NormalizedName) -> Iterator[str]:
    row = candidates.selected.row
    if name in row.members and name != candidates.problem.policy.anchor:
        yield f"the row {row.id} takes {name} {' or '.join(row.members[name])}"


def source_hint(candidates: CandidateEvaluator, dependency: Dependency) -> str:
    """Say how else a pinned package could be had."""
    policy = candidates.problem.policy
    binding = policy.binding(dependency.name)
    assert binding
    wanted = {file.version for file in candidates.listing(dependency.name).files}
    other_sdks = {
        sdk
        for row in policy.rules.rows
        for sdk in row.sdk
        if any(
            in_release(release, version)
            and dependency.specifier.contains(version, prereleases=True)
            for release in row.members.get(dependency.name, ())
            for version in wanted
        )
    } - {candidates.selected.sdk}
    sdk = "check --sdk" if other_sdks else ""
    if not candidates.source(dependency.name).locations:
        way = f"put the vendor's wheels in a folder, and pass --source {binding.source}=FOLDER"
        return f"no index is known for it: {way}"
    return "; ".join(
        filter(
            None,
            (binding.advice, sdk, f"--source {dependency.name}=WHERE names another place for it"),
        )
    )


def not_stocked(finder: CandidateFinder, dependency: Dependency) -> RejectedDependency:
    """Word a pinned package of which the source has no build for this row."""
    candidates, name = finder.candidates, dependency.name
    files = candidates.listing(name).files
    wanted = [f for f in files if finder.admits(name, dependency.specifier, f.version)] or files
    rejected = [file for file in wanted if file in candidates.rejected]
    details = (
        *row_lines(candidates, name),
        *rejections(candidates, rejected),
        *(() if any(f.version.local for f in rejected) else unfit(finder, dependency)),
        f"{name} comes from no other source, by {candidates.problem.policy.binding(name)}",
    )
    what = (
        f"no fitting {name}" if files or candidates.listing(name).unfit_versions else f"no {name}"
    )
    reason = f"the source {candidates.source(name)} has {what}"
    rejection = Rejection(
        code_for(candidates, rejected), reason, source_hint(candidates, dependency)
    )
    return RejectedDependency(dependency, rejection, details, row_specific=True)
