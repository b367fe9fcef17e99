"""Check what pip would report about the environment, and whether each report matters."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.doctor.fixes import REPAIR
from accelpin.environment.conda import CondaRecords
from accelpin.environment.installed import scan_directory
from accelpin.environment.owners import Owner, owner_of
from accelpin.models.findings import join_first
from accelpin.models.health import ERROR, NOTE, OK, WARNING, Diagnostic
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.requirements import Option
from accelpin.models.target import Environment, InstalledPackage, Provenance, TargetPython
from accelpin.policy.indexes import INDEX_OPTIONS, filter_index_options
from accelpin.policy.provenance import has_replaced_vendor_build
from accelpin.policy.rules import Policy
from accelpin.policy.system import missing_system_packages, system_fix
from accelpin.policy.versions import admits

# Python 3.9 has no such list. The fallback has the modules that vendors are known to require.
_STDLIB_MODULES = getattr(sys, "stdlib_module_names", ("getopt", "inspect", "multiprocessing"))


def requirements(
    policy: Policy, environment: Environment, target: TargetPython
) -> Iterator[Diagnostic]:
    """Find the broken requirements that `pip check` finds, and say which are harmless."""
    diagnostics = []
    for _, package in sorted(environment.installed.items()):
        if _is_reported_by_stack_audit(policy, environment, package):
            continue
        dependencies, _ = requirements_of(package.metadata, policy.markers)
        for dependency in dependencies:
            found = environment.installed.get(canonicalize_name(dependency.name))
            if not found or not dependency.specifier.contains(found.version, prereleases=True):
                diagnostics.append(
                    _broken_requirement(
                        policy, environment, package=package, dependency=dependency, target=target
                    )
                )
    yield from diagnostics or [Diagnostic("requirements", OK, "no broken requirements found")]


def _is_reported_by_stack_audit(
    policy: Policy, environment: Environment, package: InstalledPackage
) -> bool:
    if not environment.usable(package.name):
        return True
    if stack_package := environment.stack.get(package.name):
        return bool(has_replaced_vendor_build(policy, stack_package))
    return bool(policy.denial(package.name))


def _broken_requirement(
    policy: Policy,
    environment: Environment,
    *,
    package: InstalledPackage,
    dependency: Requirement,
    target: TargetPython,
) -> Diagnostic:
    name = canonicalize_name(dependency.name)
    required = format_requirement(dependency)
    if found := environment.installed.get(name):
        message = f"{package} requires {required}, but you have {found}"
    else:
        message = f"{package} requires {required}, which is not installed"
    reason = _why_harmless(policy, environment, package=package, dependency=dependency)
    if reason := reason or _chosen_by_owner(package, name, found, target=target):
        return Diagnostic("requirements", NOTE, f"{message}; harmless: {reason}")
    if policy.denial(name):
        cause = f"{name} is not for this platform"
        fix = f"avoid the parts of {package.name} that use it"
        return Diagnostic("requirements", WARNING, message, cause=cause, fix=fix)
    if name in environment.stack:
        fix = f"accelpin install -U {package.name}"
    else:
        fix = f"accelpin install '{required}' {package.name}"
    cause = "the requirement is not satisfied, as `pip check` also reports"
    return Diagnostic("requirements", ERROR, message, cause=cause, fix=fix)


def _why_harmless(
    policy: Policy, environment: Environment, *, package: InstalledPackage, dependency: Requirement
) -> str | None:
    name = canonicalize_name(dependency.name)
    found = environment.installed.get(name)
    vendor_package = environment.stack.get(package.name)
    _, override = policy.overridden(package.name, dependency)
    if override:
        return "an override replaces this requirement"
    for provider in sorted(policy.conflicting_names(name)):
        if environment.usable(provider):
            return f"{provider} provides it"
    if found and name in environment.stack and admits(dependency.specifier, found.version):
        return "a vendor's build counts as its base version"
    if policy.denial(name) and policy.optional(package.name, name):
        return "a rule drops this dependency"
    if vendor_package and name.replace("-", "_") in _STDLIB_MODULES:
        return "it is in Python's standard library; never install it"
    if vendor_package and found and vendor_package.provenance is Provenance.UNKNOWN:
        return "a vendor's image often works with other versions than its packages declare"
    return None


def _chosen_by_owner(
    package: InstalledPackage,
    name: NormalizedName,
    found: InstalledPackage | None,
    *,
    target: TargetPython,
) -> str | None:
    """conda and the system's package manager go by their own lists of dependencies."""
    owner = owner_of(package, target)
    if owner is None or (found and owner_of(found, target) is not owner):
        return None
    if not found and owner is Owner.CONDA and CondaRecords(package.location).has_project(name):
        return None  # conda did install it, and another tool has removed it
    return f"{owner.value} installed {package.name}, and chose its dependencies"


