"""What is kept of an index page, and the way from that to a Listing.

Each release is one line of JSON, which is read only if the resolver gets as far as that release.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.index.links import Fit, absolute, file_of
from accelpin.models.errors import OperationError
from accelpin.models.filenames import parse_version
from accelpin.models.files import IndexFile, Listing
from accelpin.models.findings import Code, error
from accelpin.models.urls import may_be_secret, redact

T = TypeVar("T")

_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class ProjectFiles(NamedTuple):
    """One project's part of a page."""

    lines: Sequence[str]
    versions: Sequence[str]  # of those lines, newest first
    base: str  # of relative links
    unfit_versions: Sequence[str]
    unfit_tags: Sequence[str]
    invalid_versions: Sequence[str]

    @classmethod
    def of(
        cls, base: str, fitting: Mapping[str, list[str]], unfit: Iterable[str], tags: Iterable[str]
    ) -> ProjectFiles:
        """`fitting` has each version's entries, as JSON objects without their braces."""
        releases = _by_version(
            (text, found) for text, found in fitting.items() if parse_version(text)
        )
        invalid = [text for text in fitting if parse_version(text) is None]
        lines = ["[{" + "},{".join(found) + "}]" for _, found in releases]
        return cls(lines, [text for text, _ in releases], base, list(unfit), list(tags), invalid)


ParsedPage = Mapping[str, ProjectFiles]


def as_lines(digest: ParsedPage) -> Iterator[str]:
    """Spell a digest for the cache."""
    yield json.dumps({name: share[1:] for name, share in digest.items()})
    for share in digest.values():
        yield from share.lines


def from_lines(lines: Sequence[str]) -> ParsedPage:
    rest = iter(lines[1:])
    heads: dict[str, Any] = json.loads(lines[0])
    return {
        name: ProjectFiles(list(islice(rest, len(head[0]))), *head) for name, head in heads.items()
    }


def may_be_stored(digest: ParsedPage) -> bool:
    """Whether no link holds a secret."""
    try:
        links = " ".join(link for share in digest.values() for link in _suspect_links(share))
    except _DAMAGE:
        return False
    return redact(links) == links


def _suspect_links(share: ProjectFiles) -> Iterator[str]:
    yield share.base
    for line in share.lines:
        if may_be_secret(line) or "\\" in line:
            for entry in json.loads(line):
                yield absolute(share.base, entry["url"]) or entry["url"]


def listing_of(
    name: NormalizedName, source: str, digests: Iterable[ParsedPage], tag_priority: Fit
) -> Listing:
    """Turn what several pages say about one project into values."""
    shares = [digest[name] for digest in digests if name in digest]
    if len(shares) == 1:
        versions, merged = shares[0].versions, None
    else:
        merged = _by_version(
            (text, [(share, position)])
            for share in shares
            for position, text in enumerate(share.versions)
        )
        versions = [text for text, _ in merged]
    made: dict[int, list[IndexFile]] = {}

    def release(position: int) -> list[IndexFile]:
        if position not in made:
            parts = merged[position][1] if merged else [(shares[0], position)]
            files = [file for part in parts for file in _files(name, source, *part, tag_priority)]
            made.setdefault(position, files)  # of two threads, the first wins
        return made[position]

    return Listing(
        versions,
        partial(map, _version, versions),
        release,
        tuple(dict.fromkeys(text for share in shares for text in share.unfit_versions)),
        tuple(dict.fromkeys(tag for share in shares for tag in share.unfit_tags)),
        tuple(text for share in shares for text in share.invalid_versions),
    )


def _files(
    name: NormalizedName, source: str, share: ProjectFiles, position: int, tag_priority: Fit
) -> list[IndexFile]:
    try:
        entries = json.loads(share.lines[position])
        return list(
            filter(None, (file_of(name, source, share.base, e, tag_priority) for e in entries))
        )
    except _DAMAGE:
        release = f"{name} {share.versions[position]}"
        message = f"cannot read {redact(share.base)}: its entry for {release} is malformed"
        hint = "pin another release, or have the index mended"
        raise OperationError(error(Code.SOURCE_FAILED, message, hint=hint)) from None


def _by_version(groups: Iterable[tuple[str, list[T]]]) -> list[tuple[str, list[T]]]:
    """Join the groups of one version, however it is spelt, and put the newest first."""
    ordered = sorted(groups, key=lambda group: _version(group[0]), reverse=True)
    joined = ordered[:1]
    for text, items in ordered[1:]:
        if _version(text) == _version(joined[-1][0]):
            joined[-1] = joined[-1][0], joined[-1][1] + items
        else:
            joined.append((text, items))
    return joined


def _version(text: str) -> Version:
    version = parse_version(text)
    assert version
    return version
