"""What a conda package is on the index, and whether conda itself may install it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.findings import Code, Finding, Severity, error, warning
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import CondaLine, Request, RequirementLine
from accelpin.models.rules import BuildKind, CondaRule, Patterns
from accelpin.models.values import frozen
from accelpin.policy import conda_versions, rejections
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy
from accelpin.policy.versions import could_satisfy

PYTHON = "python"  # conda's package of the interpreter
_INSTALLED_BY_PIP = "pypi_0"  # the build string that `conda list` shows for such a package
_MOVE_TO_PIP = "list it under `pip:` and install that section with accelpin"


class CondaKind(Enum):
    PYTHON = "python"  # the index or the vendor has the same project
    OWN = "own"  # a library or a program that only conda installs
    UNKNOWN = "unknown"


@frozen
class CondaPackage:
    """What the rules know about a conda name."""

    name: NormalizedName  # on the index, if it is a Python package
    kind: CondaKind


def identify(policy: Policy, line: CondaLine) -> CondaPackage:
    """Look up a conda name. The strongest rule that lists it decides."""
    name = canonicalize_name(line.name)
    if line.build == _INSTALLED_BY_PIP:
        return CondaPackage(name, CondaKind.PYTHON)
    for rule in _conda_rules(policy):
        if renamed := rule.renames.get(line.name) or rule.renames.get(name):
            return CondaPackage(renamed, CondaKind.PYTHON)
        if _lists(rule.same, line):
            return CondaPackage(name, CondaKind.PYTHON)
        if _lists(rule.own, line):
            return CondaPackage(name, CondaKind.OWN)
    if any(line.name in build.conda_packages for build in policy.rules.builds):
        return CondaPackage(name, CondaKind.OWN)
    if policy.binding(name) or policy.denial(name):  # neither comes from the public index
        return CondaPackage(name, CondaKind.PYTHON)
    return CondaPackage(name, CondaKind.UNKNOWN)


def is_index_name(policy: Policy, name: NormalizedName) -> bool:
    """Whether the index has a project of this name, which conda calls something else."""
    return any(name in rule.renames.values() for rule in _conda_rules(policy))


def is_from_other_channel(policy: Policy, line: CondaLine, package: CondaPackage) -> bool:
    """Whether a line names a channel that may have its own project under a well-known name."""
    if not line.channel or policy.binding(package.name) or policy.denial(package.name):
        return False
    return not any(_is_channel(line.channel, rule.channels) for rule in _conda_rules(policy))


def needs_torch(policy: Policy, line: CondaLine) -> bool:
    """Whether conda installs its own torch together with a package."""
    return any(_lists(rule.needs_torch, line) for rule in _conda_rules(policy))


def applies(policy: Policy, line: CondaLine | RequirementLine) -> bool:
    """Whether a line's selector or marker applies to the target."""
    try:
        return marker_applies(line.marker, policy.markers)
    except ValueError:
        return False  # the resolver or the checker reports the marker


def applying(policy: Policy, lines: Iterable[CondaLine]) -> list[CondaLine]:
    """Return the lines whose selectors apply to the target."""
    return [line for line in lines if applies(policy, line)]


def _conda_rules(policy: Policy) -> tuple[CondaRule, ...]:
    return (policy.rules.conda, *reversed(policy.rules.conda_names))


def _lists(names: Patterns, line: CondaLine) -> bool:
    return line.name in names or canonicalize_name(line.name) in names


def _is_channel(channel: str, names: Patterns) -> bool:
    """A channel is given by name, or by a URL that ends in the name, as a mirror's does."""
    if "://" not in channel:
        return channel in names
    path = channel.rpartition("://")[2].rstrip("/").split("/")[1:]
    return any("/".join(path[start:]) in names for start in range(len(path)))


# Checking


def check_conda_lines(policy: Policy, sdk: str | None, request: Request) -> Iterator[Finding]:
    """Yield what is wrong with a request's conda packages and channels on this platform."""
    for line in applying(policy, request.conda):
        if line.name == PYTHON:
            finding = _check_python(policy, line, pythons_for(policy, sdk, request.requirements))
        else:
            finding = check_conda_line(policy, line)
        if finding:
            yield finding


def check_conda_line(policy: Policy, line: CondaLine) -> Finding | None:
    """Return what is wrong with one conda package or channel, if anything."""
    package = identify(policy, line)
    name = package.name
    is_allowed = policy.is_allowed_by_user(name)
    if not is_allowed:
        for build in policy.foreign_builds:
            if finding := _check_foreign(policy, line, name, build):
                return finding
    if not line.name:
        return None
    if denial := policy.denial(name):
        return rejections.denied(name, denial).finding(line.name, line.origin)
    if binding := policy.binding(name):
        message = f"conda would install {name}, which comes only from {binding.source}"
        return _wrong_source(policy, line, package, f"{message}, by {binding}")
    if needs_torch(policy, line) and not is_allowed:
        message = f"{line.name} goes with conda's own torch, which may be a CUDA build"
        return _wrong_source(policy, line, package, message)
    return None


