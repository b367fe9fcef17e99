"""The rules and settings that the host's rule file has locked against a project's."""

from __future__ import annotations

from collections.abc import Sequence

from accelpin.config.schema import Document, RuleTable
from accelpin.models.findings import Code, Finding, Origin, warning
from accelpin.models.rules import Layer, Patterns

_NO_NAMES = Patterns()


class HostLocks:
    """Only the project layer is affected. The environment and the command line still win."""

    def __init__(self, documents: Sequence[Document], tables: Sequence[RuleTable]) -> None:
        self.settings = {
            key for document in documents if document.layer is Layer.HOST for key in document.locked
        }
        self._tables = [table for table in tables if table.layer is not Layer.PROJECT]
        self._sources = {
            table.id
            for table in self._tables
            if table.kind == "sources"
            and ("source" in self.settings or table.layer is Layer.LOCKED_HOST)
        }

    def blocks_setting(self, document: Document, key: str) -> bool:
        """Whether a document's value for a setting must be ignored."""
        return document.layer is Layer.PROJECT and key in self.settings

    def blocks_table(self, table: RuleTable) -> bool:
        """Whether a table would change a locked rule, a locked source, or a binding to one."""
        if table.layer is not Layer.PROJECT:
            return False
        if table.kind == "sources" and table.id in self._sources:
            return True
        for other in self._tables:
            if other.kind != table.kind:
                continue
            is_same_rule = other.id == table.id
            if is_same_rule and other.layer is Layer.LOCKED_HOST:
                return True
            if self._binds_to_locked_source(other) and (is_same_rule or _overlap(table, other)):
                return True
        return False

    def _binds_to_locked_source(self, table: RuleTable) -> bool:
        return table.kind == "pinned" and table.fields.get("source") in self._sources


def locked_warning(what: str, origin: Origin) -> Finding:
    """Warn that a part of a project's file has no effect."""
    message = f"{what} is ignored, because the host's rule file has locked it"
    return warning(Code.RULE_LOCKED, message, origin=origin)


def _overlap(one: RuleTable, other: RuleTable) -> bool:
    """Whether a name pattern of either table matches a name of the other."""
    names = one.fields.get("names", _NO_NAMES)
    other_names = other.fields.get("names", _NO_NAMES)
    if any(name in names for name in other_names.items):
        return True
    return any(name in other_names for name in names.items)
