"""uv's indexes, in the order in which uv searches them, and its cutoffs for upload times."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone

from packaging.utils import canonicalize_name

from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.values import location, with_credentials
from accelpin.inputs.projects.workspaces import directory_of
from accelpin.models.findings import Origin
from accelpin.models.projects import PUBLIC_PRIORITY, ProjectIndex, UploadCutoff

_STRATEGIES = ("first-index", "unsafe-first-match", "unsafe-any-match", "unsafe-best-match")
_DURATION_PART = r"(\d{1,9})\s*(w|d|h|m(?![o])|s)[a-z]*,?\s*"
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


def declared_indexes(settings: Table, variables: Mapping[str, str]) -> Iterator[ProjectIndex]:
    """Yield the entries of `[[tool.uv.index]]`. Raises UsageError."""
    for position, table in enumerate(settings.tables("index")):
        name = table.string("name") or ""
        url = location(table.required("url"), directory_of(table.toml))
        is_default = bool(table.flag("default"))
        priority = PUBLIC_PRIORITY if is_default else position
        yield ProjectIndex(
            name=name or url.bare.display,
            url=with_credentials(url, "UV_INDEX", name, variables) if name else url,
            origin=table.origin("url"),
            tool="uv",
            priority=None if table.flag("explicit") else priority,
            replaces_public=is_default,
            is_flat=table.choice("format", ("simple", "flat")) == "flat",
        )


def all_indexes(settings: Table, variables: Mapping[str, str]) -> list[ProjectIndex]:
    """Return every index in the settings, with its place in the search. Raises UsageError."""
    indexes = list(declared_indexes(settings, variables))
    # A project that is installed with `uv pip` may name its private index only there.
    tables = (settings.table("pip"), settings)
    for table in tables:
        indexes += _pip_style_indexes(table, first_priority=len(indexes))
    defaults = [index for index in indexes if index.replaces_public]
    indexes = [replace(i, priority=None) if i in defaults[1:] else i for i in indexes]

    strategies = [table.choice("index-strategy", _STRATEGIES) for table in tables]
    strategy = strategies[0] or strategies[1] or "first-index"
    if any(table.flag("no-index") for table in tables):
        none = ProjectIndex("", None, settings.origin("no-index"), "uv", replaces_public=True)
        return [none, *(replace(index, priority=None) for index in indexes)]
    if strategy == "unsafe-best-match":
        return [i if i.priority is None else replace(i, priority=PUBLIC_PRIORITY) for i in indexes]
    return [replace(index, needs_match=strategy != "first-index") for index in indexes]


def _pip_style_indexes(table: Table, first_priority: int) -> Iterator[ProjectIndex]:
    def index(text: str, origin: Origin) -> ProjectIndex:
        url = location(text, directory_of(table.toml))
        return ProjectIndex(url.bare.display, url, origin, tool="uv")

    for position, text in enumerate(table.strings("extra-index-url")):
        extra = index(text, table.origin("extra-index-url", position))
        yield replace(extra, priority=first_priority + position)
    if main_url := table.string("index-url"):
        main = index(main_url, table.origin("index-url"))
        yield replace(main, priority=PUBLIC_PRIORITY, replaces_public=True)
    for position, text in enumerate(table.strings("find-links")):
        links = index(text, table.origin("find-links", position))
        yield replace(links, is_flat=True, is_additional=True)


def cutoffs(settings: Table) -> Iterator[UploadCutoff]:
    """Yield each use of exclude-newer. Raises UsageError."""
    if "exclude-newer" in settings:
        yield _cutoff(settings, "exclude-newer")
    for table, index in zip(settings.tables("index"), declared_indexes(settings, {})):
        if "exclude-newer" in table:
            yield replace(_cutoff(table, "exclude-newer"), index=index.name)
    packages = settings.table("exclude-newer-package")
    for name in packages.data:
        yield replace(_cutoff(packages, name), package=canonicalize_name(name))


def _cutoff(table: Table, key: str) -> UploadCutoff:
    value = table.data[key]
    try:
        time = None if value is False else _parse_time(str(value).strip())
    except (ValueError, OverflowError):
        raise table.invalid(key, 'is not a date, a time or a duration such as "7 days"') from None
    return UploadCutoff(time, table.origin(key))


def _parse_time(text: str) -> datetime:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):  # that whole day counts, in the local time zone
        next_day = date.fromisoformat(text) + timedelta(days=1)
        return datetime.combine(next_day, datetime.min.time()).astimezone(timezone.utc)
    if re.match(r"\d{4}-", text):
        text = re.sub(r"\.\d+", "", text.upper()).replace("Z", "+00:00")
        return datetime.fromisoformat(text).astimezone(timezone.utc)
    duration = text.lower().removesuffix(" ago")
    if match := re.fullmatch(r"p([\dwd]*)(?:t([\dhms]+))?", duration):  # ISO 8601, as in P7D
        duration = match[1] + (match[2] or "")
    parts = re.findall(_DURATION_PART, duration)
    if not parts or re.sub(_DURATION_PART, "", duration):
        raise ValueError(text)
    seconds = sum(int(number) * _SECONDS[unit] for number, unit in parts)
    return datetime.now(timezone.utc).replace(microsecond=0) - timedelta(seconds=seconds)
