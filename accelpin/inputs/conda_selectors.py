"""The selectors of conda files, such as `# [not win]` and `sel(linux)`, as environment markers."""

from __future__ import annotations

import ast
import re

from packaging.markers import Marker

COMMENT = re.compile(r"\s{1,80}#\s*\[([\w\s()]{1,200})\]\s*$")

_LINUX = ("sys_platform", "linux")
_MACOS = ("sys_platform", "darwin")
_WINDOWS = ("sys_platform", "win32")
_X86_64 = ("platform_machine", "x86_64")
# Each name is true if all of its marker variables have these values.
_NAMES = {
    "linux": [_LINUX],
    "osx": [_MACOS],
    "win": [_WINDOWS],
    "unix": [("os_name", "posix")],
    "linux64": [_LINUX, _X86_64],
    "osx64": [_MACOS, _X86_64],
    "win64": [_WINDOWS],
    "x86_64": [_X86_64],
    "aarch64": [("platform_machine", "aarch64")],
    "arm64": [("platform_machine", "arm64")],
    "ppc64le": [("platform_machine", "ppc64le")],
}


def parse_selector(text: str) -> Marker | None:
    """Return the marker for a selector, or None if the text is not one."""
    try:
        return Marker(_marker_text(ast.parse(text.strip(), mode="eval").body, negated=False))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _marker_text(node: ast.expr, negated: bool) -> str:
    """A marker has no `not`, so a negation is applied to each comparison."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return _marker_text(node.operand, not negated)
    if isinstance(node, ast.BoolOp):
        parts = [_marker_text(value, negated) for value in node.values]
        needs_all = isinstance(node.op, ast.And)
    elif isinstance(node, ast.Name) and node.id in _NAMES:
        operator = "!=" if negated else "=="
        parts = [f'{variable} {operator} "{value}"' for variable, value in _NAMES[node.id]]
        needs_all = True
    else:
        raise ValueError("not a selector")
    joiner = " or " if needs_all == negated else " and "
    return f"({joiner.join(parts)})"
