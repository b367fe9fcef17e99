"""Turn one entry of an index page into the file that it links to."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urljoin

from packaging.utils import BuildTag, NormalizedName

from accelpin.models.filenames import best_hash, parse_version, split_filename
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.urls import SafeUrl

# Returns the best position of a wheel's tags among the target's; None if it is incompatible.
TagPriority = Callable[[str], "int | None"]

# An entry from an HTML page has only "url" and this key, with the other attributes of its <a>.
HTML_ATTRIBUTES = "html-attributes"

_SDIST_PRIORITY = 1 << 20  # after every wheel
_END_OF_PATH = re.compile(r"[?#]|\Z")
_BUILD_TAG = re.compile(r"(\d{1,18})(.*)")


def filename_in(href: str) -> str:
    """Return the decoded file name in a link."""
    if "#" in href or "?" in href:
        href = href.partition("#")[0].partition("?")[0]
    filename = href.rpartition("/")[2]
    return unquote(filename) if "%" in filename else filename


def filenames_in(hrefs: Sequence[str]) -> list[str]:
    """Return the decoded file name in each link. On most JSON pages that is all after a slash."""
    joined = "".join(hrefs)
    if "#" in joined or "?" in joined or "%" in joined:
        return list(map(filename_in, hrefs))
    return [href.rpartition("/")[2] for href in hrefs]


def hash_in(fragment: str) -> tuple[str, str] | None:
    """Return the best hash that a URL's fragment gives."""
    parameters = (parameter.partition("=") for parameter in fragment.split("&"))
    return best_hash({key: value for key, _, value in parameters})


def absolute(base: str, href: str) -> str:
    """Return the absolute URL of a link, or an empty string if the link cannot be used."""
    if href.startswith(("https://", "http://")):
        return href
    path = _END_OF_PATH.split(href, maxsplit=1)[0]
    filename_start = path.rfind("/") + 1
    directory = _directory_url(base, href[:filename_start])
    if not directory:
        return ""
    return directory + href[filename_start:]


@lru_cache(maxsize=1024)  # urljoin is slow, and the links of a page often share their directory
def _directory_url(base: str, directory: str) -> str:
    try:
        # With a file name, so that an empty `directory` also drops the last part of `base`.
        url = urljoin(base, f"{directory}x")[:-1]
    except ValueError:
        return ""
    # A remote page must not link to a file on this machine.
    is_local_page = not base or base.startswith("file:")
    if url.startswith("http") or (is_local_page and url.startswith("file:")):
        return url
    return ""


def file_of(
    entry: Mapping[str, Any],
    *,
    name: NormalizedName,
    source: str,
    base: str,
    tag_priority: TagPriority,
) -> IndexFile | None:
    """Read an entry from a JSON or HTML page. Return None if its link cannot be used."""
    url, _, fragment = absolute(base, entry["url"]).partition("#")
    if not url:
        return None
    project, version_text, build, tags = split_filename(filename_in(url)) or ("", "", "", "")
    version = parse_version(version_text)
    priority = tag_priority(tags) if tags else _SDIST_PRIORITY
    if project != name or version is None or priority is None:
        raise ValueError(url)
    if HTML_ATTRIBUTES in entry:
        entry = _as_json_entry(entry[HTML_ATTRIBUTES], fragment)
    requires_python = entry.get("requires-python")
    size = entry.get("size")
    upload_time = entry.get("upload-time")
    return IndexFile(
        name=name,
        version=version,
        url=SafeUrl.parse(url),
        source=source,
        kind=FileKind.WHEEL if tags else FileKind.SDIST,
        tag_priority=priority,
        build=_build_tag(build),
        requires_python=requires_python if isinstance(requires_python, str) else None,
        yanked=_yank_reason(entry),
        hash=best_hash(entry.get("hashes") or {}),
        size=size if isinstance(size, int) else None,
        metadata_file=_metadata_hash(entry),
        uploaded=str(upload_time)[:19] if upload_time else None,  # to the second
    )


def _as_json_entry(attributes: Mapping[str, str | None], fragment: str) -> dict[str, Any]:
    """Translate the attributes of an <a> to the keys of PEP 691. One without a value is None."""
    entry: dict[str, Any] = {
        "requires-python": attributes.get("data-requires-python"),
        "upload-time": attributes.get("data-upload-time"),
    }
    if file_hash := hash_in(fragment):
        entry["hashes"] = dict([file_hash])
    if "data-yanked" in attributes:
        entry["yanked"] = attributes["data-yanked"] or True
    old_attribute = attributes.get("data-dist-info-metadata", "false")
    metadata = attributes.get("data-core-metadata", old_attribute) or ""
    if metadata != "false":
        entry["core-metadata"] = {"sha256": metadata.partition("sha256=")[2]}
    return entry


def _yank_reason(entry: Mapping[str, Any]) -> str | None:
    """Return None if the file is not yanked, and an empty string if no reason is given."""
    yanked = entry.get("yanked")
    if not yanked:
        return None
    return yanked if isinstance(yanked, str) else ""


def _metadata_hash(entry: Mapping[str, Any]) -> str | None:
    """Return None if there is no PEP 658 file, and an empty string if it has no sha256."""
    metadata = entry.get("core-metadata", entry.get("dist-info-metadata"))
    if not metadata:
        return None
    return str(metadata.get("sha256", "")) if isinstance(metadata, dict) else ""


def _build_tag(text: str) -> BuildTag:
    match = _BUILD_TAG.fullmatch(text)
    if match is None:
        return ()
    return int(match[1]), match[2]
