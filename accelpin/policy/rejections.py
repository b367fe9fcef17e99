"""Why something may not be installed, and what to do about it."""

from __future__ import annotations

import fnmatch
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName

from accelpin.models.distribution import Distribution
from accelpin.models.files import Source
from accelpin.models.findings import Code, Finding, Origin, Severity, join_first, warning
from accelpin.models.rules import BuildKind, DenyRule, OsPackageRule, OverrideRule, SourceBinding
from accelpin.models.target import StackPackage
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.policy.evidence import Evidence
from accelpin.policy.rules import Policy
from accelpin.policy.vendor_builds import OfferedBuilds
from accelpin.policy.versions import pinned_label

ANY_PARENT = "*"  # stands for a project whose name is not known yet


@frozen
class Rejection:
    """A decision against a requirement or a file."""

    code: Code
    reason: str
    hint: str = ""
    rule: DenyRule | None = None
    # What --adapt does, if the rule does not say: it skips the line, or uses these versions.
    is_skipped: bool = False
    available: SpecifierSet | None = None

    def finding(self, package: str | None, origin: Origin | None) -> Finding:
        """Return the error for a line that was rejected as it is written."""
        return Finding(
            Severity.ERROR,
            self.code,
            self.reason,
            origin=origin,
            package=package,
            hint=self.hint or None,
            rule=self.rule,
        )

    def install_error(
        self, package: str, platform: str, origin: Origin | None, chain: tuple[str, ...] = ()
    ) -> Finding:
        """Return the error for a package, with the chain of requirements that led to it."""
        return Finding(
            Severity.ERROR,
            self.code,
            f"{package} cannot be installed on {platform}",
            details=(*chain, self.reason),
            origin=origin,
            package=package,
            hint=self.hint or None,
            rule=self.rule,
        )


def denied(name: str, rule: DenyRule, parent: str | None = None) -> Rejection:
    """Reject a denied name, which the user or else `parent` requires."""
    if parent:
        override = f"{name}=>{rule.instead}" if rule.instead else f"-{name}"
        fix = f"pass --override '{parent}:{override}' if it works without {name}"
        if parent != ANY_PARENT:
            fix = f"remove {parent}, or {fix}"
    elif rule.instead == name:
        fix = f"use plain {name} instead"
    elif rule.instead:
        fix = f"use {rule.instead} instead"
    else:
        fix = "remove this requirement"
    subject = f"{name}[{rule.extras}]" if rule.extras else name
    reason = f"{subject} is denied by {rule}"
    if rule.reason:
        reason += f": {rule.reason}"
    code = Code.DENIED_DEPENDENCY if parent else Code.DENIED_PACKAGE
    # --allow alone would take the CUDA wheel, whose dependencies are denied in turn.
    last_resort = _build_hint(name, rule) if rule.build_with else _allow_hint(name)
    hint = "; ".join(filter(None, (fix, rule.advice, last_resort)))
    return Rejection(code, reason, hint, rule)


def hint_for_group(policy: Policy, parent: str, group: Mapping[NormalizedName, Rejection]) -> str:
    """Return one hint for all the denied dependencies of `parent`."""
    if policy.source_build(parent) and policy.user_allowance(parent):
        return next(iter(group.values())).hint  # each of them says how to build `parent`
    overrides = []
    patterns = []
    for name, rejection in group.items():
        rule = rejection.rule
        assert rule
        pattern = _shared_pattern(name, rule, group)
        patterns.append(pattern)
        overrides.append(f"{name}=>{rule.instead}" if rule.instead else f"-{pattern}")
    override = " ".join(f"--override '{parent}:{text}'" for text in dict.fromkeys(overrides))
    allow = shlex.quote(",".join(dict.fromkeys(patterns)))
    return (
        f"remove {parent}, or pass {override} if it works without them; "
        f"--allow {allow} installs them anyway"
    )


def _shared_pattern(name: str, rule: DenyRule, names: Iterable[str]) -> str:
    """Return the rule's pattern, such as nvidia-*, if it also stands for another of the names."""
    for pattern in rule.names.items:
        matching = fnmatch.filter(names, pattern)
        if name in matching and len(matching) > 1 and re.fullmatch(r"[\w-]+\*", pattern):
            return pattern
    return name


def without_offered(rejection: Rejection, policy: Policy, name: str) -> Rejection:
    """Add to a denial that the place which --source gives has no build for this platform."""
    reason = (
        f"{rejection.reason}; the given source has no {name} that is built for {policy.platform}"
    )
    return replace(rejection, reason=reason)


def with_source_build(rejection: Rejection, parent: str, rule: DenyRule) -> Rejection:
    """Replace the hint for a denied dependency that only the CUDA build of `parent` has."""
    return replace(
        rejection, hint=f"this is the CUDA build of {parent}; {_build_hint(parent, rule)}"
    )


