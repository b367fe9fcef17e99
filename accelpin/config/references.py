"""Check the names that rules refer to. A misspelt one would leave a rule without effect."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from accelpin.config.schema import RuleTable
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC
from accelpin.models.findings import Code, Finding, Origin, error, suggest
from accelpin.models.rules import Rule, Rules


def check_tables(
    tables: Sequence[RuleTable], platforms: Sequence[str], bases: Mapping[str, str]
) -> None:
    """Check each table's platform, and what it extends or disables. Raises UsageError."""
    extensible = set(platforms) - set(bases)
    for table in tables:
        base = table.fields.get("extends") if table.kind == "stack" else None
        if base and base not in extensible:
            raise table.error(f"{base!r} cannot be extended", suggest(base, extensible))
        if table.platform and table.platform not in platforms:
            hint = f"{suggest(table.platform, platforms)} (a new platform needs a [stack] table)"
            raise table.error(f"there is no platform named {table.platform!r}", hint)
        if not table.is_enabled:
            known = {other.id for other in tables if other.kind == table.kind and other.is_enabled}
            if table.id not in known:
                message = f"there is no rule {table.id} to disable"
                raise table.error(message, suggest(table.id, known))


def check_rules(rules: Rules) -> None:
    """Check the sources and builds that one platform's merged rules name. Raises UsageError."""
    errors = list(_undefined_names(rules))
    if errors:
        raise UsageError(*errors)


def _undefined_names(rules: Rules) -> Iterator[Finding]:
    sources = [PUBLIC, *(source.id for source in rules.sources)]
    for binding in rules.pinned:
        if binding.source not in sources:
            yield _undefined(binding, "source", binding.source, known=sources)
    builds = [build.id for build in rules.builds]
    for rule in (*rules.pinned, *rules.denied, *rules.allowed, *rules.optional, *rules.protected):
        if rule.build and rule.build not in builds:
            yield _undefined(rule, "build", rule.build, known=builds)
    for name in rules.stack.native:
        if name not in builds:
            yield _undefined(rules.stack, "build", name, known=builds)


def _undefined(rule: Rule, kind: str, name: str, known: Collection[str]) -> Finding:
    message = f"rule {rule.id} names the {kind} {name!r}, which is not defined"
    return error(Code.INVALID_RULE, message, origin=Origin(rule.file), hint=suggest(name, known))
