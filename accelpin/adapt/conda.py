"""conda's packages as requirements, for --adapt and for --fix."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name, is_normalized_name

from accelpin.adapt.changes import Changes
from accelpin.models.findings import Code, Finding, Origin, note, warning
from accelpin.models.requirements import Change, CondaLine, Request, RequirementLine
from accelpin.policy import conda, conda_versions
from accelpin.policy.conda import PYTHON, CondaKind, CondaPackage
from accelpin.policy.rules import Policy
from accelpin.reporting.text import count

_NOT_PYTHON = "it is a conda package, not a Python one"
_NOT_KNOWN = "it is not known to be the same project on the index"
_IN_PIP_SECTION = "pip's requirement on the same package wins, as it does in conda"
_PYTHON_BUILD = r"(?:py|cp)\d\.?\d"  # as in py38h27cfd23_0, py3.8_cuda11.3_0 and 2_cp38
_MOST_LISTED_IN_TABLE = 3  # the table of changes gives only a count for more
_LIST_WIDTH = 96


def for_install(
    policy: Policy, request: Request, changes: Changes, installed: Collection[NormalizedName]
) -> Request:
    """Return the request with the Python packages of its conda section as requirements."""
    in_pip = _requested_names(policy, request)
    requirements = []
    own = []
    unknown = []
    for line in conda.applying(policy, request.conda):
        package = conda.identify(policy, line)
        finding = conda.check_conda_line(policy, line)
        if package.kind is not CondaKind.PYTHON and finding and _is_foreign(finding):
            _skip(line, _group_reason(policy, line, finding), changes)
        elif not line.name:
            continue  # a channel
        elif line.name == PYTHON and (difference := conda.python_difference(policy, line)):
            _skip(line, difference, changes)
        elif package.kind is CondaKind.OWN:
            _skip(line, _NOT_PYTHON, changes)
            own.append(line)
        elif package.name in in_pip:
            _skip(line, _IN_PIP_SECTION, changes)
        elif not _is_on_index(policy, line, package):
            _skip(line, _NOT_KNOWN, changes)
            if package.name not in installed:
                unknown.append(line)
        else:
            requirements.append(_convert(policy, line, package, changes))
    _record_conversion(requirements, changes)
    return replace(
        request,
        requirements=(*requirements, *request.requirements),
        findings=(*request.findings, *_lists_of_skipped(own, unknown)),
        conda=(),
    )


def for_fix(policy: Policy, request: Request, changes: Changes) -> Request:
    """Move or remove the conda packages that `check` reports. conda still installs the others."""
    in_pip = _requested_names(policy, request)
    moved = []
    remaining = []
    for line in conda.applying(policy, request.conda):
        package = conda.identify(policy, line)
        finding = conda.check_conda_line(policy, line)
        is_part_of_torch = package.kind is CondaKind.OWN and conda.needs_torch(policy, line)
        if finding is None:
            remaining.append(line)
        elif package.kind is not CondaKind.PYTHON and (_is_foreign(finding) or is_part_of_torch):
            _skip(line, finding.message, changes)
        elif not line.origin.file.lower().endswith((".yml", ".yaml")):  # it has no pip section
            if policy.denial(package.name):
                _skip(line, finding.message, changes)
        elif package.name in in_pip:
            _skip(line, f"{package.name} is listed under pip:", changes)
        elif _is_on_index(policy, line, package):
            why = "moved under pip:, which accelpin must install"
            if policy.denial(package.name):
                why = "conda must not install it"  # and the rule may leave nothing to move
            moved.append(_convert(policy, line, package, changes, why=why, always_record=True))
            in_pip.add(package.name)
        else:
            remaining.append(line)
    return replace(request, requirements=(*moved, *request.requirements), conda=tuple(remaining))


def move_python(policy: Policy, sdk: str | None, request: Request, changes: Changes) -> None:
    """Move a `python=` line to the nearest version that the stack, as changed, is built for."""
    if any(line.name != PYTHON and re.search(_PYTHON_BUILD, line.build) for line in request.conda):
        return  # conda could not solve the result, so `check` says what has to move
    new_texts = {(change.origin, change.package): change.new for change in changes}
    stack = []
    for line in request.requirements:
        if line.name in policy.row_members:
            new_text = new_texts.get((line.origin, line.name))
            specifier = Requirement(new_text).specifier if new_text else line.specifier
            stack.append(replace(line, specifier=specifier))
    pythons = conda.pythons_for(policy, sdk, stack)
    for python_line in request.conda:
        if python_line.name != PYTHON or not pythons:
            continue
        if any(conda.allows_python(python_line, f"{python}.*") for python in pythons):
            continue
        change = Change(
            origin=python_line.origin,
            package=PYTHON,
            old=python_line.text,
            new=f"{PYTHON}={_nearest_python(python_line, pythons)}",
            why=f"this {policy.anchor} for {policy.platform} needs Python {' or '.join(pythons)}",
            lacks="conda may have no build of the file's other pins for that Python",
        )
        changes.add(change)


def for_requirements_file(
    policy: Policy, line: CondaLine, changes: Changes
) -> RequirementLine | None:
    """Convert a line of a requirements file that is in conda's notation, or skip it.

    Such a file is meant for pip, and `a=1` is often a mistyped `a==1`. So a name that the rules
    do not know is the index's, unless its build string shows that it is not a Python package.
    """
    package = conda.identify(policy, line)
    why = "it is not valid in pip's syntax"
    if package.kind is CondaKind.OWN:
        is_python = not line.build and conda.is_index_name(policy, package.name)
    elif package.kind is CondaKind.UNKNOWN and line.build:
        is_python = "py" in line.build  # as in py38_0 and pyhd8ed1ab_0
        why += "; check that the index has the same project under this name"
    else:
        is_python = True
    if not is_python or not is_normalized_name(package.name):
        _skip(line, _NOT_PYTHON, changes)
        return None
    if conda.is_from_other_channel(policy, line, package):
        _skip(line, _NOT_KNOWN, changes)
        return None
    meant = line
    if number := re.fullmatch(r"=?(\d+(?:\.\d+)*)", line.version):
        is_exact = line.build or number[1].count(".") > 1
        meant = replace(line, version=f"=={number[1]}" if is_exact else f"={number[1]}")
    return _convert(policy, meant, package, changes, why=why, always_record=True)


def _requested_names(policy: Policy, request: Request) -> set[NormalizedName | None]:
    return {line.name for line in request.requirements if conda.applies(policy, line)}


def _is_on_index(policy: Policy, line: CondaLine, package: CondaPackage) -> bool:
    if package.kind is not CondaKind.PYTHON or not is_normalized_name(package.name):
        return False
    return not conda.is_from_other_channel(policy, line, package)


def _is_foreign(finding: Finding) -> bool:
    return finding.code in (Code.DENIED_PACKAGE, Code.FOREIGN_INDEX)


def _group_reason(policy: Policy, line: CondaLine, finding: Finding) -> str:
    """Lines with the same reason share a row of the table, so this one has no package name."""
    for build in policy.foreign_builds:
        if line.name in build.conda_packages:
            return f"it is part of conda's {build.title} software"
    return finding.message


def _skip(line: CondaLine, why: str, changes: Changes) -> None:
    changes.add(Change(line.origin, line.name or line.text, old=line.text, new=None, why=why))


def _convert(
    policy: Policy,
    line: CondaLine,
    package: CondaPackage,
    changes: Changes,
    *,
    why: str = "",
    always_record: bool = False,
) -> RequirementLine:
    """Return a conda package as a requirement. Record it if its name or meaning changes."""
    name = package.name
    specifier, loss = _specifier(line)
    series = re.fullmatch(r"==(\d+\.\d+\.\d+)\.\*", str(specifier))
    if series and policy.binding(name):  # a vendor's 2.9.1.post1 counts as 2.9.1 anyway
        specifier = SpecifierSet(f"=={series[1]}")
    if not always_record and name != canonicalize_name(line.name):
        why = f"that is conda's name for {name}"
    text = f"{name}{specifier}"
    reasons = "; ".join(filter(None, (why, loss)))
    if reasons or always_record:
        changes.add(Change(line.origin, name, old=line.text, new=text, why=reasons))
    return RequirementLine(name, text, line.origin, specifier=specifier, guessed=True)


def _specifier(line: CondaLine) -> tuple[SpecifierSet, str]:
    """Return a line's versions in pip's syntax, and what that loses, if anything."""
    alternatives = conda_versions.alternatives(line)
    if alternatives is None:
        return SpecifierSet(), "pip's syntax cannot express that version"
    specifier = conda_versions.union(alternatives)
    if specifier is None:
        loss = "pip's syntax has no |, so the newest alternative is used"
        return conda_versions.newest(alternatives), loss
    return specifier, ""


def _record_conversion(requirements: Sequence[RequirementLine], changes: Changes) -> None:
    """One change stands for all converted lines. From it, a lock knows that it needs --adapt."""
    for file in dict.fromkeys(line.origin.file for line in requirements):
        total = sum(line.origin.file == file for line in requirements)
        change = Change(
            origin=Origin(file),
            package="conda",
            old=count(total, "conda package"),
            new="pip's requirements",
            why="accelpin installs wheels in place of conda's builds",
            is_line=False,
        )
        changes.add(change)


def _lists_of_skipped(own: Sequence[CondaLine], unknown: Sequence[CondaLine]) -> Iterator[Finding]:
    if len(own) > _MOST_LISTED_IN_TABLE:
        yield note(
            Code.UNCHECKED,
            f"not installed, because only conda has them: {count(len(own), 'package')}",
            *_wrapped([line.name for line in own]),
            origin=Origin(own[0].origin.file),
            hint="wheels bring their own libraries; install any program that you need with conda",
        )
    if unknown:
        first = unknown[0]
        yield warning(
            Code.UNCHECKED,
            "not installed, because the index may have another project under the same name:"
            f" {count(len(unknown), 'conda package')}",
            *_wrapped([_with_channel(line) for line in unknown]),
            origin=Origin(first.origin.file),
            hint=_how_to_add(first),
        )


def _how_to_add(line: CondaLine) -> str:
    setting = f'conda.same = ["{line.name}"]'
    if line.channel:
        setting += f' and conda.channels = ["{line.channel}"]'
    return (
        "install each with conda; or, if the index has the same project,"
        f" add its name to this command or put {setting} in accelpin.toml"
    )


def _with_channel(line: CondaLine) -> str:
    return f"{line.channel}::{line.name}" if line.channel else line.name


def _wrapped(names: Sequence[str]) -> list[str]:
    return textwrap.wrap(
        ", ".join(names), _LIST_WIDTH, break_on_hyphens=False, break_long_words=False
    )


def _nearest_python(line: CondaLine, pythons: Sequence[str]) -> str:
    """Return the next newer version, or else the newest. `pythons` are in ascending order."""
    specifiers = conda_versions.alternatives(line) or []
    for python in pythons:
        if any(not (specifier & f"<{python}").is_unsatisfiable() for specifier in specifiers):
            return python
    return pythons[-1]