def system_requirements(
    policy: Policy, environment: Environment, has_library: Callable[[str], bool]
) -> Iterator[Diagnostic]:
    """Report the missing packages that the vendor's torch needs without declaring them."""
    if not policy.anchor or not environment.usable(policy.anchor):
        return
    for rule, missing in missing_system_packages(policy, environment.installed):
        if not (rule.library and has_library(rule.library)):
            yield Diagnostic(
                check=rule.id,
                status=WARNING,
                message=f"not installed: {join_first(missing)}",
                cause=rule.reason,
                fix=system_fix(rule, missing),
            )


def settings(policy: Policy, configured: Sequence[Option]) -> Iterator[Diagnostic]:
    """Warn about a vendor's index in pip's settings, from which pip could install any package."""
    diagnostics = []
    for option in configured:
        if option.name not in INDEX_OPTIONS:
            continue
        _, findings = filter_index_options(policy, [option], strict=False)
        if findings:
            diagnostics.append(_vendor_index_warning(option))
    yield from diagnostics or [Diagnostic("pip settings", OK, "no vendor's index is configured")]


def _vendor_index_warning(option: Option) -> Diagnostic:
    source = option.origin.file  # a file or an environment variable
    is_variable = source.startswith("PIP_")
    return Diagnostic(
        check="pip settings",
        status=WARNING,
        message=f"{option.name} is a vendor's index, {option.value}",
        cause="plain pip installs each package from whichever index has the higher version",
        fix=f"unset {source}" if is_variable else f"remove {option.name} from {source}",
    )


def metadata(
    target: TargetPython, environment: Environment, pips_view: Mapping[str, str] | None
) -> Iterator[Diagnostic]:
    """Check the dist-info directories, and compare the installed versions with pip's list."""
    sites = {site.resolve() for site in (target.scheme.purelib, target.scheme.platlib)}
    copies: dict[NormalizedName, list[InstalledPackage]] = {}
    for site in sorted(sites):
        for package in scan_directory(site):
            copies.setdefault(package.name, []).append(package)
    for name, same_name in copies.items():
        count = len(same_name)
        if count > 1 and not _is_one_installation(same_name, target):
            yield Diagnostic(
                check="metadata",
                status=ERROR,
                message=f"{name} is recorded {count} times",
                cause="two installs ran at the same time, or one was interrupted",
                fix=REPAIR,
                install=(f"{name}=={environment.installed[name].version}",),
                damaged=(name,),
            )
    if temporary := sorted(path.name for path in target.site.glob("~*")):
        yield Diagnostic(
            check="metadata",
            status=WARNING,
            message=f"leftover temporary directories: {join_first(temporary)}",
            cause="pip was interrupted",
            fix=f"remove them from {target.site}",
        )
    yield _compare_with_pip(environment, pips_view)


def _is_one_installation(copies: Sequence[InstalledPackage], target: TargetPython) -> bool:
    """Some packages of conda and of the system have both a dist-info and an egg-info."""
    has_one_version = len({package.version for package in copies}) == 1
    return has_one_version and all(owner_of(package, target) for package in copies)


def _compare_with_pip(environment: Environment, pips_view: Mapping[str, str] | None) -> Diagnostic:
    if pips_view is None:
        return Diagnostic("pip's view", NOTE, "`pip list` could not be run")
    versions = {str(name): str(package.version) for name, package in environment.installed.items()}
    names = sorted({*versions, *pips_view} - set(_STDLIB_MODULES))
    different = [name for name in names if versions.get(name) != pips_view.get(name)]
    if not different:
        return Diagnostic("pip's view", OK, f"pip sees the same {len(versions)} packages")
    seen_by_pip = [
        f"{name} {pips_view[name]}" if name in pips_view else f"no {name}" for name in different
    ]
    return Diagnostic(
        check="pip's view",
        status=WARNING,
        message=f"unlike accelpin, pip sees {join_first(seen_by_pip, 3)}",
        cause="the package's metadata is invalid",
        fix=f"accelpin install --force-reinstall --no-deps {different[0]}",
    )
