"""conda's environment.yml, with the pip section in it."""

from __future__ import annotations

from typing import Any

from accelpin.inputs.notations import parse_conda
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.requirements import CondaLine


def add_environment(reader: RequestReader, text: str, file: str) -> None:
    """Add the channels, the conda packages and the pip lines. Raises BadInput."""
    tables = _pairs(compose(text, file))
    if "dependencies" not in tables:
        message, hint = "it has no dependencies key", "name a conda environment file"
        raise UsageError(error(Code.UNREADABLE_FILE, message, origin=Origin(file), hint=hint))
    for node in _items(tables.get("channels")):
        if isinstance(node.value, str):
            reader.add(CondaLine("", node.value, _origin(file, node), channel=node.value))
    for node in _items(tables["dependencies"]):
        for entry in _items(_pairs(node).get("pip")):
            if isinstance(entry.value, str):
                reader.add_line(entry.value, _origin(file, entry))
            else:
                _fail(reader, _origin(file, entry))
        line = parse_conda(node.value, _origin(file, node)) if node.id == "scalar" else None
        if line:
            reader.add(line)
        elif node.id != "mapping":
            _fail(reader, _origin(file, node))


def compose(text: str, file: str) -> Any:
    """Nodes know their lines, and composing constructs no object."""
    import yaml  # slow to import, and seldom needed

    try:
        return yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as exc:
        mark = getattr(exc, "problem_mark", None)
        cause = getattr(exc, "problem", None) or getattr(exc, "reason", "it nests too deep")
        origin, hint = (
            Origin(file, mark.line + 1 if mark else None),
            "indent with plain spaces, and resolve any merge conflict",
        )
        finding = error(Code.UNREADABLE_FILE, f"not valid YAML: {cause}", origin=origin, hint=hint)
        raise UsageError(finding) from None


def _pairs(node: Any) -> dict[str, Any]:
    pairs = node.value if node and node.id == "mapping" else ()
    return {key.value.strip(): value for key, value in pairs if key.id == "scalar"}


def _items(node: Any) -> list[Any]:
    """What should be a list but is not counts as one item, which is then judged."""
    return (
        list(node.value)
        if node and node.id == "sequence"
        else [node]
        if node and node.value
        else []
    )


def _origin(file: str, node: Any) -> Origin:
    return Origin(file, node.start_mark.line + 1)


def _fail(reader: RequestReader, origin: Origin) -> None:
    hint = "write one `- NAME=VERSION` a line, with plain spaces; quote a line that holds a colon"
    reader.add(error(Code.INVALID_REQUIREMENT, "cannot read this entry", origin=origin, hint=hint))
