"""conda's version notation, as PEP 440 specifiers."""

from __future__ import annotations

import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accelpin.models.filenames import parse_version
from accelpin.models.requirements import CondaLine
from accelpin.policy.versions import unlabelled

_MOST_EXCLUDED_SERIES = 10


def alternatives(line: CondaLine) -> list[SpecifierSet] | None:
    """Return a specifier for each side of `|`, or None if PEP 440 cannot express the version."""
    text = line.version
    if text.startswith(("=>", "=<")) or (line.build and re.fullmatch(r"=[^=,|]*", text)):
        text = text[1:]  # with a build string, `=1.2` is exact
    result = []
    for alternative in text.split("|"):
        if alternative.startswith("(") and alternative.endswith(")"):
            alternative = alternative[1:-1]
        clauses = []
        for conda_clause in alternative.split(","):
            clause = _to_clause(conda_clause)
            if clause is None:
                return None
            clauses.append(clause)
        result.append(unlabelled(SpecifierSet(",".join(clauses))))
    return result


def union(specifiers: list[SpecifierSet]) -> SpecifierSet | None:
    """Return one specifier for all alternatives. It exists for series such as 1.11.*|1.12.*."""
    if len(specifiers) == 1:
        return specifiers[0]
    series = []
    for specifier in specifiers:
        match = re.fullmatch(r"==((?:\d+\.)*)(\d+)\.\*", str(specifier))
        if match is None:
            return None
        series.append((match[1], int(match[2])))
    prefix, first = min(series)
    last_prefix, last = max(series)
    if prefix != last_prefix or last - first > _MOST_EXCLUDED_SERIES:
        return None
    clauses = [f">={prefix}{first}", f"<{prefix}{last + 1}"]
    clauses += [f"!={prefix}{n}.*" for n in range(first, last) if (prefix, n) not in series]
    return SpecifierSet(",".join(clauses))


def newest(specifiers: list[SpecifierSet]) -> SpecifierSet:
    """Return the alternative with the highest versions, which is the one that conda prefers."""

    def highest(specifier: SpecifierSet) -> tuple[bool, Version]:
        is_open = all(clause.operator in (">", ">=", "!=") for clause in specifier)
        versions = [Version(clause.version.removesuffix(".*")) for clause in specifier]
        return is_open, max(versions, default=Version("0"))

    return max(specifiers, key=highest)


def _to_clause(text: str) -> str | None:
    """Return one comparison in pip's syntax: "" for any version, and None if there is none."""
    number = text.lstrip("=<>!~")
    operator = text.removesuffix(number)
    is_series = operator == "=" or number.endswith("*")
    number = number.rstrip(".*")
    if not number:
        return ""
    if operator == "<":
        number = number.removesuffix("a0")  # in pip, <2.0 excludes the pre-releases of 2.0 anyway
    version = parse_version(number)
    if version is None:
        return None
    # pip accepts a wildcard only after the numbers.
    wildcard = ".*" if is_series and str(version) == version.base_version else ""
    if operator in ("", "=", "=="):
        return f"=={version.public}{wildcard}"
    if operator == "!=":
        return f"!={version.public}{wildcard}"
    if operator in ("<", "<=", ">", ">=") or (operator == "~=" and len(version.release) > 1):
        return f"{operator}{version.public}"
    return None
