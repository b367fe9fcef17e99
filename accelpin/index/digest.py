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
from accelpin.model.errors import Failed
from accelpin.model.filenames import version_of
from accelpin.model.files import IndexFile, Listing
from accelpin.model.findings import Code, error
from accelpin.model.urls import may_be_secret, redact

T = TypeVar("T")

_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class Share(NamedTuple):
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
    ) -> Share:
        """`fitting` has each version's entries, as JSON objects without their braces."""
        releases = _by_version((text, found) for text, found in fitting.items() if version_of(text))
        invalid = [text for text in fitting if version_of(text) is None]
        lines = ["[{" + "},{".join(found) + "}]" for _, found in releases]
        return cls(lines, [text for text, _ in releases], base, list(unfit), list(tags), invalid)


Digest = Mapping[str, Share]


def as_lines(digest: Digest) -> Iterator[str]:
    """Spell a digest for the cache."""
    yield json.dumps({name: share[1:] for name, share in digest.items()})
    for share in digest.values():
        yield from share.lines


def from_lines(lines: Sequence[str]) -> Digest:
    rest = iter(lines[1:])
    heads: dict[str, Any] = json.loads(lines[0])
    return {name: Share(list(islice(rest, len(head[0]))), *head) for name, head in heads.items()}


def may_be_stored(digest: Digest) -> bool:
    """Whether no link holds a secret."""
    try:
        links = " ".join(link for share in digest.values() for link in _suspect_links(share))
    except _DAMAGE:
        return False
    return redact(links) == links


def _suspect_links(share: Share) -> Iterator[str]:
    yield share.base
    for line in share.lines:
        if may_be_secret(line) or "\\" in line:
            for entry in json.loads(line):
                yield absolute(share.base, entry["url"]) or entry["url"]


def listing_of(name: NormalizedName, source: str, digests: Iterable[Digest], fit: Fit) -> Listing:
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
            files = [file for part in parts for file in _files(name, source, *part, fit)]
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
    name: NormalizedName, source: str, share: Share, position: int, fit: Fit
) -> list[IndexFile]:
    try:
        entries = json.loads(share.lines[position])
        return list(filter(None, (file_of(name, source, share.base, e, fit) for e in entries)))
    except _DAMAGE:
        release = f"{name} {share.versions[position]}"
        message = f"cannot read {redact(share.base)}: its entry for {release} is malformed"
        hint = "pin another release, or have the index mended"
        raise Failed(error(Code.SOURCE_FAILED, message, hint=hint)) from None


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
    version = version_of(text)
    assert version
    return version
