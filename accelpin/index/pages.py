"""An index page, JSON or HTML → the entries of the files that fit the target. Pure.

Large projects list thousands of wheels for other machines. Those are dropped by their names,
before anything is parsed, and the cache keeps only what is left.
"""

from __future__ import annotations

import hashlib
import html
import json
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from urllib.parse import urljoin

from accelpin.index.links import filename_in
from accelpin.index.parsed_page import ParsedPage, ProjectFiles
from accelpin.models.filenames import split_filename
from accelpin.models.urls import SafeUrl

_ELEMENT = re.compile(r"""<(a|base)\s((?:[^<>"']|"[^"]*"|'[^']*')*)>""", re.IGNORECASE)
_HREF = re.compile(r"""(?:^|\s)href\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""", re.IGNORECASE)
_TITLE = re.compile(r"<title[^>]*>([^<]*)", re.IGNORECASE)
_KEY = re.compile(r'"\w')
_LIST = re.compile(r"\[\{")
_URL = re.compile(r'"url":"([^"]*)"')
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

# A page's links, and for a link's position its entry: a JSON object without its braces.
Entries = tuple[Sequence[str], Callable[[int], str]]


class NotAnIndex(Exception):
    """The reply is something else, such as a login portal."""


class PageParser:
    """Reads pages for one list of supported tags."""

    def __init__(self, tags: Sequence[str]) -> None:
        self._positions = {tag: position for position, tag in enumerate(tags)}
        self._fits: dict[str, int | None] = {}
        self._unfit: dict[str, str] = {}  # what follows the version in a wheel's name → its tags
        self.fingerprint = hashlib.sha256(" ".join(tags).encode()).hexdigest()[:16]

    def tag_priority(self, compressed: str) -> int | None:
        """Return the best position of a file name's tags, or None if it cannot be installed."""
        if compressed not in self._fits:
            tags = product(*(part.split(".") for part in compressed.lower().split("-")))
            found = (self._positions.get("-".join(tag)) for tag in tags)
            self._fits[compressed] = min((n for n in found if n is not None), default=None)
        return self._fits[compressed]

    def page(self, body: bytes, media_type: str, url: SafeUrl, project: str = "") -> ParsedPage:
        if "json" in media_type:
            try:
                return self._digest(_skim(body) or _parse(body), url.address)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                raise NotAnIndex("it is not the JSON of a package index") from None
        text = body.decode("utf-8", "replace")
        base, hrefs, anchors = url.address, [], []
        for element, attributes in _ELEMENT.findall(text):
            href = _HREF.search(attributes)
            target = html.unescape(href[1] or href[2] or href[3] or "") if href else ""
            if element.lower() == "base":
                try:
                    base = urljoin(base, target)
                except ValueError:
                    raise NotAnIndex("its <base> is no URL") from None
            elif target:
                hrefs.append(target)
                anchors.append(attributes)
        digest = self._digest((hrefs, lambda n: _anchor(hrefs[n], anchors[n])), base)
        if project and not digest:
            _check_is_empty_list(text, project)
        return digest

    def files(self, urls: Iterable[SafeUrl]) -> ParsedPage:
        """Digest plain file URLs, such as those in a folder."""
        hrefs = [f"{url.address}#{url.fragment}" for url in urls]
        return self._digest((hrefs, lambda n: _anchor(hrefs[n], "")), "")

    def _digest(self, entries: Entries, base: str) -> ParsedPage:
        projects: dict[str, tuple[dict[str, list[str]], dict[str, None], dict[str, None]]] = {}
        hrefs, entry_at = entries
        previous = None  # the name in the last wheel that was looked at in full, as it is spelt
        unfit_versions: dict[str, None] = {}
        unfit_tags: dict[str, None] = {}
        for position, filename in enumerate(map(filename_in, hrefs)):
            spelt, _, rest = filename.partition("-")
            version, _, tail = rest.partition("-")
            if spelt == previous and tail in self._unfit:  # four in five end here
                unfit_versions[version] = unfit_tags[self._unfit[tail]] = None
            elif parts := split_filename(filename):
                name, version, _, tags = parts
                previous = spelt if tags else None
                fitting, unfit_versions, unfit_tags = projects.setdefault(name, ({}, {}, {}))
                if tags and self.tag_priority(tags) is None:
                    unfit_versions[version] = unfit_tags[tags] = None
                    self._unfit[tail] = tags
                else:
                    fitting.setdefault(version, []).append(entry_at(position))
        return {name: ProjectFiles.of(base, *parts) for name, parts in projects.items()}


def _skim(body: bytes) -> Entries | None:
    """Cut compact JSON into its entries, five times as fast as parsing it. None if in doubt.

    The cut is sound if the two ends make a page of two files, and between them there is no list of
    objects, no cut inside a string (where no key could follow), and one URL to a piece.
    """
    try:
        text = body.decode().rstrip()
        first, *pieces, last = text.split("},{")
        start, end = json.loads(f"{first}}},{{{last}")["files"]
    except (ValueError, KeyError):
        return None
    hrefs = _URL.findall(text)
    bracket = text.find("[", len(first), -len(last))  # ten times as fast as the pattern
    is_sound = (
        not (bracket >= 0 and _LIST.search(text, bracket, len(text) - len(last)))
        and all(map(_KEY.fullmatch, {piece[:2] for piece in (*pieces, last)}))
        and len(hrefs) == len(pieces) + 2
        and (hrefs[0], hrefs[-1]) == (start["url"], end["url"])
    )
    if not is_sound or "\n" in text or "\\" in "".join(hrefs):
        return None
    return hrefs, [_encode(start)[1:-1], *pieces, _encode(end)[1:-1]].__getitem__


def _parse(body: bytes) -> Entries:
    files = json.loads(body)["files"]
    return [str(file["url"]) for file in files], lambda n: _encode(files[n])[1:-1]


def _anchor(href: str, attributes: str) -> str:
    return f'"url":{_encode(href)},"anchor":{_encode(attributes)}'


def _check_is_empty_list(page: str, project: str) -> None:
    """Tell a project without files from a sign-in page, which also has no links to any."""
    title = _TITLE.search(page)
    words = " ".join((title[1] if title else re.sub(r"<[^<>]*>", " ", page[:65536])).split())
    expected = rf"links for|simple index|\b{project.replace('-', '[-_.]')}\b"
    if words and not re.search(expected, words, re.IGNORECASE):
        raise NotAnIndex(f"it is a page {'titled' if title else 'that says'} {words[:80]!r}")
