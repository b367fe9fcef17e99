"""Apply the `source` setting (--source NAME=WHERE), which moves a source or a single package."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from packaging.utils import canonicalize_name

from accelpin.config.schema import Document, RuleTable
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC
from accelpin.models.findings import Code, Finding, Origin, error, suggest, warning
from accelpin.models.rules import Layer, Patterns, Rules, SourceBinding, SourceRule
from accelpin.models.urls import SafeUrl


def move_source(rules: Rules, name: str, location: str, document: Document) -> Rules:
    """Move the source called `name`, or else the package. Any other name changes nothing."""
    if _source_named(rules, name):
        return _with_source(rules, SourceRule(name, document.layer, document.file, url=location))
    binding = _binding_of(rules, name)
    if binding is None:
        return rules
    package = canonicalize_name(name)
    # The new binding keeps the rank of the old one, so that it cannot lift a denial.
    narrowed = replace(binding, names=Patterns((package,)), source=package)
    bindings = sorted((*rules.pinned, narrowed), key=lambda rule: rule.rank)
    source = SourceRule(package, document.layer, document.file, url=location)
    return _with_source(replace(rules, pinned=tuple(bindings)), source)


def is_locked(rules: Rules, name: str) -> bool:
    """Whether the host has locked the source called `name`, or the package's binding or source."""
    binding = _binding_of(rules, name)
    source = _source_named(rules, name)
    if source is None and binding:
        source = _source_named(rules, binding.source)
    return any(rule and rule.layer is Layer.LOCKED_HOST for rule in (source, binding))


def is_known(tables: Iterable[RuleTable], name: str) -> bool:
    """Whether any platform has a source of this name, or binds a package of this name."""
    package = canonicalize_name(name)
    for table in tables:
        if table.kind == "sources" and table.id == name:
            return True
        if table.kind == "pinned" and package in table.fields.get("names", ()):
            return True
    return False


def check_name(rules: Rules, tables: Iterable[RuleTable], name: str, origin: Origin) -> None:
    """Reject a misspelt name. Another platform's is valid, since one file may serve several."""
    if _source_named(rules, name) or _binding_of(rules, name) or is_known(tables, name):
        return
    known = {source.id for source in rules.sources}
    for binding in rules.pinned:
        known.update(binding.names.items)
    message = f"{name} is neither a source nor a package that the rules assign to a source"
    raise UsageError(error(Code.USAGE, message, origin=origin, hint=suggest(name, known)))


def moved_warning(what: str, location: str, file: str) -> Finding:
    """Warn that a project's file, which the user may not have read, has moved a source."""
    shown = location if location == PUBLIC else SafeUrl.from_location(location).display
    return warning(Code.SOURCE_MOVED, f"this file sets {what} to {shown}", origin=Origin(file))


def _source_named(rules: Rules, name: str) -> SourceRule | None:
    return next((source for source in rules.sources if source.id == name), None)


def _binding_of(rules: Rules, name: str) -> SourceBinding | None:
    package = canonicalize_name(name)
    return next((binding for binding in reversed(rules.pinned) if package in binding.names), None)


def _with_source(rules: Rules, source: SourceRule) -> Rules:
    others = (other for other in rules.sources if other.id != source.id)
    return replace(rules, sources=(*others, source))
