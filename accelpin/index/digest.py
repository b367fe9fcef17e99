"""What is kept of an index page, and the way from that to a Listing.

Each release is one line of JSON, which is read only if the resolver gets as far as that release.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from packaging.utils import BuildTag, NormalizedName
from packaging.version import Version

from accelpin.model.filenames import version_of
from accelpin.model.files import IndexFile, Kind, Listing
from accelpin.model.urls import SafeUrl, may_be_secret

T = TypeVar("T")

SDIST_FIT = 1 << 20
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Link(NamedTuple):
    """What a page says about one file, besides its name."""

    url: str
    hash: Sequence[str] | None = None
    requires_python: str | None = None
    yanked: str | None = None
    size: int | None = None
    sidecar: str | None = None
    uploaded: str | None = None


Entry = tuple[str, int, str, Link]  # its version as spelt, the fit of its tags, its build tag


class Share(NamedTuple):
    """One project's part of a page."""

    lines: Sequence[str]
    versions: Sequence[str]  # of those lines, newest first
    unfit_versions: Sequence[str]
    unfit_tags: Sequence[str]
    invalid_versions: Sequence[str]

    @classmethod
    def of(
        cls, fitting: Mapping[str, list[Entry]], unfit: Iterable[str], tags: Iterable[str]
    ) -> Share:
        releases = _by_version((text, found) for text, found in fitting.items() if version_of(text))
        invalid = [text for text in fitting if version_of(text) is None]
        lines, versions = [_encode(found) for _, found in releases], [text for text, _ in releases]
        return cls(lines, versions, list(unfit), list(tags), invalid)


Digest = Mapping[str, Share]


def as_lines(digest: Digest) -> Iterator[str]:
    """Spell a digest for the cache."""
    yield _encode({name: share[1:] for name, share in digest.items()})
    for share in digest.values():
        yield from share.lines


def from_lines(lines: Sequence[str]) -> Digest:
    rest = iter(lines[1:])
    heads: dict[str, Any] = json.loads(lines[0])
    return {name: Share(list(islice(rest, len(head[0]))), *head) for name, head in heads.items()}


def urls_in(digest: Digest) -> Iterator[str]:
    """Yield the URLs that could hold a secret."""
    lines = (line for share in digest.values() for line in share.lines if may_be_secret(line))
    return (link[0] for line in lines for *_, link in json.loads(line))


def listing_of(name: NormalizedName, source: str, digests: Iterable[Digest]) -> Listing:
    """Turn what several pages say about one project into values."""
    shares = [digest[name] for digest in digests if name in digest]
    if len(shares) == 1:
        versions, merged = shares[0].versions, None
    else:
        merged = _by_version(
            (v, [line]) for share in shares for v, line in zip(share.versions, share.lines)
        )
        versions = [text for text, _ in merged]
    made: dict[int, list[IndexFile]] = {}

    def release(position: int) -> list[IndexFile]:
        if position not in made:
            lines = merged[position][1] if merged else [shares[0].lines[position]]
            files = [_file(name, source, *entry) for line in lines for entry in json.loads(line)]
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


def _file(
    name: NormalizedName, source: str, version: str, fit: int, build: str, raw: Sequence[Any]
) -> IndexFile:
    link = Link(*raw)
    return IndexFile(
        name,
        _version(version),
        SafeUrl.parse(link.url),
        source,
        Kind.SDIST if fit == SDIST_FIT else Kind.WHEEL,
        fit,
        _build_tag(build),
        link.requires_python,
        link.yanked,
        (link.hash[0], link.hash[1]) if link.hash else None,
        link.size,
        link.sidecar,
        link.uploaded,
    )


def _build_tag(text: str) -> BuildTag:
    match = re.fullmatch(r"(\d{1,18})(.*)", text) if text else None
    return (int(match[1]), match[2]) if match else ()
