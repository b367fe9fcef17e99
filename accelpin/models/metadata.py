"""Core metadata: from text to values, and from values to the requirements that apply."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from accelpin.models.errors import InvalidMetadataError
from accelpin.models.filenames import ENDLESS_NUMBER
from accelpin.models.files import CoreMetadata

MAX_METADATA = 16 << 20

_BODY = re.compile(rb"\r?\n\r?\n")
_FIELD = re.compile(r"^(?:([!-9;-~]*:)[ \t]*)?(.*(?:\n[ \t].*)*)", re.MULTILINE)
# Most lines belong to an extra. One of this shape is valid, so it need not be parsed to tell.
_CLAUSE = r" *(?:[=!<>]=|[<>]) *\d+(?:\.\d+)* *"
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_PLAIN_EXTRA = re.compile(
    rf"{_NAME}(?:\[{_NAME}\])?(?:{_CLAUSE}(?:,{_CLAUSE})*)? *; *extra *== *(['\"])({_NAME})\1",
    re.ASCII,
)


def headers_of(data: bytes) -> str:
    """Return the headers of a METADATA file without its long description."""
    return _BODY.split(data, maxsplit=1)[0].decode("utf-8", "replace")


def parse_metadata(headers: str) -> CoreMetadata:
    """Read the headers. Only a missing or invalid name or version is an error here."""
    if ENDLESS_NUMBER.search(headers):
        raise InvalidMetadataError("its metadata holds a number of more than 1,000 digits")
    found = fields_of(headers)
    names, versions, pythons = (
        found.get(key, []) for key in ("name", "version", "requires-python")
    )
    if len(names) != 1 or len(versions) != 1:
        raise InvalidMetadataError("its metadata has no name or no version")
    try:
        version = Version(versions[0])
    except InvalidVersion:
        raise InvalidMetadataError(
            f"its metadata has the invalid version {versions[0]!r}"
        ) from None
    return CoreMetadata(
        name=canonicalize_name(names[0]),
        version=version,
        requires=tuple(" ".join(line.split()) for line in found.get("requires-dist", ())),
        requires_python=pythons[0] if len(pythons) == 1 else None,
        extras=frozenset(map(canonicalize_name, found.get("provides-extra", ()))),
        headers=headers,
    )


def fields_of(headers: str) -> dict[str, list[str]]:
    """Return each field's values, as the email package reads them in twenty times the time."""
    found: dict[str, list[str]] = {}
    for name, text in _FIELD.findall(headers.replace("\r\n", "\n").replace("\r", "\n")):
        if name:
            found.setdefault(name[:-1].lower(), []).append(text.rstrip("\n"))
        elif not text.startswith((" ", "\t", "From ")):
            break  # as there, the first line that is no field begins the body
    return found


@cache
def _parse(line: str) -> Requirement:
    return Requirement(line)


@cache
def _plain_extra(line: str) -> str | None:
    plain = _PLAIN_EXTRA.fullmatch(line)
    return canonicalize_name(plain[2]) if plain else None


def marker_applies(marker: Marker | None, environment: Mapping[str, str], extra: str = "") -> bool:
    """Evaluate a marker for the target. Raises ValueError if it cannot be evaluated."""
    try:
        return marker is None or marker.evaluate({**environment, "extra": extra})
    except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion, KeyError) as exc:
        raise ValueError(f"its marker cannot be evaluated: {exc}") from None


def requirements_of(
    metadata: CoreMetadata, environment: Mapping[str, str], extra: str = ""
) -> tuple[list[Requirement], list[str]]:
    """Return what a release, or one of its extras, adds; and the lines that are invalid."""
    found, invalid = [], []
    for line in metadata.requires:
        if _plain_extra(line) not in (None, extra):
            continue
        try:
            requirement = _parse(line)
            marker = requirement.marker
            if marker_applies(marker, environment, extra) and not (
                extra and marker_applies(marker, environment)
            ):
                found.append(requirement)
        except (InvalidRequirement, ValueError):
            invalid.append(line)
    return found, invalid


def with_replacements(metadata: CoreMetadata, replacements: Mapping[str, str]) -> CoreMetadata:
    """Replace needs by their name, keeping their markers. An empty stand-in drops one."""
    requires = []
    for line in metadata.requires:
        try:
            dependency = _parse(line)
        except InvalidRequirement:
            requires.append(line)
            continue
        use = replacements.get(canonicalize_name(dependency.name))
        if use is None:
            requires.append(line)
        elif use:
            requires.append(f"{use} ; {dependency.marker}" if dependency.marker else use)
    return replace(metadata, requires=tuple(requires))


def format_requirement(requirement: Requirement) -> str:
    """Return a requirement without its marker, for messages."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    rest = f" @ {requirement.url}" if requirement.url else str(requirement.specifier)
    return f"{requirement.name}{extras}{rest}"
