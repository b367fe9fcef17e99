"""The arguments that a setup.py gives to setup(), found in its syntax tree. Nothing is run.

Statements are followed from top to bottom, through every branch and into the file's own
functions. A value that cannot be worked out is unknown.
"""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from accelpin.inputs.setuptools import builtins
from accelpin.inputs.setuptools.conditions import is_main_guard, markers_of
from accelpin.inputs.setuptools.values import ESCAPED_NEWLINE, Item, Shape, Value
from accelpin.inputs.unknown import UNKNOWN
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error

_MAX_STEPS = 100_000


def read_arguments(text: str, file: str) -> Value:
    """Return a dict with the keyword arguments of every call of setup(). Raises UsageError."""
    reader = _Reader(file)
    try:
        reader.run(_parse(text, file).body)
    except (RecursionError, MemoryError):
        return Value.unknown(Origin(file, 1))
    return Value.either(reader.setup_calls or [Value.unknown(Origin(file, 1))])


def _parse(text: str, file: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the file's escape sequences
            return ast.parse(text)
    except (SyntaxError, ValueError) as exc:
        message = f"not valid Python: {getattr(exc, 'msg', exc)}"
        origin = Origin(file, getattr(exc, "lineno", None) or 1)
        hint = "correct the syntax; if it is newer than accelpin's Python, run accelpin with that"
        raise UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint)) from None


class _Frame:
    """The module, or one call of a function."""

    def __init__(self, function: ast.FunctionDef | None) -> None:
        self.function = function
        self.names: dict[str, Value] = {}
        self.global_names: set[str] = set()
        self.results: list[Value] = []
        self.is_conditional = False  # whether the current statement may not run


