"""Keep, drop, redirect or refuse one requirement: a user's line or a dependency."""

from __future__ import annotations

from typing import Union

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName

from accelpin.models.files import Source
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.rules import DenyRule, OverrideRule, SourceBinding
from accelpin.models.target import Environment, StackPackage
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.policy.evidence import Evidence
from accelpin.policy.indexes import build_served
from accelpin.policy.rows import SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.versions import pinned_label


@frozen
class Drop:
    reason: str


@frozen
class Redirect:
    provider: NormalizedName


@frozen
class Rejection:
    code: Code
    reason: str
    hint: str


Decision = Union[Drop, Redirect, Rejection, None]


def judge(
    selected: SelectedStack,
    environment: Environment,
    name: NormalizedName,
    specifier: SpecifierSet,
    extras: frozenset[str],
    parent: NormalizedName | None,
) -> Decision:
    """Return what becomes of a requirement; None keeps it as it is."""
    policy = selected.policy
    provider = provider_of(selected, environment, name)
    if provider:
        return Drop(f"{parent} itself provides it") if provider == parent else Redirect(provider)
    # An image's own build of a denied name is part of the stack.
    denial = None if environment.kept(name) else policy.denial(name, extras)
    if denial:
        optional = policy.optional(parent, name) if parent else None
        return Drop(f"{optional.reason}; {optional}") if optional else denied(name, denial, parent)
    label = pinned_label(specifier)
    build = policy.foreign_label(name, label)
    # A dependency's pin on the stack is a plain conflict, which another release may not have.
    if build and not (parent and policy.binding(name)):
        plain = str(specifier).partition("+")[0]
        hint = _allow(name) if parent else f"write {name}{plain}, without the label"
        if policy.binding(name):
            hint = f"write plain {name}, or pin a release that the source has, without a label"
        return Rejection(
            Code.FOREIGN_BUILD, f"+{label} is the label of a {build.title} build", hint
        )
    blocker = environment.blocker(name)
    return blocked(blocker) if blocker else None


def provider_of(
    selected: SelectedStack, environment: Environment, name: NormalizedName
) -> NormalizedName | None:
    """Return the distribution that stands in for `name`: the installed one, else the vendor's."""
    policy = selected.policy
    providers = policy.providers(name)
    for provider in providers:
        if environment.usable(provider):
            return provider
    if not providers or environment.kept(name):
        return None
    pinned = [provider for provider in providers if policy.binding(provider)]
    listed = [provider for provider in pinned if provider in selected.row.members]
    return next(iter(listed or ([] if policy.binding(name) else pinned)), None)


def denied(name: str, rule: DenyRule, parent: str | None = None) -> Rejection:
    """Word a denial, with what to do about it."""
    if parent:
        edge = f"{name}=>{rule.instead}" if rule.instead else f"-{name}"
        first = f"do without {parent}, or pass --override '{parent}:{edge}' if it runs so"
    else:
        plain = "plain " if rule.instead == name else ""
        first = f"use {plain}{rule.instead} instead" if rule.instead else "remove this requirement"
    ways = [first, rule.advice, _allow(name)]
    what = f"{name}[{rule.extras}]" if rule.extras else name
    reason = f"{what} is denied by {rule}" + (f": {rule.reason}" if rule.reason else "")
    code = Code.DENIED_DEPENDENCY if parent else Code.DENIED_PACKAGE
    return Rejection(code, reason, "; ".join(filter(None, ways)))


def overriding(what: str, new: Requirement | None, rule: OverrideRule, package: str) -> Finding:
    """Word an override. `what` is the edge or the limit as it was."""
    outcome = f"replaced by {new}" if new else "dropped"
    message = f"{what}, which is {outcome} by {rule}" + (f": {rule.reason}" if rule.reason else "")
    return warning(Code.OVERRIDDEN, message, package=package)


def blocked(member: StackPackage) -> Rejection:
    """Word a foreign build that may not be replaced."""
    reason = f"it would replace the installed {member.installed}; {member.reason}"
    hint = "check --accel; if that build really is to go, pass --upgrade-stack"
    return Rejection(Code.STACK_PROTECTED, reason, hint)


def overwriting(name: str, provider: str) -> Rejection:
    """Word one particular file of a name that another distribution provides."""
    reason = f"{provider} provides {name} here, and its files would be overwritten"
    return Rejection(Code.WRONG_SOURCE, reason, f"ask for plain {name}")


def foreign_address(policy: Policy, name: str, url: SafeUrl) -> Rejection | None:
    """Refuse a wheel that lies where another platform's builds do, before any of it is fetched."""
    build = build_served(policy, url) if url.filename.endswith(".whl") else None
    if build is None or policy.is_native(build) or policy.is_allowed_by_user(name):
        return None
    if policy.binding(name) or not (build.portable or url.filename.endswith("-none-any.whl")):
        reason = f"{url} is the address of a {build.title} build"
        return Rejection(Code.FOREIGN_BUILD, reason, f"ask for plain {name}")
    return None  # such an index also mirrors ordinary pure packages


def wrong_source(name: str, source: Source, binding: SourceBinding, url: SafeUrl) -> Rejection:
    """Word a URL that would bypass a pinned package's source."""
    way = f"--source {name}=URL" if url.filename.endswith(".whl") else "a local copy"
    return Rejection(
        Code.WRONG_SOURCE,
        f"{name} comes only from the source {source}, by {binding}",
        f"ask for plain {name}; if you trust that place, name it with {way}",
    )


def foreign(policy: Policy, name: str, filename: str, evidence: Evidence) -> Rejection:
    """Word the verdict on a file."""
    reason = f"{filename} is a {evidence.build.title} build: {evidence.reason}"
    if policy.binding(name):
        return Rejection(
            Code.FOREIGN_BUILD, reason, f"ask for plain {name}, to get this platform's"
        )
    return Rejection(
        Code.FOREIGN_BUILD, reason, f"do without it, or use another build; {_allow(name)}"
    )


def _allow(name: str) -> str:
    return f"--allow {name} installs it all the same"
