"""`--fix` in a pyproject.toml: its lists of requirements, and uv's and Poetry's tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from accelpin.inputs import toml_edits
from accelpin.inputs.edits import EditedText, FileEntry, keep_marker
from accelpin.inputs.projects.keys import leading_name, requirement_strings, strings
from accelpin.inputs.projects.poetry import requirement_of
from accelpin.inputs.projects.tables import Table
from accelpin.inputs.toml_edits import Editor, UnsafeEditError
from accelpin.models.errors import UsageError
from accelpin.models.requirements import Change
from accelpin.models.toml import KeyPath, Span, Toml
from accelpin.models.urls import SafeUrl

_POETRY = ("tool", "poetry")
_UV_TABLES: tuple[KeyPath, ...] = (
    ("tool", "uv"),
    ("tool", "uv", "pip"),
    (),
    ("pip",),
)  # or uv.toml
_UV_SOURCES = ("tool", "uv", "sources")
_UV_INDEX_KEYS = ("index", "index-url", "extra-index-url", "find-links")
_URL_KEYS = ("url", "git", "path", "file")
_CONDITIONS = ("optional", "markers", "python", "platform")
_URL_DETAILS = ("rev", "tag", "branch", "subdirectory", "develop")

_Located = tuple[KeyPath, Any]  # a value and its path


def entries(text: str) -> list[FileEntry] | None:
    """List the values outside the tables that `Editor` changes, which verifies its own edits."""
    try:
        found = toml_edits.entries_of(toml_edits.parse_verbatim(text))
    except (UsageError, RecursionError):
        return None
    edited: list[KeyPath] = [_POETRY, _UV_SOURCES]
    edited += ((*table, key) for table in _UV_TABLES for key in _UV_INDEX_KEYS)
    return [entry for entry in found if not any(entry.keys[: len(p)] == p for p in edited)]


def edit(text: str, changes: Sequence[Change]) -> EditedText:
    """Make each change that the file's tables can express. No line changes its number."""
    text, made = _edit_lists(text, changes)
    # Sources go before indexes, because an index stays as long as a source names it.
    for edit_table in (_edit_poetry_entry, _remove_source, _remove_index):
        for change in changes:
            if change in made:
                continue
            editor = Editor(text)
            with suppress(UnsafeEditError):
                edit_table(editor, change)
                if editor.text != text:
                    made.append(change)
                    text = editor.text
    return text, [change for change in changes if change in made]


def _edit_lists(text: str, changes: Sequence[Change]) -> EditedText:
    toml = toml_edits.parse_verbatim(text)
    change_at: dict[Span, Change] = {}
    for path, requirement in requirement_strings(toml):
        for change in changes:
            if change.old == requirement and change.origin.line == toml.origin(path).line:
                change_at.setdefault(toml.span(path), change)
    for span in sorted(change_at, reverse=True):  # from the end, so that no other span moves
        change = change_at[span]
        if change.new:
            text = toml_edits.replace_string(text, span, keep_marker(change.old, change.new))
        else:
            text = toml_edits.remove_item(text, span, change.why)
    return text, list(change_at.values())


def _items(toml: Toml, path: KeyPath) -> list[_Located]:
    """Return the items of a list, or else the one value at a path."""
    value = toml.get(path)
    if isinstance(value, list):
        return [((*path, position), item) for position, item in enumerate(value)]
    return [] if value is None else [(path, value)]


def _remove_item(editor: Editor, path: KeyPath, reason: str) -> bool:
    """Remove a value, or its list if that would be empty. Return whether the key is gone."""
    if isinstance(path[-1], int) and len(editor.toml.get(path[:-1])) == 1:
        path = path[:-1]
    editor.remove(path, reason)
    return isinstance(path[-1], str)


def _poetry_entries(toml: Toml) -> Iterator[tuple[KeyPath, _Located]]:
    """Yield each constraint in Poetry's tables, after the path of its dependency."""
    tables: list[KeyPath] = [(*_POETRY, "dependencies"), (*_POETRY, "dev-dependencies")]
    tables += ((*_POETRY, "group", name, "dependencies") for name in toml.keys((*_POETRY, "group")))
    for table in tables:
        for key in toml.keys(table):
            for item in _items(toml, (*table, key)):
                yield (*table, key), item


