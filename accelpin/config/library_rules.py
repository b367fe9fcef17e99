"""The rules about public libraries, which are read only by a run that needs them."""

from __future__ import annotations

from collections.abc import Sequence

from accelpin.config import rule_files
from accelpin.config.schema import Document, read_document
from accelpin.models.rules import Layer, LibraryRules, Rules

_KINDS = ("bounds", "alternatives", "build-failures")


def with_amended_library_rules(documents: Sequence[Document]) -> list[Document]:
    """Add the built-in library rules if a user's file has such a rule, which may amend one."""
    if any(_is_library_file(document.layer, document.file) for document in documents):
        return list(documents)
    from_user = [document for document in documents if document.layer is not Layer.BUILT_IN]
    if any(table.kind in _KINDS for document in from_user for table in document.entries):
        return [*_built_in(), *documents]
    return list(documents)


def load_library_rules(rules: Rules) -> LibraryRules:
    """Return the built-in library rules together with those among a platform's `rules`."""
    merged = (*rules.bounds, *rules.alternatives, *rules.build_failures)
    tables = []
    if not any(_is_library_file(rule.layer, rule.file) for rule in merged):
        tables = [table for document in _built_in() for table in document.entries]
    built_in = {kind: [t.to_rule() for t in tables if t.kind == kind] for kind in _KINDS}
    return LibraryRules(
        bounds=(*built_in["bounds"], *rules.bounds),
        alternatives=(*built_in["alternatives"], *rules.alternatives),
        build_failures=(*built_in["build-failures"], *rules.build_failures),
    )


def _is_library_file(layer: Layer, file: str) -> bool:
    return layer is Layer.BUILT_IN and file in rule_files.LIBRARY_FILES


def _built_in() -> list[Document]:
    files = rule_files.built_in(libraries=True)
    return [read_document(file.text, file.name, Layer.BUILT_IN) for file in files]
