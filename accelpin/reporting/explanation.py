"""One package's story, for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.files import IndexFile
from accelpin.models.lock import Lock
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.plan import Explanation
from accelpin.models.target import Environment
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy
from accelpin.reporting.text import count

_CHAINS = 5
_ALIKE = 4  # files that lost for one reason; more are counted, not listed


def section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"  {line}" for line in lines]
    return ["", title, *body] if body else []


def account_lines(account: Explanation, everything: bool) -> Iterator[str]:
    """The first line is the outcome. Without `everything`, what is plain is only counted."""
    chosen, name = account.chosen, account.name
    if isinstance(chosen, IndexFile):
        yield f"{name} {chosen.version} is taken from {chosen.source}: {chosen.url.display}"
    elif chosen:
        yield f"{chosen} is installed, and stays"
    else:
        yield f"{name} is not installed by this request" + (
            "" if account.chains else ": nothing in it needs it"
        )
    chains = list(dict.fromkeys(account.chains))
    shown = chains if everything else chains[:_CHAINS]
    lines = [f"{'  ' * depth}{line}" for chain in shown for depth, line in enumerate(chain)]
    more = [f"and {len(chains) - len(shown)} more; -v lists them"] if chains != shown else []
    yield from section("Why", [*lines, *more])
    if account.source:
        yield from section(f"Files at {account.source}", _files(account, everything))


def _files(account: Explanation, everything: bool) -> Iterator[str]:
    groups: dict[object, list[tuple[IndexFile, str]]] = {}
    for file, verdict in account.files:
        key = file if everything else verdict
        groups.setdefault(key, []).append((file, verdict or "is older than the chosen one"))
    for group in groups.values():
        (newest, verdict), oldest = group[0], group[-1][0]
        if len(group) > _ALIKE:
            yield f"{len(group)} files, {oldest.version} to {newest.version}: each {verdict}"
        else:
            yield from (f"{file.filename} {verdict}" for file, _ in group)
    if any(len(group) > _ALIKE for group in groups.values()):
        yield "(-v lists every file)"
    if account.unfit:
        yield f"{count(account.unfit, 'other release')} with files only for other machines"
    if not account.files and not account.unfit:
        yield "none"


def lock_lines(lock: Lock, name: NormalizedName) -> Iterator[str]:
    """Tell what a lock records: the files that lost are not in it."""
    entries = {str(entry.name): entry for entry in lock.packages}
    entry = entries.get(name)
    if entry is None:
        yield f"{name} is not in {lock.file}"
    else:
        yield f"{entry} is locked at {entry.origin}" + (
            f": {entry.url.display}" if entry.url else ""
        )
        chain = [entry]
        while not chain[0].requested and (
            parent := next(
                (p for n in chain[0].needed_by if (p := entries.get(n)) and p not in chain), None
            )
        ):
            chain.insert(0, parent)
        steps = [f"{a} needs {b.name}" for a, b in zip(chain, chain[1:])]
        steps = [f"the request asks for {chain[0].name}", *steps] if chain[0].requested else steps
        yield from section("Why", (f"{'  ' * depth}{step}" for depth, step in enumerate(steps)))
    rewrites = lock.metadata.rewrites if lock.metadata else ()
    yield from section("Rewrites", (r.message for r in rewrites if r.package == name))


def rule_lines(policy: Policy, name: NormalizedName, sdk: str | None) -> Iterator[str]:
    binding, denial = policy.binding(name), policy.denial(name)
    if denial:
        yield f"denied by {denial}: {denial.reason}".removesuffix(": ")
    elif binding:
        pinned = f"comes only from the source {binding.source}, by {binding}"
        yield f"{pinned}: {binding.reason}".removesuffix(": ")
    else:
        yield "no rule pins or denies it, so it comes from the public index"
    yield from (
        f"{verb} {rule}: {rule.reason}".removesuffix(": ") for verb, rule in policy.about(name)
    )
    for rule in policy.rules.provides:
        if canonicalize_name(rule.id) == name:
            yield f"another distribution may provide it, by {rule}"
    for row in (selected.row for selected in Rows(policy, sdk).listed()[:1]):
        for limit in (
            limit for limit in policy.limits(row) if canonicalize_name(limit.name) == name
        ):
            yield f"limited to {format_requirement(limit)} beside the stack, by {row}"


def installed_lines(
    policy: Policy, environment: Environment, name: NormalizedName
) -> Iterator[str]:
    package = environment.installed.get(name)
    if package is None:
        return
    record = package.record
    origin = f"accelpin took it from {record.source}: {record.url}" if record else ""
    yield f"{package}; {origin or 'installed by ' + (package.installer or 'an unknown tool')}"
    if member := environment.stack.get(name):
        yield f"part of the stack, {member.provenance.value}: {member.reason}"
    for other in environment.installed.values():
        for dependency in requirements_of(other.metadata, policy.markers)[0]:
            if canonicalize_name(dependency.name) == name:
                yield f"{other} needs {format_requirement(dependency)}"
