"""Read the HTML form of an index page (PEP 503), with a parser that follows the HTML standard."""

from __future__ import annotations

import json
import re
from email.message import Message
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser

from accelpin.index.links import HTML_ATTRIBUTES
from accelpin.index.simple_api import NotAnIndex, PageLinks, check_api_version

_SEARCHED_CHARACTERS = 1 << 16
_QUOTED_CHARACTERS = 80


class HtmlPage:
    """One parsed HTML document."""

    def __init__(self, body: bytes, media_type: str) -> None:
        self._document = LexborHTMLParser(_decode(body, media_type))

    def links(self, url: str) -> PageLinks:
        """Return the links of the page, which was read from `url`, or raise NotAnIndex."""
        newer_api = None
        for meta in self._document.css('meta[name="pypi:repository-version" i]'):
            newer_api = check_api_version(meta.attributes.get("content") or "")
        anchors = self._document.css("a[href]")
        hrefs = [(anchor.attrs["href"] or "").strip() for anchor in anchors]

        def entry_at(position: int) -> str:
            attributes = anchors[position].attributes
            del attributes["href"]
            return json.dumps({"url": hrefs[position], HTML_ATTRIBUTES: attributes})

        return PageLinks(self._base_url(url), hrefs, entry_at, newer_api)

    def check_is_project_page(self, project: str) -> None:
        """Refuse a sign-in page. Like the page of a project without files, it links to no file."""
        title = self._document.css_first("title")
        element = title or self._document.root
        text = element.text(separator=" ") if element else ""
        text = " ".join(text[:_SEARCHED_CHARACTERS].split())
        name_pattern = project.replace("-", "[-_.]")
        if not text or re.search(rf"links for|simple index|\b{name_pattern}\b", text, re.I):
            return
        if title:
            raise NotAnIndex(f"it is a page titled {text[:_QUOTED_CHARACTERS]!r}")
        raise NotAnIndex(f"it is a page that says {text[:_QUOTED_CHARACTERS]!r}")

    def _base_url(self, url: str) -> str:
        base = self._document.css_first("base[href]")
        if base is None:
            return url
        try:
            return urljoin(url, (base.attributes["href"] or "").strip())
        except ValueError:
            raise NotAnIndex("its <base> element has an invalid URL") from None


def _decode(body: bytes, media_type: str) -> str | bytes:
    """Apply the charset in the Content-Type header, as pip does. The parser reads UTF-8 itself."""
    header = Message()
    header["content-type"] = media_type
    charset = header.get_content_charset("utf-8")
    if charset == "utf-8":
        return body
    try:
        return body.decode(charset, errors="replace")
    except (LookupError, ValueError):
        return body
