"""Run by the target interpreter, to parse the project's files. It never runs them.

The target parses because its Python may be newer than accelpin's. Standard library only, and
Python 3.8 syntax. `worker.py` describes the protocol, and `sources.py` the replies.
"""

from __future__ import annotations

import ast
import gc
import json
import os
import re
import sys
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

# The values of `sources.Guard`.
NONE = "none"
MAIN = "main"
CONDITION = "condition"
FUNCTION = "function"
TRY = "try"
_WEAKEST_FIRST = (NONE, MAIN, CONDITION, FUNCTION, TRY)

_CUDA_STRING = re.compile(r"(cuda|nccl)(:[\w{}%:,]*)?")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)
_LONGEST_PATH = 4096
_PATH_METHODS = ("sys.path.append", "sys.path.insert", "sys.path.extend", "site.addsitedir")
_SAME_PATH = ("str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute", "as_posix")
# These only ask about the device, and need no argument, so it is safe to try them.
_NEED_A_DEVICE = (
    "torch.cuda.current_device",
    "torch.cuda.current_stream",
    "torch.cuda.get_device_capability",
    "torch.cuda.get_device_name",
)
_CAN_ADD_NAMES = (b"globals(", b"locals(", b"vars(", b"exec(", b"sys.modules", b"__path__")