def _uv_sources(toml: Toml) -> Iterator[tuple[str, _Located]]:
    for key in toml.keys(_UV_SOURCES):
        for item in _items(toml, (*_UV_SOURCES, key)):
            yield key, item


def _edit_poetry_entry(editor: Editor, change: Change) -> None:
    if change.package is None:
        return
    found = [
        (dependency, item)
        for dependency, item in _poetry_entries(editor.toml)
        if editor.toml.origin(item[0]).line == change.origin.line
        and canonicalize_name(str(dependency[-1])) == leading_name(change.old)
    ]
    if len(found) > 1:  # several constraints on one line
        found = [entry for entry in found if _text_of(editor.toml, *entry) == change.old]
    if len(found) != 1:
        return
    dependency, (path, value) = found[0]
    if change.new is None:
        if _remove_item(editor, path, change.why):
            _edit_extras(editor, dependency, None, change.why)
        return
    new = Requirement(change.new)
    if existing := _other_entry(editor.toml, dependency, new):
        if _remove_item(editor, path, change.why):
            _edit_extras(editor, dependency, existing, change.why)
        return
    _rewrite_constraint(editor, (path, value), new, change.why)
    if canonicalize_name(new.name) != canonicalize_name(str(dependency[-1])):
        if len(_items(editor.toml, dependency)) > 1:
            raise UnsafeEditError(change.new)  # its other constraints are for the old name
        editor.rename(dependency, new.name)
        _edit_extras(editor, dependency, new.name, change.why)


def _other_entry(toml: Toml, dependency: KeyPath, new: Requirement) -> str | None:
    """Return the key that a table has for a replacement already, if that entry can stand for it."""
    for key in toml.keys(dependency[:-1]):
        if key != dependency[-1] and canonicalize_name(key) == canonicalize_name(new.name):
            old = toml.get(dependency)
            other = toml.get((*dependency[:-1], key))
            if new.extras or (_is_conditional(other) and not _same_conditions(old, other)):
                raise UnsafeEditError(str(new))  # some installs would get neither
            return key
    return None


def _is_conditional(entry: Any) -> bool:
    is_table = isinstance(entry, dict)
    return isinstance(entry, list) or (is_table and any(key in entry for key in _CONDITIONS))


def _same_conditions(first: Any, second: Any) -> bool:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return False
    return all(first.get(key) == second.get(key) for key in _CONDITIONS)


def _text_of(toml: Toml, dependency: KeyPath, item: _Located) -> str | None:
    path, value = item
    table = Table(toml, path, value if isinstance(value, dict) else {"version": value})
    with suppress(UsageError):
        return requirement_of(str(dependency[-1]), table, table.origin()).text
    return None


def _rewrite_constraint(editor: Editor, item: _Located, new: Requirement, reason: str) -> None:
    path, value = item
    version = str(new.specifier) or "*"
    if len(new.specifier) == 1 and version.startswith("==") and not version.startswith("==="):
        version = version.removeprefix("==")  # as Poetry itself writes one version
    if isinstance(value, str):
        if new.extras:
            raise UnsafeEditError(str(new))
        editor.set_string(path, version)
        return
    extras = value.get("extras", [])
    if not new.extras <= set(extras):
        raise UnsafeEditError(str(new))
    for position in reversed(range(len(extras))):
        if extras[position] not in new.extras:
            editor.remove((*path, "extras", position), reason)
    url_keys = [key for key in _URL_KEYS if key in value]
    if url_keys and "version" not in value:
        editor.rename((*path, url_keys.pop(0)), "version")
    elif "version" not in value:
        raise UnsafeEditError(str(new))
    for key in (*url_keys, *(key for key in _URL_DETAILS if key in value)):
        editor.remove((*path, key), reason)
    editor.set_string((*path, "version"), version)


