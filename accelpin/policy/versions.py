"""How vendor versions and SDK names compare. Neither follows PEP 440."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from accelpin.models.filenames import parse_version
from accelpin.models.requirements import RequirementLine


@cache
def base_of(version: Version) -> Version:
    """Return the release that a vendor's build was made from: 2.9.1 for 2.9.1.post1+musa."""
    return Version(version.base_version)


def _is_literal(clause: Specifier) -> bool:
    if clause.operator == "===":
        return True
    named = Version(clause.version.removesuffix(".*"))
    return named.is_prerelease or named.is_postrelease


def admits(specifier: SpecifierSet, version: Version) -> bool:
    """Compare a stack member as its base release, unless a clause asks for more detail."""
    base = Version(f"{version.base_version}+{version.local}") if version.local else base_of(version)
    return all(
        clause.contains(version if _is_literal(clause) else base, prereleases=True)
        for clause in specifier
    )


def is_exact(specifier: SpecifierSet) -> bool:
    """Whether a specifier names one version."""
    return any(c.operator in ("==", "===") and not c.version.endswith(".*") for c in specifier)


def pinned_label(specifier: SpecifierSet) -> str | None:
    """Return the local label that a specifier demands, such as cu121."""
    for clause in specifier:
        version = parse_version(clause.version) if "+" in clause.version else None
        if clause.operator in ("==", "===") and version:
            return version.local
    return None


def specifier_of(line: RequirementLine) -> SpecifierSet:
    """Return what a line says about the version, counting a wheel's file name."""
    if line.url and line.url.filename.endswith(".whl"):
        try:
            return SpecifierSet(f"=={parse_wheel_filename(line.url.filename)[1]}")
        except ValueError:
            pass  # the catalog words that
    return line.specifier


def relaxed(specifier: SpecifierSet, upward: bool = False) -> SpecifierSet:
    """Drop the pins and caps, but no minimum: that is a real need. `upward` keeps a pin as one."""
    clauses = [str(c) for c in specifier if c.operator in (">", ">=", "!=")]
    pins = [c for c in specifier if c.operator in ("==", "===", "~=") and upward]
    return SpecifierSet(",".join([*clauses, *(f">={v}" for c in pins if (v := _named(c)))]))


def named_version(specifier: SpecifierSet) -> Version | None:
    """Return the version that a pin or a cap names, without its label."""
    return min(filter(None, (_named(c) for c in specifier if c.operator[0] in "=~<")), default=None)


def _named(clause: Specifier) -> Version | None:
    return parse_version(clause.version.removesuffix(".*").partition("+")[0])


def nearest_first(versions: Iterable[Version], aim: Version) -> list[Version]:
    """Order by the size of the move: within the series, then upward, then downward."""
    ordered, series = sorted(set(versions)), aim.release[:2]
    ordered = [v for v in ordered if base_of(v) >= aim] + [
        v for v in ordered[::-1] if base_of(v) < aim
    ]
    return sorted(
        ordered, key=lambda version: (version.release[:2] != series, version.is_prerelease)
    )


def unlabelled(specifier: SpecifierSet) -> SpecifierSet:
    """Return a specifier for any build of the same releases."""
    clauses = (c for c in specifier if c.operator != "===" or parse_version(c.version))
    return SpecifierSet(",".join(str(c).partition("+")[0].replace("===", "==") for c in clauses))


def could_satisfy(specifier: SpecifierSet, release: str) -> bool:
    """Whether some build of a row's entry would meet a specifier, labels aside."""
    plain = unlabelled(specifier)
    if release.endswith(".*"):
        return not (plain & f"=={release}").is_unsatisfiable()
    named = [parse_version(clause.version) for clause in plain if clause.operator.startswith("==")]
    builds = [lowest_version(release), *(v for v in named if v and in_release(release, v))]
    return any(admits(plain, version) for version in builds)


def lowest_version(release: str) -> Version:
    """Return the lowest version that a row's entry stands for."""
    return Version(release.removesuffix(".*"))


def in_release(release: str, version: Version, exact: bool = False) -> bool:
    """Whether a version is what a row's entry means: `2.9.*`, `2.9.1` or `2.7.1.post8`."""
    listed = lowest_version(release)
    if release.endswith(".*"):
        return (*version.release, 0, 0)[: len(listed.release)] == listed.release
    if exact or listed.is_prerelease or listed.is_postrelease:
        return Version(version.public) == listed
    return base_of(version) == listed


def sdk_key(sdk: str) -> tuple[int, ...]:
    """Order SDK names by their numbers; 8.3.RC1 comes before 8.3.0, and 5.2 is 5.2.0."""
    key: list[int] = []
    for word, digits in re.findall(r"([a-z]*)(\d{1,9})", sdk.lower()):
        key += [-1, int(digits)] if word and key else [int(digits)]
    return (*key, *[0] * (6 - len(key)))


def same_sdk(one: str, other: str) -> bool:
    return sdk_key(one) == sdk_key(other)


def nearest_sdk(sdk: str, known: Iterable[str]) -> str | None:
    """Return the known SDK that shares most leading numbers; of those, the closest below."""
    wanted = sdk_key(sdk)

    def closeness(other: str) -> tuple[int, bool, tuple[int, ...]]:
        key = sdk_key(other)
        shared = next((n for n, (a, b) in enumerate(zip(key, wanted)) if a != b), len(key))
        below = key <= wanted
        return shared, below, key if below else tuple(-part for part in key)

    return max(known, key=closeness, default=None)


def with_specifier(
    line: RequirementLine, specifier: SpecifierSet, name: str | None = None
) -> RequirementLine:
    """Return a line that asks an index for other releases, or another name. Hashes cannot stay."""
    shown = name or (line.text[: len(line.name or "")] if _starts_with_name(line) else line.name)
    extras = f"[{','.join(sorted(line.extras))}]" if line.extras else ""
    return replace(
        line,
        name=canonicalize_name(shown or ""),
        text=f"{shown}{extras}{specifier}",
        specifier=specifier,
        url=None,
        editable=False,
        hashes=frozenset(),
    )


def _starts_with_name(line: RequirementLine) -> bool:
    return canonicalize_name(line.text[: len(line.name or "")]) == line.name
