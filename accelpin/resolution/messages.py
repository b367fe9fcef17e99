"""Phrases that several of the resolver's messages share."""

from __future__ import annotations

from collections.abc import Iterable

from packaging.version import Version

from accelpin.models.files import IndexFile
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.rules import Row
from accelpin.policy.rules import Policy

_MAX_VERSIONS = 4


def describe_platform(policy: Policy, sdk: str | None) -> str:
    """Return a phrase such as "musa SDK 5.2.0"."""
    return f"{policy.platform} SDK {sdk}" if sdk else policy.platform


def describe_row(policy: Policy, row: Row) -> str:
    """Return a phrase such as "torch 2.9.1 on musa (row ID)". The id leads a user to the rule."""
    if policy.anchor and policy.anchor in row.members:
        versions = " or ".join(row.members[policy.anchor])
        return f"{policy.anchor} {versions} on {policy.platform} (row {row.id})"
    return f"the vendor's packages on {policy.platform} (row {row.id})"


def describe_versions(versions: Iterable[Version]) -> str:
    """List a few versions, or give the range of many."""
    ordered = sorted(set(versions))
    if len(ordered) <= _MAX_VERSIONS:
        return ", ".join(map(str, ordered))
    return f"{ordered[0]} to {ordered[-1]} ({len(ordered)} versions)"


def describe_yanked(file: IndexFile) -> str:
    """Return "was yanked", with the index's reason if it gives one."""
    return f"was yanked: {file.yanked}" if file.yanked else "was yanked"


def move_stack_hint(policy: Policy, sdk: str) -> str:
    """Give the command that moves every installed vendor package to an SDK."""
    command = f"accelpin install --accel {policy.platform} --sdk {sdk} --upgrade-stack"
    return f"to replace the vendor's packages with those for SDK {sdk}, run: {command}"


def live_rules_hint(policy: Policy, sdk: str) -> str:
    """Say how to add rules for an SDK that the built-in ones do not list."""
    command = f"accelpin rules --live --accel {policy.platform} --sdk {sdk}"
    return f"if these packages work, add the output of `{command}` to accelpin.toml"


def join_hints(*hints: str | None) -> str:
    """Join the hints that are not empty."""
    return "; ".join(filter(None, hints))


def ignored_python_bound(project: str, requires_python: str, python: Version) -> Finding:
    """Return the warning for a project that --adapt installs on a newer Python than it allows."""
    message = f"{project} requires Python {requires_python}, but is installed for {python}"
    return warning(Code.ADAPTED, message, hint="`accelpin verify` checks its imports")