class _Reader:
    def __init__(self, file: str) -> None:
        self.setup_calls: list[Value] = []
        self._file = file
        self._frames = [_Frame(None)]
        self._functions: dict[str, ast.FunctionDef] = {}
        self._setup_names = {"setup"}
        self._markers: tuple[str, ...] = ()
        self._steps = 0

    def run(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._run(statement)

    def _run(self, node: ast.stmt) -> None:
        frame = self._frames[-1]
        if isinstance(node, ast.Expr):
            self._evaluate(node.value)
        elif isinstance(node, ast.Assign):
            value = self._evaluate(node.value)
            for target in node.targets:
                self._assign(target, value)
        elif isinstance(node, ast.AnnAssign) and node.value:
            self._assign(node.target, self._evaluate(node.value))
        elif isinstance(node, ast.AugAssign):
            self._run_augmented(node)
        elif isinstance(node, ast.Return) and node.value:
            frame.results.append(self._evaluate(node.value))
        elif isinstance(node, ast.FunctionDef):
            self._functions[node.name] = node
        elif isinstance(node, ast.Global):
            frame.global_names.update(node.names)
        elif isinstance(node, ast.ImportFrom):
            self._setup_names.update(a.asname for a in node.names if a.name == "setup" and a.asname)
        elif isinstance(node, ast.If) and is_main_guard(node.test):
            self.run(node.body)
        elif isinstance(node, ast.If):
            markers = markers_of(node.test) or (None, None)
            for block, marker in zip((node.body, node.orelse), markers):
                with self._branch(marker):
                    self.run(block)
        elif isinstance(node, ast.With):
            for item in node.items:
                self._assign(item.optional_vars, self._evaluate(item.context_expr))
            self.run(node.body)
        elif isinstance(node, ast.For):
            for element in self._iterate(node.iter):
                self._assign(node.target, element, always=True)
                with self._branch():
                    self.run(node.body)
        elif not isinstance(node, ast.ClassDef):  # try, while and match
            with self._branch():
                self.run(_statements_in(node))

    def _run_augmented(self, node: ast.AugAssign) -> None:
        target = self._evaluate(node.target)
        value = self._evaluate(node.value)
        if target.shape is Shape.STRING or not isinstance(node.op, (ast.Add, ast.BitOr)):
            self._assign(node.target, self._operate(node.op, target, value, self._origin(node)))
        else:
            self._update(target, value)

    @contextmanager
    def _branch(self, marker: str | None = None) -> Iterator[None]:
        frame = self._frames[-1]
        was_conditional = frame.is_conditional
        outer_markers = self._markers
        frame.is_conditional = True
        if marker:
            self._markers = (*outer_markers, marker)
        yield
        frame.is_conditional = was_conditional
        self._markers = outer_markers

    def _assign(self, target: ast.expr | None, value: Value, always: bool = False) -> None:
        frame = self._frames[-1]
        keeps_old = frame.is_conditional and not always
        if isinstance(target, ast.Name):
            names = self._frames[0].names if target.id in frame.global_names else frame.names
            _store(names, target.id, self._marked(value), keeps_old)
        elif isinstance(target, (ast.Tuple, ast.List)):
            elements = value.elements
            if len(elements) != len(target.elts):
                elements = [builtins.derived([value], self._origin(target))] * len(target.elts)
            for name, element in zip(target.elts, elements):
                self._assign(name, element, always)
        elif isinstance(target, ast.Subscript):
            container = self._evaluate(target.value)
            key = self._evaluate(target.slice).text
            if container.shape is not Shape.DICT:
                container.extend(self._marked(value).items)
            elif key is None:
                container.extend([Item(UNKNOWN, self._origin(target))])
            else:
                _store(container.entries, key, self._marked(value), keeps_old)

    def _update(self, container: Value, addition: Value) -> None:
        addition = self._marked(addition)
        container.extend(addition.items)
        for key, entry in addition.entries.items():
            _store(container.entries, key, entry, self._frames[-1].is_conditional)

    def _marked(self, value: Value) -> Value:
        """Return a value as it counts in the current branch, which may be for some machines."""
        if not self._markers or value.shape is Shape.DICT:
            return value
        items = (replace(i, markers=tuple({*i.markers, *self._markers})) for i in value.items)
        return Value(value.shape, items)

    def _iterate(self, node: ast.expr) -> list[Value]:
        value = self._evaluate(node)
        if value.shape is Shape.DICT:
            keys = [Value.string(key, self._origin(node)) for key in value.entries]
            return keys + ([Value.unknown(self._origin(node))] if value.items else [])
        if value.elements and Value.either(value.elements).items == value.items:
            return value.elements
        elements = []
        for item in value.items:
            is_string = not item.is_file and item.text != UNKNOWN
            elements.append(Value(Shape.STRING if is_string else Shape.LIST, [item]))
        return elements

    def _evaluate(self, node: ast.expr) -> Value:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise RecursionError
        origin = self._origin(node)
        if isinstance(node, ast.Constant):
            return _constant(node, origin)
        if isinstance(node, ast.Name):
            return self._look_up(node)
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            elements = [self._evaluate(element) for element in node.elts]
            value = Value(Shape.LIST, (item for element in elements for item in element.items))
            if not any(isinstance(element, ast.Starred) for element in node.elts):
                value.elements = elements
            return value
        if isinstance(node, ast.Dict):
            keys = [self._evaluate(key).text or UNKNOWN if key else None for key in node.keys]
            return self._dict(zip(keys, node.values))
        if isinstance(node, (ast.Starred, ast.FormattedValue)):
            return self._evaluate(node.value)
        if isinstance(node, ast.JoinedStr):
            return builtins.concatenated([self._evaluate(part) for part in node.values], origin)
        if isinstance(node, ast.BinOp):
            left = self._evaluate(node.left)
            return self._operate(node.op, left, self._evaluate(node.right), origin)
        if isinstance(node, ast.BoolOp):
            return Value.either([self._evaluate(operand) for operand in node.values])
        if isinstance(node, ast.IfExp):
            outcomes = []
            for branch, marker in zip(
                (node.body, node.orelse), markers_of(node.test) or (None, None)
            ):
                with self._branch(marker):
                    outcomes.append(self._marked(self._evaluate(branch)))
            return Value.either(outcomes)
        if isinstance(node, ast.Subscript):
            container = self._evaluate(node.value)
            entry = container.entries.get(self._evaluate(node.slice).text or UNKNOWN)
            return entry or builtins.derived([container], origin)
        if isinstance(node, ast.Attribute):
            owner = self._evaluate(node.value)
            if node.attr == "parent":
                return builtins.combined(os.path.dirname, [owner], origin)
            return builtins.derived([owner], origin)
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)):
            result = Value(Shape.DICT if isinstance(node, ast.DictComp) else Shape.LIST)
            self._comprehend(node, node.generators, result)
            return result
        if isinstance(node, (ast.Yield, ast.YieldFrom)) and node.value:
            self._frames[-1].results.append(Value(Shape.LIST, self._evaluate(node.value).items))
        return Value.unknown(origin)

    def _look_up(self, node: ast.Name) -> Value:
        if node.id == "__file__":
            return Value.string(os.path.abspath(self._file), self._origin(node))
        for frame in reversed(self._frames):
            if node.id in frame.names:
                return frame.names[node.id]
        return Value.unknown(self._origin(node))

    def _dict(self, pairs: Iterable[tuple[str | None, ast.expr]]) -> Value:
        """A key is None for `**other`."""
        result = Value(Shape.DICT)
        for key, node in pairs:
            value = self._evaluate(node)
            if key is None:
                result.entries.update(value.entries)
                result.extend(value.items)
            elif key == UNKNOWN:
                result.extend([Item(UNKNOWN, self._origin(node))])
            else:
                result.entries[key] = value
        return result

    def _operate(self, operator: ast.operator, left: Value, right: Value, origin: Origin) -> Value:
        is_string = Shape.STRING in (left.shape, right.shape)
        if isinstance(operator, ast.Add) and is_string:
            return builtins.concatenated([left, right], origin)
        if isinstance(operator, (ast.Add, ast.BitOr)):
            return Value.either([left, right])
        if isinstance(operator, ast.Div):
            return builtins.combined(os.path.join, [left, right], origin)
        if isinstance(operator, ast.Mod):
            operands = [left, *(right.elements or [right])]
            return builtins.combined(builtins.percent_format, operands, origin)
        return builtins.derived([left, right], origin)

    def _comprehend(
        self,
        node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp,
        loops: Sequence[ast.comprehension],
        result: Value,
    ) -> None:
        if not loops and isinstance(node, ast.DictComp):
            key = self._evaluate(node.key).text or UNKNOWN
            self._update(result, self._dict([(key, node.value)]))
        elif not loops and not isinstance(node, ast.DictComp):
            result.extend(self._evaluate(node.elt).items)
        else:
            for element in self._iterate(loops[0].iter):
                if loops[0].ifs and not element.files:  # the condition may leave it out
                    element = Value.unknown(self._origin(node))
                self._assign(loops[0].target, element, always=True)
                self._comprehend(node, loops[1:], result)

    def _call(self, node: ast.Call) -> Value:
        function = node.func
        receiver = self._evaluate(function.value) if isinstance(function, ast.Attribute) else None
        name = getattr(function, "attr", None) or getattr(function, "id", "")
        arguments = [self._evaluate(argument) for argument in node.args]
        keywords = self._dict((keyword.arg, keyword.value) for keyword in node.keywords)
        origin = self._origin(node)
        own = None if receiver else self._functions.get(name)
        if own:
            return self._call_own(own, arguments, keywords)
        if name in self._setup_names:
            self.setup_calls.append(keywords)
            return Value.unknown(origin)
        if name in ("dict", "OrderedDict") and all(a.shape is Shape.DICT for a in arguments):
            return Value.either([*arguments, keywords])
        if receiver and name in ("append", "add", "insert", "extend", "update"):
            for addition in (*arguments[-1:], keywords):
                self._update(receiver, addition)
        elif receiver and name == "setdefault" and len(arguments) == 2 and arguments[0].text:
            return receiver.entries.setdefault(arguments[0].text, arguments[1])
        elif receiver and name == "remove" and arguments and not self._frames[-1].is_conditional:
            receiver.remove(arguments[0].text)
        return builtins.call(name, receiver, arguments, origin)

    def _call_own(
        self, function: ast.FunctionDef, arguments: list[Value], keywords: Value
    ) -> Value:
        if any(frame.function is function for frame in self._frames):
            return builtins.derived(arguments, self._origin(function))
        signature = function.args
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        defaults = [
            *zip(reversed(positional), reversed(signature.defaults)),
            *zip((parameter.arg for parameter in signature.kwonlyargs), signature.kw_defaults),
        ]
        frame = _Frame(function)
        frame.names = {name: self._evaluate(default) for name, default in defaults if default}
        frame.names.update(zip(positional, arguments))
        frame.names.update(keywords.entries)
        if signature.kwarg:
            frame.names[signature.kwarg.arg] = keywords
        if signature.vararg:
            rest = arguments[len(positional) :]
            frame.names[signature.vararg.arg] = Value.either(rest)
        self._frames.append(frame)
        self.run(function.body)
        self._frames.pop()
        if len(frame.results) == 1:
            return frame.results[0]
        return Value.either(frame.results or [Value.unknown(self._origin(function))])

    def _origin(self, node: ast.expr | ast.stmt) -> Origin:
        return Origin(self._file, node.lineno)


def _store(names: dict[str, Value], name: str, value: Value, keeps_old: bool) -> None:
    names[name] = Value.either([names[name], value]) if keeps_old and name in names else value


def _constant(node: ast.Constant, origin: Origin) -> Value:
    if isinstance(node.value, str):
        if node.value.count("\n") > (node.end_lineno or 0) - node.lineno:
            return Value.string(node.value.replace("\n", ESCAPED_NEWLINE), origin)
        return Value.string(node.value, origin)
    return Value(Shape.LIST) if node.value is None else Value.unknown(origin)


def _statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif not isinstance(child, ast.expr):  # an except clause, or a case
            yield from _statements_in(child)
