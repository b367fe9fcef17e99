"""conda's environment.yml, with the pip section in it."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from accelpin.inputs import edits
from accelpin.inputs.edits import EditedText, FileEntry, PhysicalLine
from accelpin.inputs.formats.base import InputFormat
from accelpin.inputs.notations import parse_conda
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.requirements import Change, CondaLine
from accelpin.models.text import BYTE_ORDER_MARK, normalize_newlines

_LIST_ITEM = re.compile(r"""(?P<prefix>-\s+(?P<quote>["']?))(?P<value>.*)(?P=quote)""")
_NOT_A_PLAIN_SCALAR = re.compile(r"^[\[{&*!|>]|^-\s|:(?:\s|$)")


class CondaFormat(InputFormat):
    name = "conda"

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> None:
        text = read_text(path)
        reader.texts[path] = text.split("\n")
        sections = _mapping(_compose(text, path))
        if "dependencies" not in sections:
            message = "the file has no dependencies key"
            hint = "specify a conda environment file"
            raise UsageError(error(Code.UNREADABLE_FILE, message, origin=Origin(path), hint=hint))
        for node in _items(sections.get("channels")):
            if node.id == "scalar":
                reader.add(CondaLine("", node.value, _origin(path, node), channel=node.value))
        for node in _items(sections["dependencies"]):
            _add_dependency(reader, node, path)

    def entries(self, text: str) -> list[FileEntry] | None:
        try:
            root = _compose(normalize_newlines(text.removeprefix(BYTE_ORDER_MARK)), "")
            return list(_entries(root, (), set()))
        except (UsageError, RecursionError):
            return None

    def edit(self, text: str, changes: Sequence[Change]) -> EditedText:
        lines = io.StringIO(text, newline="").readlines()  # YAML has fewer line ends than pip
        return edits.edit_by_line(lines, changes, _edit_item)


FORMAT = CondaFormat()


def _add_dependency(reader: RequestReader, node: Any, file: str) -> None:
    if node.id == "mapping":
        for entry in _items(_mapping(node).get("pip")):
            if entry.id == "scalar":
                reader.add_line(entry.value, _origin(file, entry))
            else:
                _report_invalid(reader, _origin(file, entry))
        return
    origin = _origin(file, node)
    line = parse_conda(node.value, origin) if node.id == "scalar" else None
    if line:
        reader.add(line)
    else:
        _report_invalid(reader, origin)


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


def _origin(file: str, node: Any) -> Origin:
    return Origin(file, node.start_mark.line + 1)


def _report_invalid(reader: RequestReader, origin: Origin) -> None:
    hint = "write one `- NAME=VERSION` per line, with plain spaces; quote a line that has a colon"
    reader.add(error(Code.INVALID_REQUIREMENT, "cannot read this entry", origin=origin, hint=hint))


def _entries(node: Any, keys: tuple[str, ...], seen: set[int]) -> Iterator[FileEntry]:
    if node is None or id(node) in seen:  # an alias, which may even contain itself
        return
    seen.add(id(node))
    if node.id == "mapping":
        for key, value in node.value:
            name = key.value if key.id == "scalar" else ""
            yield from _entries(value, (*keys, name), seen)
    elif node.id == "sequence":
        for item in node.value:
            yield from _entries(item, keys, seen)
    else:
        for text in edits.values_on_line(node.value):
            yield FileEntry(keys, text, node.start_mark.line + 1)


def _edit_item(lines: list[str], index: int, changes: Sequence[Change]) -> None:
    """Edit a list item, but only one that is alone on its line."""
    line = PhysicalLine.parse(lines[index])
    item = _LIST_ITEM.fullmatch(line.code)
    if item is None or (not item["quote"] and _NOT_A_PLAIN_SCALAR.search(item["value"])):
        return
    edited = [item["value"]]
    edits.edit_requirement_line(edited, 0, changes)
    if edited[0].startswith("#"):
        lines[index] = line.commented_out(changes[-1].why)
    else:
        lines[index] = line.with_code(item["prefix"] + edited[0] + item["quote"])
