"""Functions that check and convert one value of a rule file. They raise ValueError."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Iterable
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from accelpin.models import rules as model
from accelpin.models.findings import suggest
from accelpin.models.rules import Patterns

Reader = Callable[[Any], Any]

# The values of --as-of that are not dates.
AUTO = "auto"
NOW = "now"

_DAY = re.compile(r"(\d{4}-\d\d-\d\d)(?:[t ]\d\d:\d\d[\d:.+z-]*)?", re.ASCII)
_NAME_PATTERN = re.compile(r"(?:[\w.*?-]|\[[\w!-]+\])+", re.ASCII)
_SEPARATORS = re.compile(r"[-_.]+(?![^\[]*\])")  # those outside a [...] range
_OVERRIDE = re.compile(
    r"(?P<parent>[^:]+):\s*"
    r"(?:-(?P<dropped>.+)|(?:(?P<replaced>[\w.*-]+)\s*=>)?(?P<requirement>.+))"
)


def of_type(kind: type, description: str) -> Reader:
    """Return a reader that accepts only values of one type."""

    def read(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(f"must be {description}")
        return value

    return read


text = of_type(str, "a string in quotes")
flag = of_type(bool, "true or false")
table = of_type(dict, "a table")


def many(read: Reader) -> Reader:
    """Return a reader for a list, which also accepts one item without the brackets."""

    def read_list(value: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, list) else [value]
        return tuple(read(item) for item in items)

    return read_list


def mapping(read_key: Reader, read_value: Reader) -> Reader:
    """Return a reader for a table."""

    def read_table(value: Any) -> dict[Any, Any]:
        return {read_key(key): read_value(item) for key, item in table(value).items()}

    return read_table


def package_name(value: Any) -> str:
    """Read a package name, and normalize it."""
    return canonicalize_name(text(value), validate=True)


def name_patterns(value: Any) -> Patterns:
    """Read package names or patterns, and normalize them outside their [...] ranges."""
    items = many(text)(value)
    for pattern in items:
        if not _NAME_PATTERN.fullmatch(pattern):
            raise ValueError(f"{pattern!r} is not a package name or pattern")
    return Patterns(tuple(_SEPARATORS.sub("-", pattern).lower() for pattern in items))


def patterns(value: Any) -> Patterns:
    """Read shell-style patterns."""
    return Patterns(many(text)(value))


def words(value: Any) -> Patterns:
    """Read shell-style patterns. One string may hold many, separated by white space."""
    return Patterns(tuple(" ".join(many(text)(value)).split()))


def regex(value: Any) -> re.Pattern[str]:
    """Read a regular expression that has a group."""
    pattern = re.compile(text(value), re.MULTILINE)
    if not pattern.groups:
        raise ValueError("must have a group, (...), around the version")
    return pattern


def _version_or_series(value: Any) -> str:
    version = Version(text(value).removesuffix(".*"))
    return f"{version}.*" if value.endswith(".*") else str(version)


def series(value: Any) -> str:
    """Read the leading numbers of a version, such as 2.9."""
    if not re.fullmatch(r"\d+(\.\d+)*", text(value)):
        raise ValueError(f"{value!r} is not a series of versions, such as 2.9")
    return str(value)


def member_versions(value: Any) -> tuple[str, ...]:
    """Read versions, such as 2.9.1, or series, such as 2.9.*."""
    if value == []:
        raise ValueError("must list a version for each member")
    return tuple(many(_version_or_series)(value))


def requirement(value: Any) -> Requirement:
    """Read a requirement."""
    return Requirement(text(value))


def specifier(value: Any) -> SpecifierSet:
    """Read a version specifier, such as >=1.2,<2."""
    return SpecifierSet(text(value))


def requirement_text(value: Any) -> str:
    """Read a requirement, or an empty string that stands for none."""
    return "" if value == "" else str(requirement(value))


def override(value: Any) -> model.OverrideRule:
    """Read PARENT:REQUIREMENT, PARENT:-NAME or PARENT:NAME=>REQUIREMENT."""
    match = _OVERRIDE.fullmatch(text(value).strip())
    if match is None:
        raise ValueError(
            f"{value!r} is not PARENT:REQUIREMENT, as in lib:torch>=2, or PARENT:-NAME"
        )
    if match["dropped"]:
        name = match["dropped"]
        use = ""
    else:
        parsed = requirement(match["requirement"].strip())
        name = match["replaced"] or parsed.name
        use = str(parsed)
    return model.OverrideRule(
        value, names=name_patterns(name), parents=name_patterns(match["parent"]), use=use
    )


def date(value: Any) -> str:
    """Read a date, and return it as YYYY-MM-DD."""
    return str(datetime.date.fromisoformat(str(value)))


def as_of(value: Any) -> str:
    """Read a date, `auto` or `now`. Of a time, only the day counts."""
    word = str(value).strip().lower()
    if word in (AUTO, NOW):
        return word
    match = _DAY.fullmatch(word)
    if match is None:
        raise ValueError(f"{str(value)!r} is not {AUTO}, {NOW} or a date such as 2024-03-31")
    try:
        return date(match[1])
    except ValueError:
        raise ValueError(f"there is no day {match[1]}; write it as YEAR-MONTH-DAY") from None


def number(value: Any) -> str:
    """Read an integer, and return it as text."""
    return str(int(value))


def one_of(choices: Iterable[str]) -> Reader:
    """Return a reader that accepts only these choices."""
    known = list(choices)

    def read(value: Any) -> Any:
        if value not in known:
            raise ValueError(f"{value!r} is not known; {suggest(text(value), known)}")
        return value

    return read


def platform(value: Any) -> str:
    """Read the name of a platform."""
    return str(text(value).strip().lower())


def sdks(value: Any) -> dict[str, str]:
    """Read a table of SDK versions by platform. A single version gets the empty key."""
    by_platform = value if isinstance(value, dict) else {"": value}
    return dict(mapping(platform, text)(by_platform))


def texts_by_platform(value: Any) -> dict[str, tuple[str, ...]]:
    """Read a table of lists by platform. A single list, for all platforms, gets the empty key."""
    by_platform = value if isinstance(value, dict) else {"": value}
    return dict(mapping(platform, many(text))(by_platform))


def flag_or_marker(value: Any) -> bool | Marker:
    """Read true, false or an environment marker."""
    return value if isinstance(value, bool) else Marker(text(value))


def identifier(value: Any) -> str:
    """Read a Python name."""
    if not text(value).isidentifier():
        raise ValueError(f"{value!r} is not a Python name")
    return str(value)


def module_name(value: Any) -> str:
    """Read the dotted name of a module."""
    if not all(part.isidentifier() for part in text(value).split(".")):
        raise ValueError(f"{value!r} is not a module name")
    return str(value)


def _import_target(value: Any) -> str:
    """Read MODULE or MODULE:NAME. A leading dot means accelpin's own shim code."""
    module, colon, name = text(value).partition(":")
    if module != ".":
        module_name(module.removeprefix("."))
    if colon:
        identifier(name)
    return str(value)


targets_by_name = mapping(identifier, _import_target)


def added_modules(value: Any) -> dict[str, Any]:
    """Read a table of modules. Each is a table of names, or the module that it is an alias of."""
    modules = {}
    for module, contents in table(value).items():
        read = targets_by_name if isinstance(contents, dict) else module_name
        modules[module_name(module)] = read(contents)
    return modules


texts = many(text)
