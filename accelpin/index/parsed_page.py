"""What is kept of an index page, and how it becomes a Listing.

The files of each version are one line of JSON, which is decoded only if the resolver looks at that
version.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.index.links import TagPriority, absolute, file_of
from accelpin.models.errors import OperationError
from accelpin.models.filenames import parse_version
from accelpin.models.files import IndexFile, Listing
from accelpin.models.findings import Code, error
from accelpin.models.urls import redact

T = TypeVar("T")

# Part of each page's cache key. Increase it when the content of the lines changes.
CACHE_FORMAT = 3

_MALFORMED_ENTRY = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class ProjectFiles(NamedTuple):
    """One project's part of a page. "Unfit" wheels are incompatible with the target."""

    lines: Sequence[str]  # for each version, a JSON list of entries
    versions: Sequence[str]  # of those lines, newest first
    base: str  # relative links start from here
    incompatible_versions: Sequence[str]
    incompatible_tags: Sequence[str]
    skipped: Sequence[str]  # see Listing.skipped

    @classmethod
    def of(
        cls,
        *,
        base: str,
        entries: Mapping[str, list[str]],
        incompatible_versions: Iterable[str],
        incompatible_tags: Iterable[str],
        skipped: Sequence[str],
    ) -> ProjectFiles:
        """Sort the entries, which are JSON objects, by version, and drop repeated ones."""
        groups = _merge_by_version(entries.items())
        # The HTML standard repeats an <a> that is not closed in the elements that follow it.
        lines = ["[" + ",".join(dict.fromkeys(objects)) + "]" for _, objects in groups]
        return cls(
            lines=lines,
            versions=[version for version, _ in groups],
            base=base,
            incompatible_versions=list(incompatible_versions),
            incompatible_tags=list(incompatible_tags),
            skipped=skipped,
        )


ParsedPage = Mapping[str, ProjectFiles]  # by normalized project name


def as_lines(page: ParsedPage) -> Iterator[str]:
    """Serialize a page for the cache: a header with the other fields, then each project's lines."""
    yield json.dumps({name: project[1:] for name, project in page.items()})
    for project in page.values():
        yield from project.lines


def from_lines(lines: Sequence[str]) -> ParsedPage:
    """Read what `as_lines` wrote."""
    header: dict[str, Any] = json.loads(lines[0])
    remaining = iter(lines[1:])
    page = {}
    for name, (versions, *other_fields) in header.items():
        project_lines = list(islice(remaining, len(versions)))
        page[name] = ProjectFiles(project_lines, versions, *other_fields)
    return page


def may_be_stored(page: ParsedPage) -> bool:
    """Return whether no link has credentials or a query, which may hold a token."""
    try:
        urls = " ".join(url for project in page.values() for url in _urls_to_check(project))
    except _MALFORMED_ENTRY:
        return False
    return redact(urls) == urls


def _urls_to_check(project: ProjectFiles) -> Iterator[str]:
    yield project.base
    for line in project.lines:
        # Decoding every line would be slow. A JSON escape can stand for either character.
        if "@" in line or "?" in line or "\\" in line:
            for entry in json.loads(line):
                yield absolute(project.base, entry["url"]) or entry["url"]


def listing_of(
    name: NormalizedName, source: str, pages: Iterable[ParsedPage], tag_priority: TagPriority
) -> Listing:
    """Merge what several pages list for one project."""
    projects = [page[name] for page in pages if name in page]
    if len(projects) == 1:
        merged = None  # already sorted, so no version has to be parsed
        versions = projects[0].versions
    else:
        merged = _merge_by_version(
            (version, [(project, line_number)])
            for project in projects
            for line_number, version in enumerate(project.versions)
        )
        versions = [version for version, _ in merged]
    decoded: dict[int, list[IndexFile]] = {}

    def decode_line(project: ProjectFiles, line_number: int) -> Iterator[IndexFile]:
        try:
            for entry in json.loads(project.lines[line_number]):
                file = file_of(
                    entry, name=name, source=source, base=project.base, tag_priority=tag_priority
                )
                if file is not None:
                    yield file
        except _MALFORMED_ENTRY:
            raise _malformed(project.base, name, project.versions[line_number]) from None

    def files_at(position: int) -> list[IndexFile]:
        if position not in decoded:
            lines = merged[position][1] if merged else [(projects[0], position)]
            files = [file for project, number in lines for file in decode_line(project, number)]
            decoded.setdefault(position, files)  # if two threads get here, the first one wins
        return decoded[position]

    incompatible_versions = chain.from_iterable(p.incompatible_versions for p in projects)
    incompatible_tags = chain.from_iterable(project.incompatible_tags for project in projects)
    return Listing(
        versions,
        partial(map, _valid_version, versions),
        files_at,
        incompatible_versions=tuple(dict.fromkeys(incompatible_versions)),
        incompatible_tags=tuple(dict.fromkeys(incompatible_tags)),
        skipped=tuple(chain.from_iterable(project.skipped for project in projects)),
    )


def _malformed(url: str, name: str, version: str) -> OperationError:
    message = f"cannot read {redact(url)}: its entry for {name} {version} is malformed"
    hint = "pin another version, or ask the maintainer of the index to fix the entry"
    return OperationError(error(Code.SOURCE_FAILED, message, hint=hint))


def _merge_by_version(groups: Iterable[tuple[str, list[T]]]) -> list[tuple[str, list[T]]]:
    """Sort groups, newest first, and merge those with equal versions, such as 1.0 and 1.0.0."""
    merged: dict[Version, tuple[str, list[T]]] = {}
    for text, items in groups:
        version = _valid_version(text)
        if version in merged:
            first_spelling, earlier_items = merged[version]
            merged[version] = (first_spelling, earlier_items + items)
        else:
            merged[version] = (text, items)
    return [merged[version] for version in sorted(merged, reverse=True)]


def _valid_version(text: str) -> Version:
    version = parse_version(text)
    assert version
    return version
