"""The conditions in setup.py that test the operating system, as environment markers."""

from __future__ import annotations

import ast
import re

_MARKER_NAMES = {
    "sys.platform": "sys_platform",
    "os.name": "os_name",
    "platform.system()": "platform_system",
    "platform.machine()": "platform_machine",
}


def markers_of(test: ast.expr) -> tuple[str, str] | None:
    """Return the markers for where a condition holds and where it does not, if there are any."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        markers = markers_of(test.operand)
        return markers and (markers[1], markers[0])
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.NotEq)):
        name = _MARKER_NAMES.get(ast.unparse(test.left))
        value = _word(test.comparators[0])
        if name and value:
            equal = f"{name} == '{value}'"
            unequal = f"{name} != '{value}'"
            return (equal, unequal) if isinstance(test.ops[0], ast.Eq) else (unequal, equal)
    if isinstance(test, ast.Call) and ast.unparse(test.func) == "sys.platform.startswith":
        value = _word(test.args[0]) if test.args else None
        if value:
            return f"'{value}' in sys_platform", f"'{value}' not in sys_platform"
    return None


def is_main_guard(test: ast.expr) -> bool:
    """Say whether a condition is `__name__ == "__main__"`, which holds in every build."""
    return isinstance(test, ast.Compare) and ast.unparse(test) == "__name__ == '__main__'"


def _word(node: ast.expr) -> str | None:
    if isinstance(node, ast.Constant) and re.fullmatch(r"\w+", str(node.value), re.ASCII):
        return str(node.value)
    return None
