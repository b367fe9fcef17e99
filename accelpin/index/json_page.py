"""Read the JSON form of an index page (PEP 691).

msgspec checks the syntax of the whole page, but makes Python objects only for the URLs.
"""

# msgspec evaluates the annotations, so they must be valid expressions in Python 3.9.
import codecs
from typing import Optional

import msgspec

from accelpin.index.simple_api import NotAnIndex, PageLinks, check_api_version


class _Meta(msgspec.Struct, rename="kebab"):
    api_version: object = "1.0"


class _RawPage(msgspec.Struct):
    """The API version, and the text of each entry."""

    meta: Optional[_Meta] = None
    files: list[msgspec.Raw] = msgspec.field(default_factory=list)


class _File(msgspec.Struct, gc=False):
    url: str


class _UrlPage(msgspec.Struct):
    """The URL of each entry."""

    files: list[_File]


def read_json_page(body: bytes, url: str) -> PageLinks:
    """Return the links of a page, or raise NotAnIndex."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        page = msgspec.json.decode(body, type=_RawPage)
        newer_api = check_api_version(str(page.meta.api_version)) if page.meta else None
        files = msgspec.json.decode(body, type=_UrlPage).files
    except (msgspec.DecodeError, UnicodeError, RecursionError) as exc:
        raise NotAnIndex(f"it is not the JSON of a package index ({exc})") from None

    def entry_at(position: int) -> str:
        # In valid JSON, a line break is never inside a string.
        return bytes(page.files[position]).decode(errors="replace").replace("\n", "")

    return PageLinks(url, [file.url for file in files], entry_at, newer_api)
