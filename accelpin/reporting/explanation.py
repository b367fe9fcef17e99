"""The output of `explain`: why one package is, or is not, installed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.files import IndexFile
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.plan import Explanation
from accelpin.models.rules import NameRule
from accelpin.models.target import Environment
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy
from accelpin.reporting.text import count

_MAX_CHAINS = 5
_MAX_FILES_PER_REASON = 4  # more are counted, not listed
_OLDER = "is older than the chosen one"


def section(title: str, lines: Iterable[str]) -> list[str]:
    """Return indented lines below a title, or nothing if there are no lines."""
    body = [f"  {line}" for line in lines]
    return ["", title, *body] if body else []


def explanation_lines(account: Explanation, everything: bool) -> Iterator[str]:
    """Yield the outcome, then its reasons. Without `everything`, long lists are shortened."""
    yield _outcome(account)
    yield from section("Why", _chain_lines(account.chains, everything))
    if account.source:
        yield from section(f"Files at {account.source}", _file_lines(account, everything))


def _outcome(explanation: Explanation) -> str:
    name = explanation.name
    chosen = explanation.chosen
    if isinstance(chosen, IndexFile):
        return f"{name} {chosen.version} is taken from {chosen.source}: {chosen.url.display}"
    if chosen:
        return f"{chosen} is installed, and stays"
    if explanation.chains:
        return f"{name} is not installed by this request"
    return f"{name} is not installed by this request: no requirement depends on it"


def _chain_lines(chains: Sequence[Sequence[str]], everything: bool) -> Iterator[str]:
    unique = list(dict.fromkeys(chains))
    shown = unique if everything else unique[:_MAX_CHAINS]
    for chain in shown:
        yield from _nested(chain)
    if len(shown) < len(unique):
        yield f"and {len(unique) - len(shown)} more; -v lists them"


def _nested(steps: Iterable[str]) -> Iterator[str]:
    for depth, step in enumerate(steps):
        yield "  " * depth + step


def _file_lines(explanation: Explanation, everything: bool) -> Iterator[str]:
    if everything:
        for file, reason in explanation.files:
            yield f"{file.filename} {reason or _OLDER}"
    else:
        yield from _files_by_reason(explanation.files)
    if explanation.unfit:
        yield f"{count(explanation.unfit, 'other version')} with files only for other machines"
    elif not explanation.files:
        yield "none"


def _files_by_reason(files: Iterable[tuple[IndexFile, str | None]]) -> Iterator[str]:
    groups: dict[str, list[IndexFile]] = {}
    for file, reason in files:
        groups.setdefault(reason or _OLDER, []).append(file)
    is_shortened = False
    for reason, group in groups.items():
        if len(group) > _MAX_FILES_PER_REASON:
            is_shortened = True
            yield f"{len(group)} files, {group[-1].version} to {group[0].version}: each {reason}"
        else:
            yield from (f"{file.filename} {reason}" for file in group)
    if is_shortened:
        yield "(-v lists every file)"


def lock_lines(lock: Lock, name: NormalizedName) -> Iterator[str]:
    """Yield the outcome and the reasons that a lock records. It has no rejected files."""
    entries = {str(entry.name): entry for entry in lock.packages}
    entry = entries.get(name)
    if entry is None:
        yield f"{name} is not in {lock.file}"
    else:
        url = f": {entry.url.display}" if entry.url else ""
        yield f"{entry} is locked at {entry.origin}{url}"
        chain = _locked_chain(entry, entries)
        steps = [f"{parent} requires {child.name}" for parent, child in zip(chain, chain[1:])]
        if chain[0].requested:
            steps.insert(0, f"the request asks for {chain[0].name}")
        yield from section("Why", _nested(steps))
    rewrites = lock.metadata.rewrites if lock.metadata else ()
    messages = [rewrite.message for rewrite in rewrites if rewrite.package == name]
    yield from section("Rewrites", messages)


def _locked_chain(
    entry: LockedPackage, entries: Mapping[str, LockedPackage]
) -> list[LockedPackage]:
    """Return the packages from a requested one down to `entry`, as far as the lock has them."""
    chain = [entry]
    while not chain[0].requested:
        parents = [entries[name] for name in chain[0].needed_by if name in entries]
        parents = [parent for parent in parents if parent not in chain]
        if not parents:
            break
        chain.insert(0, parents[0])
    return chain


def rule_lines(policy: Policy, name: NormalizedName, sdk: str | None) -> Iterator[str]:
    """Yield one line for each rule that applies to a package."""
    if denial := policy.denial(name):
        yield _rule_line("denied by", denial)
    elif binding := policy.binding(name):
        yield _rule_line(f"comes only from the source {binding.source}, by", binding)
    else:
        yield "no rule denies it or assigns it a source, so it comes from the public index"

    rules = policy.rules
    other_rules: dict[str, Iterable[NameRule]] = {
        "allowed by": rules.allowed,
        "optional for some packages, by": rules.optional,
        "kept once installed, by": rules.protected,
        "needed by the system, by": rules.system,
        "overridden for some packages, by": rules.overrides,
        "advice in": rules.advice,
    }
    for prefix, candidates in other_rules.items():
        for rule in policy.matching(candidates, name):
            yield _rule_line(prefix, rule)
    for provides in rules.provides:
        if canonicalize_name(provides.id) == name:
            yield f"another distribution may provide it, by {provides}"
    yield from _limit_lines(policy, name, sdk)


def _rule_line(prefix: str, rule: NameRule) -> str:
    return f"{prefix} {rule}: {rule.reason}" if rule.reason else f"{prefix} {rule}"


def _limit_lines(policy: Policy, name: NormalizedName, sdk: str | None) -> Iterator[str]:
    listed = Rows(policy, sdk).listed()
    if not listed:
        return
    row = listed[0].row
    for limit in policy.limits(row):
        if canonicalize_name(limit.name) == name:
            yield f"limited to {format_requirement(limit)} with the vendor packages, by {row}"


def installed_lines(
    policy: Policy, environment: Environment, name: NormalizedName
) -> Iterator[str]:
    """Yield where an installed package came from, and which installed packages depend on it."""
    package = environment.installed.get(name)
    if package is None:
        return
    if record := package.record:
        yield f"{package}; accelpin installed it from {record.source}: {record.url}"
    else:
        yield f"{package}; installed by {package.installer or 'an unknown tool'}"
    if member := environment.stack.get(name):
        yield f"a vendor package, {member.provenance.value}: {member.reason}"
    for other in environment.installed.values():
        dependencies, _ = requirements_of(other.metadata, policy.markers)
        for dependency in dependencies:
            if canonicalize_name(dependency.name) == name:
                yield f"{other} requires {format_requirement(dependency)}"