def _edit_extras(editor: Editor, dependency: KeyPath, new: str | None, reason: str) -> None:
    """Poetry's extras list the names of optional dependencies."""
    if dependency[:-1] != (*_POETRY, "dependencies"):
        return
    for extra in editor.toml.keys((*_POETRY, "extras")):
        listed = editor.toml.get((*_POETRY, "extras", extra))
        has_new = isinstance(listed, list) and new in listed
        for path, name in reversed(_items(editor.toml, (*_POETRY, "extras", extra))):
            if canonicalize_name(str(name)) != canonicalize_name(str(dependency[-1])):
                continue
            if new and not has_new:
                editor.set_string(path, new)
            else:
                editor.remove(path, reason)


def _remove_source(editor: Editor, change: Change) -> None:
    """Of several URLs on one line, a change cannot say which it means. Then none is removed."""
    if change.package or not change.source_of:
        return
    toml = editor.toml
    line = change.origin.line
    in_uv = [
        path
        for key, (path, value) in _uv_sources(toml)
        if canonicalize_name(key) == change.source_of and toml.origin(path).line == line
        if isinstance(value, dict) and value.get("index") == change.index_name
    ]
    in_poetry = [
        (path, value)
        for dependency, (path, value) in _poetry_entries(toml)
        if canonicalize_name(str(dependency[-1])) == change.source_of and isinstance(value, dict)
        if str(value.get("source")).lower() == str(change.index_name).lower()
        if "source" in value and toml.origin((*path, "source")).line == line
    ]
    if in_uv and (change.index_name or len(in_uv) == 1):
        _remove_item(editor, in_uv[0], change.why)
    elif in_poetry:
        path, value = in_poetry[0]
        if len(value) == 1 and _is_in_standard_list(toml, change.source_of):
            _remove_item(editor, path, change.why)
        elif len(value) > 1:
            editor.remove((*path, "source"), change.why)
        else:
            editor.rename((*path, "source"), "version")
            editor.set_string((*path, "version"), "*")


def _is_in_standard_list(toml: Toml, name: str) -> bool:
    return any(leading_name(text) == name for _, text in requirement_strings(toml))


def _remove_index(editor: Editor, change: Change) -> None:
    if change.package or change.source_of:
        return
    toml = editor.toml
    paths: list[KeyPath] = [(*table, key) for table in _UV_TABLES for key in _UV_INDEX_KEYS]
    for index_path in (*paths, (*_POETRY, "source")):
        for path, value in _items(toml, index_path):
            is_table = isinstance(value, dict)
            url = value.get("url") if is_table else value
            if not isinstance(url, str) or SafeUrl.parse(url).address != change.old:
                continue
            if toml.origin((*path, "url") if is_table else path).line != change.origin.line:
                continue
            name = str(value.get("name")) if is_table else None
            if name:
                _remove_unused_sources(editor, name)
            if name and _is_named_by_a_source(editor.toml, name):
                raise UnsafeEditError(name)
            _remove_item(editor, path, change.why)
            return


def _remove_unused_sources(editor: Editor, index_name: str) -> None:
    """uv applies a source only to a package that the project or a member lists."""
    toml = editor.toml
    is_dynamic = any("dependencies" in key for key in strings(toml.get(("project", "dynamic"))))
    if is_dynamic or "project" not in toml.data or toml.get(("tool", "uv", "workspace")):
        return
    for key, (path, value) in reversed(list(_uv_sources(toml))):
        is_listed = _is_in_standard_list(toml, canonicalize_name(key))
        if isinstance(value, dict) and value.get("index") == index_name and not is_listed:
            _remove_item(editor, path, f"the project does not list {key}")


def _is_named_by_a_source(toml: Toml, name: str) -> bool:
    values = [value for _, (_, value) in (*_uv_sources(toml), *_poetry_entries(toml))]
    return any(
        str(value.get("index") or value.get("source")).lower() == name.lower()
        for value in values
        if isinstance(value, dict)
    )