def with_offered(
    rejection: Rejection, policy: Policy, name: str, offered: OfferedBuilds
) -> Rejection:
    """Add to a denial that there are builds for this platform, although none of them fits."""
    if offered.usable:
        versions = join_first([str(version) for version in offered.usable])
        available = SpecifierSet(f"=={offered.usable[0].public}")
        return replace(
            rejection,
            reason=f"{rejection.reason}; the builds for {policy.platform} are {name} {versions}",
            hint=f"use {name}{available}; or {rejection.hint}",
            available=available,
        )
    markers = policy.markers
    target = f"Python {markers['python_version']} on {markers['platform_machine']}"
    reason = (
        f"{name} {offered.for_other_targets[0]} is built for {policy.platform}, but has no wheel "
        f"for {target}; its wheels are for {join_first(offered.other_pythons)}"
    )
    hint = "use --python with an interpreter that one of those wheels supports"
    return replace(rejection, reason=f"{rejection.reason}; {reason}", hint=hint)


def from_operating_system(name: str, specifier: SpecifierSet, rule: OsPackageRule) -> Rejection:
    """Reject a line that `pip freeze` has written for a package of the operating system."""
    reason = f"{name}{specifier} comes from the operating system, by {rule}: {rule.reason}"
    hint = "remove this requirement; if the project needs it, install the system's package"
    return Rejection(Code.DENIED_PACKAGE, reason, hint, is_skipped=True)


def foreign_label(
    policy: Policy, name: str, specifier: SpecifierSet, build: BuildKind, parent: str | None
) -> Rejection:
    """Reject a requirement that pins another platform's label, such as +cu121."""
    if policy.binding(name):
        hint = f"write plain {name}, or pin a version that the source has, without a label"
    elif parent:
        hint = _allow_hint(name)
    else:
        unlabelled = str(specifier).partition("+")[0]
        hint = f"write {name}{unlabelled}, without the label"
    reason = f"+{pinned_label(specifier)} is the label of a {build.title} build"
    return Rejection(Code.FOREIGN_BUILD, reason, hint)


def other_sdk(label: str, built_for: str, sdk: str | None) -> Rejection:
    """Reject a build for another version of the SDK."""
    reason = f"+{label} is the label of a build for SDK {built_for}, not {sdk}"
    hint = f"use a build for {sdk}; or, if the machine has SDK {built_for}, pass --sdk {built_for}"
    return Rejection(Code.FOREIGN_BUILD, reason, hint)


def foreign_url(name: str, url: SafeUrl, build: BuildKind) -> Rejection:
    """Reject a wheel on another platform's index."""
    reason = f"{url} is the URL of a {build.title} build"
    return Rejection(Code.FOREIGN_BUILD, reason, f"require plain {name}, without the URL")


def foreign(policy: Policy, distribution: Distribution, evidence: Evidence) -> Rejection:
    """Reject a file that is built for another platform."""
    name = distribution.name
    reason = f"{distribution.title} is a {evidence.build.title} build: {evidence.reason}"
    if policy.binding(name):
        hint = f"require plain {name}, to get the build for this platform"
    else:
        hint = f"remove it, or use another build; {_allow_hint(name)}"
    return Rejection(Code.FOREIGN_BUILD, reason, hint)


def blocked(package: StackPackage) -> Rejection:
    """Reject the replacement of another platform's build that no index could give back."""
    reason = f"it would replace the installed {package.installed}; {package.reason}"
    hint = "check --accel; to replace that build, pass --upgrade-stack"
    return Rejection(Code.STACK_PROTECTED, reason, hint)


def overwriting(name: str, provider: str) -> Rejection:
    """Reject one particular file of a name that another distribution provides."""
    reason = f"{provider} provides {name} here, and its files would be overwritten"
    return Rejection(Code.WRONG_SOURCE, reason, f"require plain {name}")


def wrong_source(name: str, source: Source, binding: SourceBinding, url: SafeUrl) -> Rejection:
    """Reject a URL that would bypass a package's source."""
    way = f"--source {name}=URL" if url.filename.endswith(".whl") else "a local copy"
    return Rejection(
        Code.WRONG_SOURCE,
        f"{name} comes only from the source {source}, by {binding}",
        f"require plain {name}; if you trust that URL, use {way}",
    )


def overridden(original: str, new: Requirement | None, rule: OverrideRule, package: str) -> Finding:
    """Warn that an override has replaced or dropped the `original` dependency or limit."""
    outcome = f"replaced by {new}" if new else "dropped"
    message = f"{original}, which is {outcome} by {rule}"
    if rule.reason:
        message += f": {rule.reason}"
    return warning(Code.OVERRIDDEN, message, package=package)


def _build_hint(name: str, rule: DenyRule) -> str:
    options = f"--allow {name} --no-binary {name}"
    return f"to build it from source for this platform, set {rule.build_with} and pass {options}"


def _allow_hint(name: str) -> str:
    return f"--allow {name} installs it anyway"
