"""An index page, JSON or HTML → the files that fit the target. Pure.

Large projects list thousands of wheels for other machines. Those are dropped by their names,
before anything is parsed, and the cache keeps only what is left.
"""

from __future__ import annotations

import hashlib
import html
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, TypedDict
from urllib.parse import unquote, urljoin

from packaging.utils import BuildTag, NormalizedName

from accelpin.model.filenames import best_hash, split_filename, version_of
from accelpin.model.files import IndexFile, Kind, Listing
from accelpin.model.urls import SafeUrl

_ELEMENT = re.compile(r"""<(a|base)\s((?:[^<>"']|"[^"]*"|'[^']*')*)>""", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+)))?""")
_HREF = re.compile(r"""(?:^|\s)href\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""", re.IGNORECASE)
_TITLE = re.compile(r"<title[^>]*>([^<]*)", re.IGNORECASE)
_SDIST_FIT = 1 << 20


class Link(NamedTuple):
    """What a page says about one file, besides its name."""

    url: str
    hash: Sequence[str] | None = None
    requires_python: str | None = None
    yanked: str | None = None
    size: int | None = None
    sidecar: str | None = None
    uploaded: str | None = None


class Shelved(TypedDict):
    """One project's share of a page. It is JSON, so that the cache can hold it."""

    files: list[tuple[str, int, str, Link]]  # version, fit, build tag
    unfit_versions: list[str]
    unfit_tags: list[str]


Digest = dict[str, Shelved]


class NotAnIndex(Exception):
    """The reply is something else, such as a login portal."""


class Digester:
    """Reads pages for one list of supported tags."""

    def __init__(self, tags: Sequence[str]) -> None:
        self._positions = {tag: position for position, tag in enumerate(tags)}
        self._fits: dict[str, int | None] = {}
        self.fingerprint = hashlib.sha256(" ".join(tags).encode()).hexdigest()[:16]

    def fit(self, compressed: str) -> int | None:
        """Return the best position of a file name's tags, or None if it cannot be installed."""
        if compressed not in self._fits:
            tags = product(*(part.split(".") for part in compressed.lower().split("-")))
            found = (self._positions.get("-".join(tag)) for tag in tags)
            self._fits[compressed] = min((n for n in found if n is not None), default=None)
        return self._fits[compressed]

    def page(self, body: bytes, media_type: str, url: SafeUrl, project: str = "") -> Digest:
        if "json" in media_type:
            try:
                entries = [(str(e["url"]), e) for e in json.loads(body)["files"]]
                return self._digest(entries, url.address)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                raise NotAnIndex("it is not the JSON of a package index") from None
        text = body.decode("utf-8", "replace")
        base, anchors = url.address, []
        for element, attributes in _ELEMENT.findall(text):
            href = _HREF.search(attributes)
            target = html.unescape(href[1] or href[2] or href[3] or "") if href else ""
            if element.lower() == "base":
                try:
                    base = urljoin(base, target)
                except ValueError:
                    raise NotAnIndex("its <base> is no URL") from None
            elif target:
                anchors.append((target, attributes))
        digest = self._digest(anchors, base)
        if project and not digest:
            _check_is_empty_list(text, project)
        return digest

    def files(self, urls: Iterable[SafeUrl]) -> Digest:
        """Digest plain file URLs, such as those in a folder."""
        return self._digest(((f"{url.address}#{url.fragment}", "") for url in urls), "")

    def _digest(self, entries: Iterable[tuple[str, Any]], base: str) -> Digest:
        digest: Digest = {}
        for href, details in entries:
            filename = unquote(href.partition("#")[0].partition("?")[0].rpartition("/")[2])
            parts = split_filename(filename)
            if parts is None:
                continue
            name, version, build, tags = parts
            shelved = digest.get(name) or digest.setdefault(
                name, Shelved(files=[], unfit_versions=[], unfit_tags=[])
            )
            fit = self.fit(tags) if tags else _SDIST_FIT
            if fit is None:
                shelved["unfit_versions"].append(version)
                shelved["unfit_tags"].append(tags)
            elif link := _link(href, details, base):
                shelved["files"].append((version, fit, build, link))
        for shelved in digest.values():
            shelved["unfit_versions"] = list(dict.fromkeys(shelved["unfit_versions"]))
            shelved["unfit_tags"] = list(dict.fromkeys(shelved["unfit_tags"]))
        return digest


