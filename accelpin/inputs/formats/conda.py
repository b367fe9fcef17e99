"""conda's environment.yml, with the pip section in it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import yaml
from packaging.markers import Marker

from accelpin.inputs import conda_edits, conda_selectors, edits
from accelpin.inputs.edits import EditedText, FileEntry
from accelpin.inputs.formats.base import InputFormat, Part
from accelpin.inputs.notations import diagnose_characters, parse_conda
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.requirements import Change, CondaLine
from accelpin.models.text import BYTE_ORDER_MARK, normalize_newlines

_SELECTOR_KEY = re.compile(r"sel\((.{1,200})\)")  # mamba's `- sel(linux): NAME`
_RELATIVE_FILE_URL = re.compile(r"^(-[rc]|--requirement|--constraint)\s+file:(?!/)")


class CondaFormat(InputFormat):
    name = "conda"

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> None:
        _FileReader(reader, path, comments_select=True).read()

    def parts(self, path: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
        reader = new_reader()
        # conda itself takes `# [win]` for a comment, so `check` must not pass over such a line.
        _FileReader(reader, path, comments_select=False).read()
        yield Part(reader)

    def entries(self, text: str) -> list[FileEntry] | None:
        try:
            entries = list(_entries(_compose_verbatim(text), (), set()))
        except (UsageError, RecursionError):
            return None
        return [entry for entry in entries if entry.text != "pip"]  # a new pip section adds it

    def edit(self, text: str, changes: Sequence[Change]) -> EditedText:
        dependencies = _items(_mapping(_compose_verbatim(text)).get("dependencies"))
        return conda_edits.edit(text, dependencies, changes)


FORMAT = CondaFormat()


class _FileReader:
    """Adds one file's channels, conda packages and pip section to a reader."""

    def __init__(self, reader: RequestReader, path: str, *, comments_select: bool) -> None:
        self._reader = reader
        self._path = path
        self._comments_select = comments_select
        self._text = read_text(path)
        self._lines = self._text.split("\n")

    def read(self) -> None:
        self._reader.texts[self._path] = self._lines
        sections = _mapping(_compose(self._text, self._path))
        if "dependencies" not in sections:
            message = "the file has no dependencies key"
            hint = "specify a conda environment file"
            origin = Origin(self._path)
            raise UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint))
        for node in _items(sections.get("channels")):
            if node.id == "scalar":
                self._reader.add(CondaLine("", node.value, self._origin(node), channel=node.value))
        for node in _items(sections["dependencies"]):
            if node.id == "mapping":
                self._add_mapping(node)
            else:
                self._add_package(node, self._selector_in_comment(node))

    def _add_mapping(self, node: Any) -> None:
        for key, value in node.value:
            name = key.value.strip() if key.id == "scalar" else ""
            selector = _SELECTOR_KEY.fullmatch(name)
            if name == "pip":
                with self._reader.under_marker(self._selector_in_comment(key)):
                    for entry in _items(value):
                        self._add_pip_entry(entry)
            elif selector and (marker := conda_selectors.parse_selector(selector[1])):
                for entry in _items(value):
                    self._add_package(entry, marker)
            else:
                self._report_invalid(key)

    def _add_package(self, node: Any, marker: Marker | None) -> None:
        line = parse_conda(node.value, self._origin(node)) if node.id == "scalar" else None
        if line:
            self._reader.add(replace(line, marker=marker))
        else:
            self._report_invalid(node)

    def _add_pip_entry(self, node: Any) -> None:
        if node.id != "scalar":
            self._report_invalid(node)
            return
        text = _RELATIVE_FILE_URL.sub(r"\1 ", node.value)
        with self._reader.under_marker(self._selector_in_comment(node)):
            # conda runs pip in the file's directory.
            self._reader.add_line(text, self._origin(node), os.path.dirname(self._path))

    def _selector_in_comment(self, node: Any) -> Marker | None:
        index = node.end_mark.line
        if not self._comments_select or index >= len(self._lines):
            return None
        comment = conda_selectors.COMMENT.search(self._lines[index])
        return conda_selectors.parse_selector(comment[1]) if comment else None

    def _origin(self, node: Any) -> Origin:
        return Origin(self._path, node.start_mark.line + 1)

    def _report_invalid(self, node: Any) -> None:
        text = node.value if node.id == "scalar" else ""
        message = f"cannot read the entry {text!r}" if text else "cannot read this entry"
        hint = "write one `- NAME=VERSION` per line; quote a line that has a colon"
        causes = []
        if diagnosis := diagnose_characters(text):
            causes.append(diagnosis.cause)
            hint = diagnosis.hint
        origin = self._origin(node)
        finding = error(Code.INVALID_REQUIREMENT, message, *causes, origin=origin, hint=hint)
        self._reader.add(finding)


def _compose_verbatim(text: str) -> Any:
    """Parse a text that still has its byte-order mark and its own line ends."""
    return _compose(normalize_newlines(text.removeprefix(BYTE_ORDER_MARK)), "")


def _compose(text: str, file: str) -> Any:
    """Parse into nodes: they have line numbers, and no Python object is constructed."""
    try:
        return yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as exc:
        mark = getattr(exc, "problem_mark", None)
        cause = getattr(exc, "problem", None) or getattr(exc, "reason", "nested too deeply")
        finding = error(
            Code.UNREADABLE_FILE,
            f"not valid YAML: {cause}",
            origin=Origin(file, mark.line + 1 if mark else None),
            hint="indent with plain spaces, and resolve any merge conflict",
        )
        raise UsageError(finding) from None


def _mapping(node: Any) -> dict[str, Any]:
    if node is None or node.id != "mapping":
        return {}
    return {key.value.strip(): value for key, value in node.value if key.id == "scalar"}


def _items(node: Any) -> list[Any]:
    """Return a list's items. Any other value counts as one item, so that it is checked too."""
    if node is None or not node.value:
        return []
    if node.id == "sequence":
        return list(node.value)
    return [node]


def _entries(node: Any, keys: tuple[str, ...], seen: set[int]) -> Iterator[FileEntry]:
    if node is None or id(node) in seen:  # an alias, which may even contain itself
        return
    seen.add(id(node))
    if node.id == "mapping":
        for key, value in node.value:
            name = key.value if key.id == "scalar" else ""
            # An edit may move an entry to the pip section, so that is not a key of its own.
            yield from _entries(value, keys if name == "pip" else (*keys, name), seen)
    elif node.id == "sequence":
        for item in node.value:
            yield from _entries(item, keys, seen)
    else:
        for text in edits.values_on_line(node.value):
            yield FileEntry(keys, text, node.start_mark.line + 1)
