"""Parse core metadata, and select the dependencies that apply to a target."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from accelpin.models.errors import InvalidMetadataError
from accelpin.models.filenames import CACHE_SIZE, has_too_many_digits
from accelpin.models.files import CoreMetadata

MAX_METADATA = 16 << 20

_END_OF_HEADERS = re.compile(rb"\r?\n\r?\n")
_FIELD = re.compile(r"^(?:([!-9;-~]*:)[ \t]*)?(.*(?:\n[ \t].*)*)", re.MULTILINE)
# Most Requires-Dist lines belong to an extra. A line of this form is always valid, so it can be
# skipped without the slow parser.
_CLAUSE = r" *(?:[=!<>]=|[<>]) *\d+(?:\.\d+)* *"
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_SIMPLE_EXTRA_LINE = re.compile(
    rf"{_NAME}(?:\[{_NAME}\])?(?:{_CLAUSE}(?:,{_CLAUSE})*)? *; *extra *== *(['\"])({_NAME})\1",
    re.ASCII,
)


def headers_of(data: bytes) -> str:
    """Return the headers of a METADATA file without its long description."""
    return _END_OF_HEADERS.split(data, maxsplit=1)[0].decode("utf-8", "replace")


def parse_metadata(headers: str) -> CoreMetadata:
    """Read the headers. Only a missing or invalid name or version is an error here."""
    if has_too_many_digits(headers):
        raise InvalidMetadataError("its metadata contains a number of more than 1,000 digits")
    fields = fields_of(headers)
    names = fields.get("name", [])
    versions = fields.get("version", [])
    pythons = fields.get("requires-python", [])
    if len(names) != 1 or len(versions) != 1:
        raise InvalidMetadataError("its metadata has no name or no version")
    try:
        version = Version(versions[0])
    except InvalidVersion:
        message = f"its metadata has the invalid version {versions[0]!r}"
        raise InvalidMetadataError(message) from None
    return CoreMetadata(
        name=canonicalize_name(names[0]),
        version=version,
        requires=tuple(" ".join(line.split()) for line in fields.get("requires-dist", ())),
        requires_python=pythons[0] if len(pythons) == 1 else None,
        extras=frozenset(map(canonicalize_name, fields.get("provides-extra", ()))),
        headers=headers,
    )


def fields_of(headers: str) -> dict[str, list[str]]:
    """Return the values of each field, as the `email` package does, but 20 times faster."""
    fields: dict[str, list[str]] = {}
    for name, text in _FIELD.findall(headers.replace("\r\n", "\n").replace("\r", "\n")):
        if name:
            fields.setdefault(name[:-1].lower(), []).append(text.rstrip("\n"))
        elif not text.startswith((" ", "\t", "From ")):
            break  # as in `email`, the body starts at the first line that is not a field
    return fields


@lru_cache(CACHE_SIZE)
def _parse_requirement(line: str) -> Requirement:
    return Requirement(line)


@lru_cache(CACHE_SIZE)
def _extra_of_simple_line(line: str) -> str | None:
    match = _SIMPLE_EXTRA_LINE.fullmatch(line)
    return canonicalize_name(match[2]) if match else None


def marker_applies(marker: Marker | None, environment: Mapping[str, str], extra: str = "") -> bool:
    """Evaluate a marker for the target. Raises ValueError if it cannot be evaluated."""
    try:
        return marker is None or marker.evaluate({**environment, "extra": extra})
    except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion, KeyError) as exc:
        raise ValueError(f"its marker cannot be evaluated: {exc}") from None


def requirements_of(
    metadata: CoreMetadata, environment: Mapping[str, str], extra: str = ""
) -> tuple[list[Requirement], list[str]]:
    """Return the dependencies of a package, or those that an extra adds, and the invalid lines."""
    dependencies = []
    invalid = []
    for line in metadata.requires:
        if _extra_of_simple_line(line) not in (None, extra):
            continue
        try:
            requirement = _parse_requirement(line)
            if not marker_applies(requirement.marker, environment, extra):
                continue
            if extra and marker_applies(requirement.marker, environment):
                continue  # the package needs it without the extra too
        except (InvalidRequirement, ValueError):
            invalid.append(line)
        else:
            dependencies.append(requirement)
    return dependencies, invalid


def with_replacements(metadata: CoreMetadata, replacements: Mapping[str, str]) -> CoreMetadata:
    """Replace dependencies by name, keeping their markers. An empty replacement drops one."""
    requires = []
    for line in metadata.requires:
        try:
            dependency = _parse_requirement(line)
        except InvalidRequirement:
            requires.append(line)
            continue
        replacement = replacements.get(canonicalize_name(dependency.name))
        if replacement is None:
            requires.append(line)
        elif replacement and dependency.marker:
            requires.append(f"{replacement} ; {dependency.marker}")
        elif replacement:
            requires.append(replacement)
    return replace(metadata, requires=tuple(requires))


def format_requirement(requirement: Requirement) -> str:
    """Return a requirement without its marker, for messages."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    version_or_url = f" @ {requirement.url}" if requirement.url else str(requirement.specifier)
    return f"{requirement.name}{extras}{version_or_url}"
