"""An index page, JSON or HTML → the files that fit the target. Pure.

Large projects list thousands of wheels for other machines. Those are dropped by their names,
before anything is parsed, and the cache keeps only what is left.
"""

from __future__ import annotations

import hashlib
import html
import json
import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any
from urllib.parse import unquote, urljoin

from accelpin.index.digest import SDIST_FIT, Digest, Entry, Link, Share
from accelpin.model.filenames import best_hash, split_filename
from accelpin.model.urls import SafeUrl

_ELEMENT = re.compile(r"""<(a|base)\s((?:[^<>"']|"[^"]*"|'[^']*')*)>""", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+)))?""")
_HREF = re.compile(r"""(?:^|\s)href\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""", re.IGNORECASE)
_AFTER_PATH = re.compile(r"([?#])")
_TITLE = re.compile(r"<title[^>]*>([^<]*)", re.IGNORECASE)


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
        projects: dict[str, tuple[dict[str, list[Entry]], dict[str, None], dict[str, None]]] = {}
        locate = _Locator(base)
        for href, details in entries:
            filename = href.partition("#")[0].partition("?")[0].rpartition("/")[2]
            parts = split_filename(unquote(filename) if "%" in filename else filename)
            if parts is None:
                continue
            name, version, build, tags = parts
            fitting, unfit_versions, unfit_tags = projects.get(name) or projects.setdefault(
                name, ({}, {}, {})
            )
            fit = self.fit(tags) if tags else SDIST_FIT
            if fit is None:
                unfit_versions[version] = unfit_tags[tags] = None
            elif link := _link(locate(href), details):
                fitting.setdefault(version, []).append((version, fit, build, link))
        return {name: Share.of(*parts) for name, parts in projects.items()}


class _Locator:
    """Makes a page's links absolute; empty if one cannot be used. Joining URLs is slow."""

    def __init__(self, base: str) -> None:
        self._base = base
        # A remote page may not point into this machine.
        self._schemes = ("http", "file:") if base.startswith("file:") or not base else ("http",)
        self._folders: dict[str, str] = {}

    def __call__(self, href: str) -> str:
        if href.startswith(("https://", "http://")):
            return href
        path, mark, rest = _AFTER_PATH.split(href + "#", maxsplit=1)
        folder, slash, filename = path.rpartition("/")
        if folder + slash not in self._folders:
            try:
                joined = urljoin(self._base, f"{folder}{slash}x")[:-1]
            except ValueError:
                joined = ""
            self._folders[folder + slash] = joined if joined.startswith(self._schemes) else ""
        joined = self._folders[folder + slash]
        return joined and f"{joined}{filename}{mark}{rest}"[:-1]


def _check_is_empty_list(page: str, project: str) -> None:
    """Tell a project without files from a sign-in page, which also has no links to any."""
    title = _TITLE.search(page)
    words = " ".join((title[1] if title else re.sub(r"<[^<>]*>", " ", page[:65536])).split())
    expected = rf"links for|simple index|\b{project.replace('-', '[-_.]')}\b"
    if words and not re.search(expected, words, re.IGNORECASE):
        raise NotAnIndex(f"it is a page {'titled' if title else 'that says'} {words[:80]!r}")


def _link(absolute: str, details: Any) -> Link | None:
    if not absolute:
        return None
    url, _, fragment = absolute.partition("#")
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
