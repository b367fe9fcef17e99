"""Writing changes into the user's own file, which keeps all else: comments, order and line ends."""

from __future__ import annotations

import re
from collections.abc import Sequence

from accelpin.models.requirements import Change

_PARTS = re.compile(r"(\ufeff?\s*)(.*?)(\s+#.*?|\s*?)(\r\n|[\n\r\f\v\x85\u2028\u2029]|)", re.DOTALL)
_NOT_A_SCALAR = re.compile(r"^[\[{&*!|>]|^-\s|:(?:\s|$)")  # in YAML, without quotes


def edit_requirements(lines: list[str], changes: Sequence[Change]) -> None:
    """`lines` keep their ends. The changes are those of one logical line."""
    first = last = (changes[0].origin.line or 1) - 1
    while (
        last + 1 < len(lines)
        and lines[last].rstrip("\r\n").endswith("\\")
        and "#" not in lines[last]
    ):
        last += 1
    parts = [_split(line) for line in lines[first : last + 1]]
    code = " ".join(part[1].rstrip("\\").strip() for part in parts)
    change = next((change for change in changes if change.package), changes[0])
    if change.package is None and not code.startswith("-"):
        change = Change(change.origin, None, "", re.split(r"\s+-", code)[0], change.why)
    elif change.package is None and len(re.findall(r"(?:^|\s)-", code)) > len(changes):
        return  # the line has other options too
    if change.new is None:
        for number, (indent, text, comment, end) in enumerate(parts, start=first):
            why = _why(change) if number == last else ""
            lines[number] = f"{indent}# {text}{comment.rstrip()}{why}{end}"
    elif "--hash" not in code:  # a new line would need a new hash, which only a lock can give
        marker = re.search(r"\s*; .*?(?=\s+-|$)" if "://" in code else r"\s*;.*?(?=\s+-|$)", code)
        settings = re.findall(r"\s+(?:-C|--config-settings)[ =]\S+", code)
        kept = (marker[0] if marker and change.package else "") + "".join(settings)
        lines[first : last + 1] = [""] * len(parts)  # so that later lines keep their numbers
        lines[first] = f"{parts[0][0]}{change.new}{kept}{parts[-1][2]}{parts[-1][3]}"


def edit_toml(lines: list[str], changes: Sequence[Change]) -> None:
    number = (changes[0].origin.line or 1) - 1
    for change in changes:
        indent, code, comment, end = _split(lines[number])
        escaped = re.escape(change.old).replace('"', '\\\\?"')
        item = re.search(rf"""(["']){escaped}\1""", code)
        if item is None:
            continue
        before, after = code[: item.start()], code[item.end() :]
        if change.new:
            marker = re.search(r"\s*;.*", item[0][:-1])
            code = f"{before}{item[1]}{change.new}{marker[0] if marker else ''}{item[1]}{after}"
        elif not before and after.strip() in ("", ","):
            code, comment = f"# {code}", comment.rstrip() + _why(change)
        else:
            code = before + re.sub(r"^\s*,\s*", "", after)
            code = re.sub(r",\s*\]$", "]", code)
        lines[number] = f"{indent}{code}{comment}{end}"


def edit_yaml(lines: list[str], changes: Sequence[Change]) -> None:
    """Only an item on a line of its own is touched."""
    number = (changes[0].origin.line or 1) - 1
    indent, code, comment, end = _split(lines[number])
    item = re.fullmatch(r"""(-\s+(["']?))(.*)\2""", code)
    if item is None or (not item[2] and _NOT_A_SCALAR.search(item[3])):
        return
    inner = [*[""] * number, item[3]]
    edit_requirements(inner, changes)
    if inner[-1].startswith("#"):
        lines[number] = f"{indent}# {code}{comment.rstrip()}{_why(changes[-1])}{end}"
    else:
        lines[number] = f"{indent}{item[1]}{inner[-1]}{item[2]}{comment}{end}"


def _split(line: str) -> tuple[str, str, str, str]:
    """Return the indent, the code, the comment and the line's end."""
    match = _PARTS.fullmatch(line)
    assert match
    return match[1], match[2], match[3], match[4]


def _why(change: Change) -> str:
    return f"  # accelpin: {change.why}"