def _dotted(node: ast.AST) -> str:
    """Return `a.b.c` for such an expression, and "" for any other."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def _literal(node: ast.AST) -> Any:
    if type(node).__name__ == "Index":  # Python 3.8 wraps a subscript
        node = vars(node)["value"]
    return node.value if isinstance(node, ast.Constant) else None


def _stronger(first: str, second: str) -> str:
    return max(first, second, key=_WEAKEST_FIRST.index)


def _is_main_test(test: ast.expr) -> bool:
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)):
        return False
    sides = {_dotted(side) or _literal(side) for side in (test.left, *test.comparators)}
    return sides == {"__name__", "__main__"}


def _first_cuda_use(tree: ast.AST, data: bytes) -> tuple[int, str] | None:
    """Find the first use of cuda or nccl as a device or a backend. Comments do not count."""
    numbered = enumerate(data.splitlines(), start=1)
    lines = [number for number, line in numbered if b"cuda" in line or b"nccl" in line]
    uses = []
    pending = [tree] if lines else []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Attribute) and node.attr in ("cuda", "nccl"):
            uses.append((node.end_lineno or node.lineno, node.attr))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            match = _CUDA_STRING.fullmatch(node.value)
            if match:
                uses.append((node.lineno, match[1]))
        pending += (child for child in ast.iter_child_nodes(node) if _may_span(child, lines))
    return min(uses, default=None)


def _may_span(node: ast.AST, lines: Sequence[int]) -> bool:
    """Say whether a node can include one of some sorted lines. To visit every node is slow."""
    if not isinstance(node, (ast.stmt, ast.expr)) or getattr(node, "decorator_list", None):
        return True  # decorators come before a definition's first line
    position = bisect_left(lines, node.lineno)
    return position < len(lines) and lines[position] <= (node.end_lineno or node.lineno)


class _Paths:
    """Evaluates the usual ways to write a directory, such as `Path(__file__).parent / "lib"`."""

    def __init__(self, file: str) -> None:
        self.variables = {"__file__": file}

    def evaluate(self, node: ast.expr) -> str | None:
        """Return the path, or None if only running the code would give it."""
        try:
            path = self._value(node)
        except (LookupError, RecursionError):
            return None
        return path if len(path) <= _LONGEST_PATH and "\0" not in path else None

    def _value(self, node: ast.expr) -> str:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        if isinstance(node, ast.Name):
            return self.variables[node.id]
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self._value, node.values))
        if isinstance(node, ast.FormattedValue):
            return self._value(node.value)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self._value(node.left) + self._value(node.right)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            return os.path.join(self._value(node.left), self._value(node.right))
        if isinstance(node, ast.Attribute) and node.attr == "parent":
            return os.path.join(self._value(node.value), os.pardir)
        if isinstance(node, ast.Attribute) and node.attr == "pardir":
            return os.pardir
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Attribute):
            index = _literal(node.slice)
            if node.value.attr == "parents" and index in range(100):
                return os.path.join(self._value(node.value.value), *[os.pardir] * (index + 1))
        if isinstance(node, ast.Call):
            return self._call(node)
        raise LookupError

    def _call(self, node: ast.Call) -> str:
        function = node.func
        name = function.attr if isinstance(function, ast.Attribute) else _dotted(function)
        arguments = [self._value(argument) for argument in node.args]
        if name in ("getcwd", "cwd"):
            return os.curdir
        if isinstance(function, ast.Attribute) and (name == "joinpath" or not arguments):
            arguments.insert(0, self._value(function.value))  # a method of a Path
        if name in (*_SAME_PATH, "Path", "join", "joinpath"):
            return os.path.join(arguments[0], *arguments[1:])
        if name == "dirname":
            return os.path.join(arguments[0], os.pardir)
        raise LookupError


class _Scanner:
    """Collects what one file does with imports."""

    def __init__(self, file: str) -> None:
        self._paths = _Paths(file)
        self._steps: list[dict[str, Any]] = []
        self._aliases: dict[str, tuple[str, str]] = {}  # a local name -> its module and attribute
        self._bindings: dict[str, set[object]] = {}  # a global name -> everything it is set to
        self._attributes: list[tuple[int, str]] = []
        self._patches: list[tuple[int, str]] = []
        self._unguarded: set[str] = set()  # the names that an unguarded import binds
        self._exported: list[str] = []
        self._has_star_import = False
        self._evaluates_annotations = sys.version_info < (3, 14)

    def scan(self, tree: ast.Module) -> dict[str, Any]:
        """Return the fields of a `sources.Source`."""
        self._block(tree.body, NONE, in_function=False)
        attributes = []
        for line, dotted in self._attributes:
            local, _, rest = dotted.partition(".")
            is_certain = local in self._unguarded and len(self._bindings[local]) == 1
            if is_certain:
                module, name = self._aliases[local]
                attributes.append((line, module, f"{name}.{rest}" if name else rest))
        bound_once = [name for name, values in self._bindings.items() if len(values) == 1]
        is_open = self._has_star_import or "__getattr__" in self._bindings
        return {
            "steps": self._steps,
            "attributes": attributes,
            "patches": self._patches,
            "bound": list(self._bindings),
            "bound_once": [] if is_open else bound_once,
            "has_other_names": is_open,
            "exported": self._exported,
        }

    def _block(self, statements: Sequence[ast.AST], guard: str, in_function: bool) -> None:
        for node in statements:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._import(node, guard, in_function)
            elif isinstance(node, ast.Global):
                for name in node.names:
                    self._bind(name, node)
            else:
                self._find_patches(node)
                if not in_function:
                    self._run_at_import(node, guard)
                if not isinstance(node, _SIMPLE_STATEMENTS):
                    self._nested_blocks(node, guard, in_function)

    def _nested_blocks(self, node: ast.AST, guard: str, in_function: bool) -> None:
        body = getattr(node, "body", [])
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            self._block(body, _stronger(guard, FUNCTION), in_function=True)
            return
        if isinstance(node, ast.If) and _dotted(node.test).endswith("TYPE_CHECKING"):
            self._block(node.orelse, guard, in_function)
            return
        conditional = _stronger(guard, CONDITION)
        if isinstance(node, ast.If) and _is_main_test(node.test):
            body_guard = _stronger(guard, MAIN)
        elif getattr(node, "handlers", None):
            body_guard = TRY
        elif isinstance(node, (ast.ClassDef, ast.Try)):
            body_guard = guard
        else:
            body_guard = conditional  # also `with`, which can suppress an ImportError
        self._block(body, body_guard, in_function)
        for field in ("handlers", "cases", "orelse"):
            self._block(getattr(node, field, []), conditional, in_function)
        self._block(getattr(node, "finalbody", []), guard, in_function)

    def _import(self, node: ast.Import | ast.ImportFrom, guard: str, in_function: bool) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                local = alias.asname or alias.name.partition(".")[0]
                step = {"module": alias.name, "name": "", "level": 0}
                target = (alias.name if alias.asname else local, "")
            else:
                local = alias.asname or alias.name
                step = {"module": node.module or "", "name": alias.name, "level": node.level}
                target = ("." * node.level + (node.module or ""), alias.name)
            if target == ("__future__", "annotations"):
                self._evaluates_annotations = False
            self._steps.append({**step, "line": node.lineno, "guard": guard, "binds": local})
            if in_function:
                self._aliases.setdefault(local, target)
            elif local == "*":
                self._has_star_import = True
                self._unguarded.clear()  # it may replace any earlier name
            else:
                self._aliases[local] = target
                self._bind(local, target)
                if guard == NONE:
                    self._unguarded.add(local)

    def _bind(self, name: str, value: object) -> None:
        self._bindings.setdefault(name, set()).add(value)

    def _qualified(self, node: ast.AST) -> str:
        """Return `numpy.float` for `np.float`, and "" if the expression starts with no import."""
        local, _, rest = _dotted(node).partition(".")
        if local not in self._aliases:
            return ""
        return ".".join(filter(None, (*self._aliases[local], rest)))

    def _find_patches(self, node: ast.AST) -> None:
        """Record `module.name = ...`, `setattr(module, ...)` and `sys.modules["name"] = ...`."""
        patched: list[object] = []
        if isinstance(node, ast.Assign):
            for target in node.targets:
                if isinstance(target, ast.Attribute):
                    patched.append(self._qualified(target))
                elif isinstance(target, ast.Subscript):
                    is_module = self._qualified(target.value) == "sys.modules"
                    patched.append(_literal(target.slice) if is_module else None)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and node.value.args:
            call = node.value
            if _dotted(call.func) == "setattr" and len(call.args) > 1:
                owner = self._qualified(call.args[0])
                patched.append(f"{owner}.{_literal(call.args[1]) or '*'}" if owner else None)
            elif self._qualified(call.func) == "sys.modules.setdefault":
                patched.append(_literal(call.args[0]))
        for name in patched:
            if name and isinstance(name, str):
                self._patches.append((getattr(node, "lineno", 0), name))

    def _run_at_import(self, node: ast.AST, guard: str) -> None:
        """Look at a statement outside any function, but not at the blocks in it."""
        name = getattr(node, "name", None)
        if isinstance(name, str):  # def, class, or `except ... as name`
            self._bind(name, node)
        if isinstance(node, (ast.Assign, ast.AugAssign)):
            self._assignment(node)
        pending = [(child, guard == NONE) for child in self._evaluated_parts(node)]
        while pending:
            child, is_certain = pending.pop()
            dotted = _dotted(child) if isinstance(getattr(child, "ctx", None), ast.Load) else ""
            if dotted:
                if is_certain and isinstance(child, ast.Attribute):
                    self._attributes.append((child.lineno, dotted))
            elif isinstance(child, ast.Name):
                self._bind(child.id, child)
            elif not isinstance(child, (ast.Constant, ast.Lambda)):
                if isinstance(child, ast.Call):
                    self._call(child, guard if is_certain else _stronger(guard, CONDITION))
                always = self._always_evaluated(child)
                for part in ast.iter_child_nodes(child):
                    pending.append((part, is_certain and (always is None or part is always)))

    def _evaluated_parts(self, node: ast.AST) -> Iterator[ast.AST]:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield from node.decorator_list
            yield from filter(None, (*node.args.defaults, *node.args.kw_defaults))
            if self._evaluates_annotations:
                parameters = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
                yield from filter(None, (node.returns, *(p.annotation for p in parameters)))
        elif isinstance(node, ast.AnnAssign) and not self._evaluates_annotations:
            yield from filter(None, (node.target, node.value))
        elif isinstance(node, ast.Assert):
            yield node.test
        elif type(node).__name__ != "TypeAlias":
            for child in ast.iter_child_nodes(node):
                if isinstance(child, (ast.expr, ast.keyword, ast.withitem)):
                    yield child

    @staticmethod
    def _always_evaluated(node: ast.AST) -> ast.AST | None:
        """Return the one part of an expression that is certain to run, or None if all are."""
        if isinstance(node, ast.IfExp):
            return node.test
        if isinstance(node, ast.BoolOp):
            return node.values[0]
        if isinstance(node, _COMPREHENSIONS):
            return node.generators[0]
        return node.iter if isinstance(node, ast.comprehension) else None

    def _assignment(self, node: ast.Assign | ast.AugAssign) -> None:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Subscript):  # as in `sys.path[:0] = [...]`
            target = target.value
        items = getattr(node.value, "elts", [])
        if _dotted(target) == "__all__":
            self._exported += [name for name in map(_literal, items) if isinstance(name, str)]
        elif isinstance(target, ast.Name) and isinstance(node, ast.Assign):
            value = self._paths.evaluate(node.value)
            if value is None:
                self._paths.variables.pop(target.id, None)
            else:
                self._paths.variables[target.id] = value
        elif self._qualified(target) == "sys.path":
            for item in items or [node.value]:
                self._add_path(item, is_first=isinstance(node, ast.Assign))

    def _call(self, node: ast.Call, guard: str) -> None:
        function = self._qualified(node.func)
        if function in _PATH_METHODS and node.args:
            for item in getattr(node.args[-1], "elts", node.args[-1:]):
                self._add_path(item, is_first=function.endswith("insert"))
        elif function in _NEED_A_DEVICE and guard == NONE:
            self._attributes.append((node.lineno, f"{_dotted(node.func)}()"))
        elif function == "importlib.import_module" and len(node.args) == 1:
            module = _literal(node.args[0])
            if isinstance(module, str) and all(map(str.isidentifier, module.split("."))):
                step = {"module": module, "name": "", "level": 0, "binds": ""}
                self._steps.append({**step, "line": node.lineno, "guard": guard})

    def _add_path(self, node: ast.expr, is_first: bool) -> None:
        self._steps.append({"directory": self._paths.evaluate(node), "is_first": is_first})


def _scan(file: str) -> dict[str, Any]:
    try:
        with open(file, "rb") as stream:
            data = stream.read()
        tree = ast.parse(data)
        fields = _Scanner(file).scan(tree)
        fields["has_other_names"] |= any(word in data for word in _CAN_ADD_NAMES)
        return {**fields, "cuda": _first_cuda_use(tree, data)}
    except SyntaxError as exc:
        return {"syntax_error": exc.msg, "line": exc.lineno}
    except ValueError as exc:  # before Python 3.12, for a null byte
        return {"syntax_error": str(exc), "line": None}
    except OSError as exc:
        return {"unreadable": exc.strerror}
    except (RecursionError, MemoryError):
        return {"unreadable": "the code is nested too deeply"}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    gc.set_threshold(100_000)  # a syntax tree has many objects and no cycles
    with open(int(sys.argv[1])) as requests, open(int(sys.argv[2]), "w") as replies:
        for request in requests:
            replies.write(json.dumps(_scan(json.loads(request)["file"])) + "\n")
            replies.flush()
