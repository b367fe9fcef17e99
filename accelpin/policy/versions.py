"""Compare vendor versions and SDK versions, neither of which follows PEP 440."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from accelpin.models.filenames import CACHE_SIZE, parse_version
from accelpin.models.requirements import RequirementLine

_EXACT_OPERATORS = ("==", "===")
_SDK_KEY_LENGTH = 6

# As a constraint, it forbids a package. No package has this version, and uv's error quotes it.
DENIED = "==0+denied"


# Specifiers


def admits(specifier: SpecifierSet, version: Version) -> bool:
    """Whether a vendor's version matches, as its base version unless a clause is more exact."""
    base = Version(f"{version.base_version}+{version.local}") if version.local else base_of(version)
    return all(
        clause.contains(version if _needs_full_version(clause) else base, prereleases=True)
        for clause in specifier
    )


def _needs_full_version(clause: Specifier) -> bool:
    if clause.operator == "===":
        return True
    version = Version(clause.version.removesuffix(".*"))
    return version.is_prerelease or version.is_postrelease


def is_exact(specifier: SpecifierSet) -> bool:
    """Whether a specifier pins one version."""
    return any(
        clause.operator in _EXACT_OPERATORS and not clause.version.endswith(".*")
        for clause in specifier
    )


def pinned_label(specifier: SpecifierSet) -> str | None:
    """Return the local version label that a specifier pins, such as cu121."""
    for clause in specifier:
        if "+" in clause.version and clause.operator in _EXACT_OPERATORS:
            version = parse_version(clause.version)
            if version:
                return version.local
    return None


def named_version(specifier: SpecifierSet) -> Version | None:
    """Return the lowest version in a pin or an upper bound, without its label."""
    versions = [
        _version_in(clause)
        for clause in specifier
        if clause.operator in ("==", "===", "~=", "<", "<=")
    ]
    return min(filter(None, versions), default=None)


def _version_in(clause: Specifier) -> Version | None:
    return parse_version(clause.version.removesuffix(".*").partition("+")[0])


def relaxed(specifier: SpecifierSet, upward: bool = False) -> SpecifierSet:
    """Drop the pins and upper bounds. With `upward`, a pin becomes a lower bound.

    Lower bounds and exclusions stay, because the project really depends on them.
    """
    clauses = [str(clause) for clause in specifier if clause.operator in (">", ">=", "!=")]
    if upward:
        for clause in specifier:
            if clause.operator in ("==", "===", "~=") and (version := _version_in(clause)):
                clauses.append(f">={version}")
    return SpecifierSet(",".join(clauses))


def unlabelled(specifier: SpecifierSet) -> SpecifierSet:
    """Return a specifier for any build of the same versions."""
    clauses = []
    for clause in specifier:
        if clause.operator == "===" and parse_version(clause.version) is None:
            continue
        without_label = str(clause).partition("+")[0]
        clauses.append(without_label.replace("===", "=="))
    return SpecifierSet(",".join(clauses))


# Requirement lines


def specifier_of(line: RequirementLine) -> SpecifierSet:
    """Return a line's specifier. For a wheel's URL, that is the version in the file name."""
    if line.url and line.url.filename.endswith(".whl"):
        try:
            _, version, _, _ = parse_wheel_filename(line.url.filename)
            return SpecifierSet(f"=={version}")
        except ValueError:
            pass  # the repository reports an invalid file name
    return line.specifier


def with_specifier(
    line: RequirementLine, specifier: SpecifierSet, name: str | None = None
) -> RequirementLine:
    """Return a line with another specifier, or another name, and without its URL and hashes."""
    name = name or _name_as_written(line)
    extras = f"[{','.join(sorted(line.extras))}]" if line.extras else ""
    return replace(
        line,
        name=canonicalize_name(name),
        text=f"{name}{extras}{specifier}",
        specifier=specifier,
        alternatives=(),
        url=None,
        editable=False,
        hashes=frozenset(),
    )


