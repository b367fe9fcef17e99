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

LOCKED_PACKAGES = "locked-packages"  # in a lock's settings, the packages that are their own source
_MISSPELLING = 0.83  # similarity: tirton is a misspelt triton, but torchao is not torchaudio


def move_source(rules: Rules, name: str, location: str, document: Document) -> Rules:
    """Move the source called `name`, or else the package. A file may name another platform's."""
    if _source_named(rules, name):
        return _with_source(rules, SourceRule(name, document.layer, document.file, url=location))
    binding = _binding_of(rules, name)
    package = canonicalize_name(name)
    if binding is None:
        if not _may_bind(name, document):
            return rules
        binding = SourceBinding("source", document.layer, document.file, is_from_option=True)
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


def is_other_source(rules: Rules, tables: Iterable[RuleTable], name: str) -> bool:
    """Whether a name is only the name of another platform's source."""
    if _source_named(rules, name) or _binding_of(rules, name):
        return False
    return any(table.kind == "sources" and table.id == name for table in tables)


def no_effect(rules: Rules, name: str) -> Finding:
    """Warn that --source names another platform's source."""
    message = f"--source {name} has no effect: {rules.platform} has no source of that name"
    names = ", ".join(source.id for source in rules.sources)
    return warning(Code.USAGE, message, hint=f"check --accel; this platform's sources are {names}")


def check_name(
    rules: Rules, tables: Iterable[RuleTable], name: str, document: Document, origin: Origin
) -> None:
    """Reject a misspelt name. Another platform's is valid, since one file may serve several."""
    if _source_named(rules, name) or _binding_of(rules, name) or is_known(tables, name):
        return
    known = {source.id for source in rules.sources}
    for binding in rules.pinned:
        known.update(binding.names.items)
    import difflib  # few runs need it

    is_misspelt = difflib.get_close_matches(name.lower(), known, n=1, cutoff=_MISSPELLING)
    if _may_bind(name, document) and not is_misspelt:
        return
    message = f"{name} is neither a source nor a package that the rules assign to a source"
    raise UsageError(error(Code.USAGE, message, origin=origin, hint=suggest(name, known)))


def moved_warning(what: str, location: str, file: str) -> Finding:
    """Warn that a project's file, which the user may not have read, has moved a source."""
    shown = location if location == PUBLIC else SafeUrl.from_location(location).display
    return warning(Code.SOURCE_MOVED, f"this file sets {what} to {shown}", origin=Origin(file))


def _may_bind(name: str, document: Document) -> bool:
    """The option binds any package, and so does a lock that was made with the option."""
    is_locked_package = name in document.settings.get(LOCKED_PACKAGES, ())
    return document.layer is Layer.COMMAND_LINE or is_locked_package


def _source_named(rules: Rules, name: str) -> SourceRule | None:
    return next((source for source in rules.sources if source.id == name), None)


def _binding_of(rules: Rules, name: str) -> SourceBinding | None:
    package = canonicalize_name(name)
    return next((binding for binding in reversed(rules.pinned) if package in binding.names), None)


def _with_source(rules: Rules, source: SourceRule) -> Rules:
    others = (other for other in rules.sources if other.id != source.id)
    return replace(rules, sources=(*others, source))
