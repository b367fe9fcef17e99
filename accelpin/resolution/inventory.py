"""Say what a source has, when it is not what was wanted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.model.filenames import version_of
from accelpin.model.files import IndexFile
from accelpin.model.findings import Code, some
from accelpin.policy.rewrite import Refusal
from accelpin.policy.versions import in_release
from accelpin.resolution.finder import Finder
from accelpin.resolution.nodes import Need, Violation
from accelpin.resolution.shelf import Shelf


def span(versions: Iterable[Version]) -> str:
    """Name a few versions, or the range of many."""
    ordered = sorted(set(versions))
    if len(ordered) <= 4:
        return ", ".join(map(str, ordered))
    return f"{ordered[0]} to {ordered[-1]} ({len(ordered)} releases)"


def rejections(shelf: Shelf, files: Iterable[IndexFile]) -> Iterator[str]:
    """Group rejected files by their reason, the newest first."""
    groups: dict[str, list[IndexFile]] = {}
    files = list(files)
    # A mirror's copies of the public files only matter if there is nothing else to tell.
    own = [file for file in files if shelf.rejected[file].code is not Code.WRONG_SOURCE]
    for file in sorted(own or files, key=lambda file: file.version, reverse=True):
        groups.setdefault(shelf.rejected[file].reason, []).append(file)
    for reason, group in list(groups.items())[:4]:
        yield f"{group[0].name} {span(file.version for file in group)} {reason}"


def code_for(shelf: Shelf, rejected: Iterable[IndexFile]) -> Code:
    """Tell a source that has only another platform's builds from one that has none."""
    codes = {shelf.rejected[file].code for file in rejected}
    return Code.FOREIGN_BUILD if codes == {Code.FOREIGN_BUILD} else Code.NOT_AT_SOURCE


def unfit(finder: Finder, need: Need) -> Iterator[str]:
    """Mention wanted releases whose wheels are all for other machines."""
    listing = finder.shelf.listing(need.name)
    if listing.invalid_versions:
        yield f"files with an invalid version were skipped: {some(listing.invalid_versions)}"
    have = {file.version for file in listing.files}
    versions = [
        version
        for version in filter(None, map(version_of, listing.unfit_versions))
        if version not in have and finder.admits(need.name, need.specifier, version)
    ]
    if versions:
        markers = finder.problem.policy.markers
        target = f"Python {markers['python_version']} on {markers['platform_machine']}"
        yield f"{need.name} {span(versions)} has no wheel for {target}"
        tags = [tag.split("-") for tag in reversed(listing.unfit_tags)]
        pythons = some(list(dict.fromkeys(tag[0] for tag in tags)))
        platforms = some(list(dict.fromkeys(tag[2].split(".")[0] for tag in tags)), 4)
        yield f"its other wheels are for {pythons}; on {platforms}"


def stock(shelf: Shelf, name: NormalizedName) -> str:
    """Say which releases a source has for this platform, whatever the row."""
    wrong = (Code.FOREIGN_BUILD, Code.WRONG_SOURCE)
    shelf.files(name)
    versions = {
        file.version
        for file in shelf.listing(name).files
        if file not in shelf.rejected or shelf.rejected[file].code not in wrong
    }
    listed = some([str(version) for version in sorted(versions, reverse=True)], 8)
    return f"the source {shelf.source(name)} has {f'{name} {listed}' if listed else f'no {name}'}"


def row_lines(shelf: Shelf, name: NormalizedName) -> Iterator[str]:
    row = shelf.lineup.row
    if name in row.members and name != shelf.problem.policy.anchor:
        yield f"the row {row.id} takes {name} {' or '.join(row.members[name])}"


def source_hint(shelf: Shelf, need: Need) -> str:
    """Say how else a pinned package could be had."""
    policy = shelf.problem.policy
    pin = policy.pin(need.name)
    assert pin
    wanted = {file.version for file in shelf.listing(need.name).files}
    other_sdks = {
        sdk
        for row in policy.rules.rows
        for sdk in row.sdk
        if any(
            in_release(release, version) and need.specifier.contains(version, prereleases=True)
            for release in row.members.get(need.name, ())
            for version in wanted
        )
    } - {shelf.lineup.sdk}
    sdk = "check --sdk" if other_sdks else ""
    if not shelf.source(need.name).places:
        way = f"put the vendor's wheels in a folder, and pass --source {pin.source}=FOLDER"
        return f"no index is known for it: {way}"
    return "; ".join(
        filter(None, (pin.advice, sdk, f"--source {need.name}=WHERE names another place for it"))
    )


def not_stocked(finder: Finder, need: Need) -> Violation:
    """Word a pinned package of which the source has no build for this row."""
    shelf, name = finder.shelf, need.name
    files = shelf.listing(name).files
    wanted = [f for f in files if finder.admits(name, need.specifier, f.version)] or files
    rejected = [file for file in wanted if file in shelf.rejected]
    details = (
        *row_lines(shelf, name),
        *rejections(shelf, rejected),
        *(() if any(f.version.local for f in rejected) else unfit(finder, need)),
        f"{name} comes from no other source, by {shelf.problem.policy.pin(name)}",
    )
    what = f"no fitting {name}" if files or shelf.listing(name).unfit_versions else f"no {name}"
    reason = f"the source {shelf.source(name)} has {what}"
    refusal = Refusal(code_for(shelf, rejected), reason, source_hint(shelf, need))
    return Violation(need, refusal, details, row_specific=True)
