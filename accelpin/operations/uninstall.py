"""Uninstall: remove packages by name, in one transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.config.options import InputOptions, Options
from accelpin.environment.installed import scan_directory
from accelpin.inputs.formats import add_file, detect_format
from accelpin.models.errors import PolicyError, UsageError, usage_error
from accelpin.models.findings import Code, Finding, error, note, warning
from accelpin.models.metadata import format_requirement
from accelpin.models.plan import Plan, Resolution
from accelpin.models.requirements import Request
from accelpin.models.target import InstalledPackage
from accelpin.operations.install import InstallResult, apply_plan, plan_install
from accelpin.operations.resolve import Resolved
from accelpin.policy.rules import Policy
from accelpin.repository import new_reader, open_repository
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, open_session

Installed = Mapping[NormalizedName, InstalledPackage]


def uninstall(
    runtime: Runtime, options: Options, confirm: Callable[[Plan], bool]
) -> InstallResult | None:
    """Remove the named packages. Return None if `confirm` does not agree to the plan."""
    inputs = options.inputs
    if not inputs.count:
        raise usage_error("no package was given", "name a package, or pass -r requirements.txt")
    dry_run = options.install.dry_run
    access = Access.READ if dry_run else Access.CHANGE
    # Only the names in a lock matter here. A session would take its platform from the lock.
    with open_session(runtime, replace(options, inputs=InputOptions()), access) as session:
        leaving = _removable(session, _read_names(session, inputs))
        repository = open_repository(session, Request())
        nothing = Resolution(packages={}, row=None, sdk=None, findings=())
        plan = plan_install(session, Resolved(nothing, repository), remove=leaving)
        findings = [f for f in plan.findings if f.code is not Code.FOREIGN_INSTALLED]
        # The warnings come before the question.
        runtime.reporter.report(*findings, *_consequences(session, leaving))
        plan = replace(plan, findings=())
        if leaving and not dry_run and not confirm(plan):
            return None
        return apply_plan(session, repository, plan)


def _read_names(session: Session, inputs: InputOptions) -> list[NormalizedName]:
    """As in pip, versions, extras and markers are ignored, and so is a line without a name."""
    names = []
    reader = new_reader(session)
    for text in inputs.requirements:
        reader.add_argument(text)
    for file in inputs.files:
        if detect_format(file.value).is_lock:
            from accelpin.lockfile.reader import LockFile  # slow to import

            lock = LockFile(file.value, session.runtime.variables).read(None)
            names += [package.name for package in lock.packages]
        else:
            add_file(reader, file.value, file.origin, ())
    request = reader.request()
    if any(finding.is_error for finding in request.findings):
        raise UsageError(*request.findings)
    session.reporter.report(*request.findings)
    for line in request.requirements:
        if line.name:
            names.append(line.name)
        else:
            message = f"{line.text} is skipped: it is a path or a URL, not a package name"
            hint = "`accelpin list` shows the name of the package that came from there"
            session.reporter.report(
                warning(Code.NOT_INSTALLED, message, origin=line.origin, hint=hint)
            )
    return list(dict.fromkeys(names))


def _removable(session: Session, names: Sequence[NormalizedName]) -> list[InstalledPackage]:
    """Return the packages to remove. As in pip, one that is not in the environment is skipped."""
    environment = session.environment
    leaving = []
    errors = []
    for name in names:
        package = environment.installed.get(name)
        if package is None:
            session.reporter.report(_not_installed(session, name))
        elif not session.destination.contains(package):
            message = f"{package} is skipped: it is in {package.location}, outside the environment"
            hint = "pass --python with the interpreter that it was installed for"
            session.reporter.report(warning(Code.NOT_INSTALLED, message, package=name, hint=hint))
        elif environment.kept(name) or environment.blocker(name):
            message = f"{package} is a vendor package, which may be hard to install again"
            reason = environment.stack[name].reason
            hint = "pass --upgrade-stack to remove it"
            errors.append(error(Code.STACK_PROTECTED, message, reason, package=name, hint=hint))
        else:
            leaving.append(package)
    if errors:
        raise PolicyError(*errors)
    return leaving


def _not_installed(session: Session, name: NormalizedName) -> Finding:
    hint = None
    for provider in session.policy.providers(name):
        if provider in session.environment.installed:
            hint = f"the installed {provider} provides {name}"
    message = f"{name} is skipped: it is not installed"
    return warning(Code.NOT_INSTALLED, message, package=name, hint=hint)


def _consequences(session: Session, leaving: Sequence[InstalledPackage]) -> Iterator[Finding]:
    """Report what stops working, and each copy outside the environment that takes over."""
    policy = session.policy
    removed = {package.name: package for package in leaving}
    remaining = {n: p for n, p in session.environment.installed.items() if n not in removed}
    for directory in session.destination.search_path:
        for copy in scan_directory(directory):
            if copy.name not in remaining and not session.destination.contains(copy):
                remaining[copy.name] = copy
                message = f"{copy} in {directory}, outside the environment, is imported instead"
                yield note(Code.SHADOWED, message, package=copy.name)

    for name, package in sorted(remaining.items()):
        for requirement in _requirements(policy, package):
            if lost := _lost_dependency(policy, requirement, removed, remaining):
                required = format_requirement(requirement)
                message = f"the installed {package} requires {required}, but loses {lost}"
                hint = f"remove {name} too, or install {lost.name} again"
                yield warning(Code.BREAKS_INSTALLED, message, package=name, hint=hint)
    if policy.anchor not in remaining:
        return
    for name, package in removed.items():
        rules = policy.matching(policy.rules.system, name)
        if rules and name not in remaining:
            message = f"the vendor's software may need {package}: {rules[-1].reason}"
            yield warning(Code.BREAKS_INSTALLED, message, package=name)


def _requirements(policy: Policy, package: InstalledPackage) -> list[Requirement]:
    """Return a package's dependencies, with those that only the rules know."""
    declared = policy.dependencies(package.metadata)
    names = {canonicalize_name(requirement.name) for requirement in declared}
    companions = policy.companions(package.name)
    return declared + [r for r in companions if canonicalize_name(r.name) not in names]


def _lost_dependency(
    policy: Policy, requirement: Requirement, removed: Installed, remaining: Installed
) -> InstalledPackage | None:
    """Return the removed package that met a requirement, unless another one still meets it."""
    name = canonicalize_name(requirement.name)
    if any(provider in remaining for provider in policy.providers(name)):
        return None
    other = remaining.get(name)
    if other and requirement.specifier.contains(other.version, prereleases=True):
        return None
    for candidate in (name, *policy.providers(name)):
        if candidate in removed:
            return removed[candidate]
    return None