def _check_foreign(
    policy: Policy, line: CondaLine, name: NormalizedName, build: BuildKind
) -> Finding | None:
    hint = "remove it"
    if line.name in build.conda_packages:
        code = Code.DENIED_PACKAGE
        message = f"{line.name} is part of conda's {build.title} software"
    elif _is_channel(line.channel, build.conda_channels):
        code = Code.FOREIGN_INDEX
        message = f"the channel {line.channel} serves {build.title} builds"
    elif line.build in build.conda_builds:
        code = Code.FOREIGN_BUILD
        message = f"{line.build} is the build string of a {build.title} build"
        if policy.binding(name) or needs_torch(policy, line):
            hint = _hint_for(identify(policy, line))
        else:
            hint = "remove the build string"
    else:
        return None
    return error(code, message, origin=line.origin, package=line.name or None, hint=hint)


def _wrong_source(policy: Policy, line: CondaLine, package: CondaPackage, message: str) -> Finding:
    # On a platform that uses a portable build, such as the CPU one, conda's may work too.
    may_work = any(build.portable and policy.is_native(build) for build in policy.rules.builds)
    return Finding(
        Severity.WARNING if may_work else Severity.ERROR,
        Code.WRONG_SOURCE,
        message,
        origin=line.origin,
        package=package.name,
        hint=_hint_for(package),
    )


def _hint_for(package: CondaPackage) -> str:
    if package.kind is CondaKind.OWN:
        return "remove it"
    if package.kind is CondaKind.UNKNOWN:
        return "list it under `pip:`, by its name on the index or by its repository's URL"
    return _MOVE_TO_PIP


# The version of Python


def allows_python(line: CondaLine, version: str) -> bool:
    """Whether a `python=` line accepts a version or a series, such as 3.10.4 or 3.10.*."""
    specifiers = conda_versions.alternatives(line)
    return specifiers is None or any(could_satisfy(each, version) for each in specifiers)


def pythons_for(policy: Policy, sdk: str | None, lines: Iterable[RequirementLine]) -> list[str]:
    """Return the Python versions that the requested stack is built for; none if not known."""
    members = [
        (line.name, line.specifier)
        for line in lines
        if line.name and line.name in policy.row_members and applies(policy, line)
    ]
    if not members:
        return []
    pythons: set[str] = set()
    for selected in Rows(policy, sdk).listed():
        row = selected.row
        if all(
            any(could_satisfy(specifier, entry) for entry in row.members[name])
            for name, specifier in members
            if name in row.members
        ):
            if not row.python:
                return []
            pythons.update(row.python)
    return sorted(pythons, key=Version)


def _check_python(policy: Policy, line: CondaLine, pythons: Sequence[str]) -> Finding | None:
    if not pythons or any(allows_python(line, f"{python}.*") for python in pythons):
        return None
    return warning(
        Code.NO_ROW,
        f"{line.text} must move: this file's {policy.anchor} for {policy.platform}"
        f" is known only for Python {', '.join(pythons)}",
        origin=line.origin,
        package=PYTHON,
        hint="choose one of those, and remove the build strings that are for the old Python",
    )


def python_difference(policy: Policy, line: CondaLine) -> str | None:
    """Say how a `python=` line differs from the target, or return None if it accepts it."""
    series = policy.markers["python_version"]
    if not allows_python(line, f"{series}.*"):
        return f"the target is Python {series}, and the file's pins may have no wheel for it"
    if not allows_python(line, policy.markers["python_full_version"].rstrip("+")):
        return f"the target is another patch version of Python {series}"
    return None


def pip_section_warnings(policy: Policy, lines: Iterable[CondaLine]) -> Iterator[Finding]:
    """Warn that conda's packages are left out, as they are without --adapt."""
    packages = [line for line in applying(policy, lines) if line.name]
    if packages:
        message = "only the pip section is installed; install the rest with conda"
        hint = "--adapt also installs the Python packages of the conda section"
        yield warning(Code.UNCHECKED, message, origin=packages[0].origin, hint=hint)
    for line in packages:
        if line.name == PYTHON and (difference := python_difference(policy, line)):
            message = f"the file specifies {line.text}; {difference}"
            hint = "choose another interpreter with --python"
            yield warning(Code.UNCHECKED, message, origin=line.origin, hint=hint)
