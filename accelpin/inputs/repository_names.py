"""A URL that gives no package name is judged by the name of its repository or archive."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.filenames import split_filename
from accelpin.models.findings import Code, warning
from accelpin.models.requirements import Request
from accelpin.models.urls import SafeUrl

_REPOSITORY = re.compile(r"\w+\+\w+://[^/]*/(?:[^@?]*/)?([^/@?]+?)(?:\.git)?/?(?:[@?].*)?")
_REPOSITORY_ARCHIVE = re.compile(r"https?://[^/]+/[^?]+?/([^/?]+)/(?:-/)?archive/.+")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")


def with_denied_names(
    request: Request,
    denial: Callable[[NormalizedName], object],
    aliases: Mapping[str, NormalizedName],
) -> Request:
    """Give each unnamed URL the name that it suggests, if `denial` returns a rule for that name.

    Any other URL stays unnamed, because a package need not have the name of its repository.
    `aliases` has the package in a repository, by REPOSITORY or OWNER/REPOSITORY in lower case.
    """
    lines = []
    findings = list(request.findings)
    for line in request.requirements:
        url = None if line.name else line.url
        denied = [name for name in _suggested_names(url, aliases) if denial(name)] if url else []
        if url and denied and url.parameter("subdirectory"):
            message = f"this is a part of the repository of {denied[0]}, which is denied"
            hint = "write NAME @ URL, so that the package is judged by its own name"
            findings.append(warning(Code.UNCHECKED, message, origin=line.origin, hint=hint))
        elif denied:
            line = replace(line, name=denied[0])
        lines.append(line)
    return replace(request, requirements=tuple(lines), findings=tuple(findings))


def _suggested_names(url: SafeUrl, aliases: Mapping[str, NormalizedName]) -> list[NormalizedName]:
    if url.is_local:
        return []
    match = _REPOSITORY.fullmatch(url.address) or _REPOSITORY_ARCHIVE.fullmatch(url.address)
    if match:
        path = url.address[: match.end(1)].lower()
        for repository, name in aliases.items():
            if path.endswith((f"/{repository}", f":{repository}")):
                return [name]
        # The repository SomeThing holds the package something or some-thing.
        return [canonicalize_name(match[1]), canonicalize_name(_WORD_BOUNDARY.sub("-", match[1]))]
    parts = split_filename(url.filename)
    return [parts[0]] if parts else []