def _name_as_written(line: RequirementLine) -> str:
    name = line.name or ""
    written = line.text[: len(name)]
    return written if canonicalize_name(written) == name else name


# Versions, and the entries of a row: `2.9.*`, `2.9.1` or `2.7.1.post8`


@lru_cache(CACHE_SIZE)
def base_of(version: Version) -> Version:
    """Return the version that a vendor's build was made from: 2.9.1 for 2.9.1.post1+musa."""
    if version.local or version.is_prerelease or version.is_postrelease:
        return Version(version.base_version)
    return version


def nearest_first(versions: Iterable[Version], aim: Version) -> list[Version]:
    """Order by the distance from `aim`: its own series first, and newer before older."""
    ascending = sorted(set(versions))
    newer = [version for version in ascending if base_of(version) >= aim]
    older = [version for version in reversed(ascending) if base_of(version) < aim]
    series = aim.release[:2]
    return sorted(
        newer + older, key=lambda version: (version.release[:2] != series, version.is_prerelease)
    )


def lowest_version(release: str) -> Version:
    """Return the lowest version that matches a row's entry."""
    return Version(release.removesuffix(".*"))


def matches_entry(release: str, version: Version, exact: bool = False) -> bool:
    """Whether a version matches a row's entry. Unless `exact`, 2.9.1 includes 2.9.1.post1."""
    listed = lowest_version(release)
    if release.endswith(".*"):
        padded = (*version.release, 0, 0)
        return padded[: len(listed.release)] == listed.release
    if exact or listed.is_prerelease or listed.is_postrelease:
        return Version(version.public) == listed
    return base_of(version) == listed


def could_satisfy(specifier: SpecifierSet, release: str) -> bool:
    """Whether some build of a row's entry would match a specifier, ignoring labels."""
    specifier = unlabelled(specifier)
    if release.endswith(".*"):
        return not (specifier & f"=={release}").is_unsatisfiable()
    builds = [lowest_version(release)]
    for clause in specifier:
        pinned = parse_version(clause.version) if clause.operator == "==" else None
        if pinned and matches_entry(release, pinned):
            builds.append(pinned)
    return any(admits(specifier, version) for version in builds)


# SDK versions


def sdk_key(sdk: str) -> tuple[int, ...]:
    """Return a sort key for an SDK version: 8.3.RC1 is before 8.3.0, and 5.2 equals 5.2.0."""
    key: list[int] = []
    for letters, digits in re.findall(r"([a-z]*)(\d{1,9})", sdk.lower()):
        if letters and key:
            key.append(-1)  # a pre-release; letters at the start are only a prefix
        key.append(int(digits))
    padding = [0] * (_SDK_KEY_LENGTH - len(key))
    return (*key, *padding)


def same_sdk(one: str, other: str) -> bool:
    """Whether two texts name the same SDK version."""
    return sdk_key(one) == sdk_key(other)


def is_in_series(sdk: str, series: str) -> bool:
    """Whether an SDK version begins with all the numbers of another: 6.4.1 is in 6.4."""
    length = len(re.findall(r"\d+", series))
    return sdk_key(sdk)[:length] == sdk_key(series)[:length]


def nearest_sdk(sdk: str, known: Iterable[str]) -> str | None:
    """Return the known SDK that shares the most leading numbers, preferring the next older one."""
    wanted = sdk_key(sdk)

    def closeness(candidate: str) -> tuple[int, bool, tuple[int, ...]]:
        key = sdk_key(candidate)
        shared = _common_prefix_length(key, wanted)
        if key <= wanted:
            return shared, True, key
        return shared, False, tuple(-part for part in key)

    return max(known, key=closeness, default=None)


def _common_prefix_length(key: tuple[int, ...], wanted: tuple[int, ...]) -> int:
    for position, (part, wanted_part) in enumerate(zip(key, wanted)):
        if part != wanted_part:
            return position
    return len(key)
