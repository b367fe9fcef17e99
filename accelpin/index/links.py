"""One entry of an index page → the file that it links to."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote, urljoin

from packaging.utils import BuildTag, NormalizedName

from accelpin.models.filenames import best_hash, parse_version, split_filename
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.urls import SafeUrl

Fit = Callable[[str], "int | None"]  # a wheel's tags → their best position among the target's

_SDIST_FIT = 1 << 20
_ATTRIBUTE = re.compile(r"""([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+)))?""")
_AFTER_PATH = re.compile(r"([?#])")


def filename_in(href: str) -> str:
    if "#" in href or "?" in href:
        href = href.partition("#")[0].partition("?")[0]
    filename = href.rpartition("/")[2]
    return unquote(filename) if "%" in filename else filename


def hash_in(fragment: str) -> tuple[str, str] | None:
    """Return the best hash that a URL's fragment gives."""
    return best_hash(dict(part.partition("=")[::2] for part in fragment.split("&")))


def absolute(base: str, href: str) -> str:
    """Return where a page's link leads; empty if it cannot be used."""
    if href.startswith(("https://", "http://")):
        return href
    path, mark, rest = _AFTER_PATH.split(href + "#", maxsplit=1)
    directory, slash, filename = path.rpartition("/")
    joined = _directory(base, directory + slash)
    return joined and f"{joined}{filename}{mark}{rest}"[:-1]


@cache  # joining URLs is slow
def _directory(base: str, directory: str) -> str:
    # A remote page may not point into this machine.
    schemes = ("http", "file:") if base.startswith("file:") or not base else ("http",)
    try:
        joined = urljoin(base, f"{directory}x")[:-1]
    except ValueError:
        return ""
    return joined if joined.startswith(schemes) else ""


def file_of(
    name: NormalizedName, source: str, base: str, entry: Mapping[str, Any], tag_priority: Fit
) -> IndexFile | None:
    """Read a PEP 691 entry, or one with the `anchor` of an HTML page in place of the details."""
    url, _, fragment = absolute(base, str(entry["url"])).partition("#")
    if not url:
        return None
    project, spelt, build, tags = split_filename(filename_in(url)) or ("", "", "", "")
    version, position = parse_version(spelt), tag_priority(tags) if tags else _SDIST_FIT
    if project != name or version is None or position is None:
        raise ValueError(url)
    details = _from_anchor(entry["anchor"], fragment) if "anchor" in entry else entry
    metadata_file = details.get("core-metadata", details.get("dist-info-metadata"))
    yanked, size, python = (details.get(key) for key in ("yanked", "size", "requires-python"))
    return IndexFile(
        name,
        version,
        SafeUrl.parse(url),
        source,
        FileKind.WHEEL if tags else FileKind.SDIST,
        position,
        _build_tag(build),
        python if isinstance(python, str) else None,
        (yanked if isinstance(yanked, str) else "") if yanked else None,
        best_hash(details.get("hashes") or {}),
        size if isinstance(size, int) else None,
        (str(metadata_file.get("sha256", "")) if isinstance(metadata_file, dict) else "")
        if metadata_file
        else None,
        str(details.get("upload-time") or "")[:19] or None,
    )


def _from_anchor(attributes: str, fragment: str) -> dict[str, Any]:
    found = {
        name.lower(): html.unescape("".join(value))
        for name, *value in _ATTRIBUTE.findall(attributes)
    }
    metadata_file = found.get("data-core-metadata", found.get("data-dist-info-metadata", "false"))
    return {
        "hashes": dict(filter(None, [hash_in(fragment)])),
        "core-metadata": metadata_file != "false"
        and {"sha256": metadata_file.partition("sha256=")[2]},
        "requires-python": found.get("data-requires-python"),
        "yanked": found.get("data-yanked") or "data-yanked" in found,
        "upload-time": found.get("data-upload-time"),
    }


def _build_tag(text: str) -> BuildTag:
    match = re.fullmatch(r"(\d{1,18})(.*)", text) if text else None
    return (int(match[1]), match[2]) if match else ()