def _check_is_empty_list(page: str, project: str) -> None:
    """Tell a project without files from a sign-in page, which also has no links to any."""
    title = _TITLE.search(page)
    words = " ".join((title[1] if title else re.sub(r"<[^<>]*>", " ", page[:65536])).split())
    expected = rf"links for|simple index|\b{project.replace('-', '[-_.]')}\b"
    if words and not re.search(expected, words, re.IGNORECASE):
        raise NotAnIndex(f"it is a page {'titled' if title else 'that says'} {words[:80]!r}")


def _link(href: str, details: Any, base: str) -> Link | None:
    try:
        absolute = href if href.startswith(("https://", "http://")) else urljoin(base, href)
    except ValueError:
        return None
    url, _, fragment = absolute.partition("#")
    if not url.startswith(("http", "file:") if base.startswith("file:") or not base else "http"):
        return None  # a remote page may not point into this machine
    if isinstance(details, str):
        return _from_anchor(url, fragment, details)
    sidecar = details.get("core-metadata", details.get("dist-info-metadata"))
    yanked, size, python = (details.get(key) for key in ("yanked", "size", "requires-python"))
    return Link(
        url,
        best_hash(details.get("hashes") or {}),
        python if isinstance(python, str) else None,
        (yanked if isinstance(yanked, str) else "") if yanked else None,
        size if isinstance(size, int) else None,
        (str(sidecar.get("sha256", "")) if isinstance(sidecar, dict) else "") if sidecar else None,
        str(details.get("upload-time") or "")[:19] or None,
    )


def _from_anchor(url: str, fragment: str, attributes: str) -> Link:
    found = {
        name.lower(): html.unescape("".join(value))
        for name, *value in _ATTRIBUTE.findall(attributes)
    }
    sidecar = found.get("data-core-metadata", found.get("data-dist-info-metadata"))
    if sidecar is not None:
        sidecar = None if sidecar == "false" else sidecar.partition("sha256=")[2]
    python, yanked = found.get("data-requires-python"), found.get("data-yanked")
    return Link(
        url, hash_in(fragment), python, yanked, None, sidecar, found.get("data-upload-time")
    )


def hash_in(fragment: str) -> tuple[str, str] | None:
    """Return the best hash that a URL's fragment gives."""
    return best_hash(dict(part.partition("=")[::2] for part in fragment.split("&")))


def urls_in(digest: Digest) -> Iterator[str]:
    return (link[0] for shelved in digest.values() for *_, link in shelved["files"])


def listing_of(name: NormalizedName, source: str, digests: Iterable[Digest]) -> Listing:
    """Turn what several pages say about one project into values."""
    shares = [digest[name] for digest in digests if name in digest]
    files, invalid = [], []
    for text, fit, build, raw in (entry for share in shares for entry in share["files"]):
        link, version = Link(*raw), version_of(text)
        if version is None:
            invalid.append(text)
        else:
            file = IndexFile(
                name,
                version,
                SafeUrl.parse(link.url),
                source,
                Kind.SDIST if fit == _SDIST_FIT else Kind.WHEEL,
                fit,
                _build_tag(build),
                link.requires_python,
                link.yanked,
                (link.hash[0], link.hash[1]) if link.hash else None,
                link.size,
                link.sidecar,
                link.uploaded,
            )
            files.append(file)
    return Listing(
        tuple(files),
        tuple(dict.fromkeys(version for share in shares for version in share["unfit_versions"])),
        tuple(dict.fromkeys(tag for share in shares for tag in share["unfit_tags"])),
        tuple(invalid),
    )


def _build_tag(text: str) -> BuildTag:
    match = re.fullmatch(r"(\d{1,18})(.*)", text) if text else None
    return (int(match[1]), match[2]) if match else ()
