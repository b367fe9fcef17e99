"""What pip would say of the environment, and which of that is true."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from accelpin.environment.installed import scan_directory
from accelpin.models.findings import join_first
from accelpin.models.health import ERROR, NOTE, OK, WARNING, Diagnostic
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.requirements import Option
from accelpin.models.target import Environment, InstalledPackage, Provenance, TargetPython
from accelpin.policy.indexes import INDEX_OPTIONS, screen
from accelpin.policy.provenance import has_replaced_vendor_build
from accelpin.policy.rules import Policy
from accelpin.policy.versions import admits

# Python 3.9 has no list; these are the ones that a vendor has been seen to declare.
_STANDARD = getattr(sys, "stdlib_module_names", ("getopt", "inspect", "multiprocessing"))


def requirements(policy: Policy, environment: Environment) -> Iterator[Diagnostic]:
    """Do what `pip check` does, and sort its complaints."""
    clean = True
    for name, package in sorted(environment.installed.items()):
        member = environment.stack.get(name)
        if not environment.usable(name) or (
            has_replaced_vendor_build(policy, member) if member else policy.denial(name)
        ):
            continue  # it has a line of its own
        for dependency in requirements_of(package.metadata, policy.markers)[0]:
            present = environment.installed.get(canonicalize_name(dependency.name))
            if not (present and dependency.specifier.contains(present.version, prereleases=True)):
                clean = False
                yield _complaint(policy, environment, package, dependency)
    if clean:
        yield Diagnostic("requirements", OK, "pip check has no complaint")


def _complaint(
    policy: Policy, environment: Environment, package: InstalledPackage, dependency: Requirement
) -> Diagnostic:
    name = canonicalize_name(dependency.name)
    present, member = environment.installed.get(name), environment.stack.get(package.name)
    state = f"has {present.version}" if present else "lacks it"
    message = f"{package} needs {format_requirement(dependency)}, and {state}"
    providers = [
        other for other in sorted(policy.conflicting_names(name)) if environment.usable(other)
    ]
    excuse = None
    if policy.overridden(package.name, dependency)[1]:
        excuse = "an override covers it"
    elif providers:
        excuse = f"{providers[0]} provides it"
    elif present and name in environment.stack and admits(dependency.specifier, present.version):
        excuse = "that counts as its base release"
    elif policy.denial(name) and policy.optional(package.name, name):
        excuse = "a rule drops that need"
    elif member and name.replace("-", "_") in _STANDARD:
        excuse = "that is part of Python; never install it"
    elif member and present and member.provenance is Provenance.UNKNOWN:
        excuse = "an image often runs on other versions than it declares"
    if excuse:
        return Diagnostic("requirements", NOTE, f"{message}; harmless: {excuse}")
    if policy.denial(name):
        cause, fix = (
            f"{name} is not for this platform",
            f"do without the parts of {package.name} that use it",
        )
        return Diagnostic("requirements", WARNING, message, cause, fix)
    again = (
        f"-U {package.name}"
        if name in environment.stack
        else f"'{format_requirement(dependency)}' {package.name}"
    )
    return Diagnostic(
        "requirements", ERROR, message, "pip check is right", f"accelpin install {again}"
    )


def system_needs(
    policy: Policy, environment: Environment, has_library: Callable[[str], bool]
) -> Iterator[Diagnostic]:
    for rule in policy.rules.system if policy.anchor and environment.usable(policy.anchor) else ():
        lacking = [name for name in rule.names.items if name not in environment.installed]
        if lacking and not (rule.library and has_library(rule.library)):
            fix = rule.fix or f"accelpin install {' '.join(lacking)}"
            yield Diagnostic(
                rule.id, WARNING, f"not installed: {join_first(lacking)}", rule.reason, fix
            )


def settings(policy: Policy, configured: Sequence[Option]) -> Iterator[Diagnostic]:
    """With a vendor's index among pip's own, any package can come from either."""
    indexes = [option for option in configured if option.name in INDEX_OPTIONS]
    found = [option for option in indexes if screen(policy, [option], strict=False)[1]]
    for option in found:
        where, key = option.origin.file, option.name
        fix = f"unset {where}" if where.startswith("PIP_") else f"remove {key} from {where}"
        cause = (
            "plain pip then takes any package from either index, whichever has the higher version"
        )
        yield Diagnostic(
            "pip settings", WARNING, f"{key} is a vendor's index, {option.value}", cause, fix
        )
    if not found:
        yield Diagnostic("pip settings", OK, "no vendor's index is global")


def metadata(
    target: TargetPython, environment: Environment, pips_view: Mapping[str, str] | None
) -> Iterator[Diagnostic]:
    """Compare our reading of the folders with pip's own."""
    counts = Counter(package.name for package in scan_directory(target.site))
    for name in (name for name, count in counts.items() if count > 1):
        cause = "two installs ran at once, or one was cut off"
        exact = (f"{name}=={environment.installed[name].version}",)
        yield Diagnostic(
            "metadata",
            ERROR,
            f"{name} is recorded {counts[name]} times",
            cause,
            "accelpin doctor --fix",
            exact,
            (name,),
        )
    if stray := sorted(path.name for path in target.site.glob("~*")):
        fix = f"remove them from {target.site}"
        yield Diagnostic(
            "metadata", WARNING, f"stray folders: {join_first(stray)}", "a pip was interrupted", fix
        )
    if pips_view is None:
        yield Diagnostic("pip's view", NOTE, "pip could not be asked")
        return
    ours = {str(name): str(package.version) for name, package in environment.installed.items()}
    differ = sorted(
        name
        for name in {*ours, *pips_view} - set(_STANDARD)
        if ours.get(name) != pips_view.get(name)
    )
    if differ:
        message = join_first([f"{name} {pips_view.get(name, 'not')} for pip" for name in differ], 3)
        cause, fix = (
            "its metadata is faulty",
            f"accelpin install --force-reinstall --no-deps {differ[0]}",
        )
        yield Diagnostic("pip's view", WARNING, message, cause, fix)
    else:
        yield Diagnostic("pip's view", OK, f"the same {len(ours)} packages")
