"""The commands that shell code can run, with their words expanded. Every branch counts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tree_sitter import Node

from accelpin.inputs.shell.variables import UNKNOWN_VALUE, Variables, combinations, distinct, merged
from accelpin.inputs.shell.words import ARGUMENTS, Expander, Source, Word, join_path, suffix
from accelpin.inputs.unknown import UNKNOWN, unchecked
from accelpin.models.findings import Finding, Origin
from accelpin.models.values import entity

_MAX_STEPS = 50_000
_SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh", "su")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_INSTALLER_VARIABLE = re.compile(r"(?:PIP|UV)_")
_RUNS_THE_OUTPUT = re.compile(r"\|\s*(?:sudo\s+)?(?:\S*/)?(?:ba|z)?sh\b|(?:>|\btee\b).*\.sh\b")
_DIRECTORY_STACK = "DIRSTACK"


@entity
class Command:
    """One simple command."""

    words: tuple[Word, ...]
    directory: str  # where it runs
    environment: Mapping[str, Word]  # the variables that pip or uv would read
    heredoc: Word | None = None
    is_output_run: bool = False  # its output goes to a shell, or into a script
    lost_bounds: tuple[Word, ...] = ()  # as in numpy>=1.0, which the shell takes for a redirection


class CommandFinder:
    """Follows shell code from top to bottom, and collects its commands."""

    def __init__(self, file: str, variables: Variables) -> None:
        self.variables = dict(variables)
        self.commands: list[Command] = []
        self.findings: list[Finding] = []
        self._file = file
        self._functions: dict[str, tuple[Source, Node]] = {}
        self._called: set[str] = set()
        self._running: dict[str, Variables] = {}  # each function, with what its `local` has hidden
        self._steps = 0

    def add_script(self, source: Source) -> None:
        """Add a whole script. A function that it never calls may be meant for another script."""
        try:
            self._add_source(source)
            for name in list(self._functions):
                if name not in self._called:
                    self._call(name, None)
        except RecursionError:
            reason = "its loops, functions or blocks exceed accelpin's limits"
            hint = "move the requirements to a requirements file"
            origin = Origin(self._file, source.line(source.root))
            self.findings.append(unchecked("this script", reason, origin=origin, hint=hint))

    def add_command(self, command: Command) -> None:
        """Add a command, or else the function or the shell code that it runs."""
        words = command.words
        name = words[0].text
        if name in self._functions and name not in self._running:
            self._call(name, words[1:], command.environment)
        elif name == "eval" and len(words) > 1:
            code = " ".join(word.text for word in words[1:])
            self._add_source(Source.from_text(code, words[1].line))
        elif code_word := _inline_code(command):
            with self._subshell():
                self._export(command.environment)
                self._add_source(Source.from_text(code_word.text, code_word.line))
        else:
            self.commands.append(command)

    def _add_source(self, source: Source) -> None:
        if source.root.has_error:
            self._report_syntax_error(source)
        self._visit(source, source.root)

    def _report_syntax_error(self, source: Source) -> None:
        if not re.search(rb"(?i)pip(?!e)|conda|mamba", source.data):
            return
        node = source.root
        while not node.is_error and (faulty := [c for c in node.children if c.has_error]):
            node = faulty[0]
        reason = "accelpin cannot parse it, so an install command may have been missed"
        hint = "close any open quote or block; if the code is right, write it more simply"
        origin = Origin(self._file, source.line(node))
        self.findings.append(unchecked("the shell code here", reason, origin=origin, hint=hint))

    def _visit(self, source: Source, node: Node, redirects: Sequence[Node] = ()) -> None:
        """`redirects` follow the node. They belong to its last command."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise RecursionError
        kind = node.type
        if kind == "command":
            self._visit_command(source, node, redirects)
        elif kind == "variable_assignment":
            self._assign(source, node)
        elif kind == "declaration_command":
            self._declare(source, node)
        elif kind == "unset_command":
            for child in node.named_children:
                self.variables[source.text(child)] = ((),)
        elif kind == "function_definition":
            name, *_, body = node.named_children
            self._functions[source.text(name)] = (source, node.child_by_field_name("body") or body)
        elif kind == "redirected_statement":
            self._visit_redirected(source, node, redirects)
        elif kind == "list":
            self._visit_list(source, node, redirects)
        elif kind == "for_statement":
            self._visit_for(source, node)
        elif kind in ("if_statement", "case_statement", "while_statement"):
            self._visit_branches(source, node)
        elif kind in ("subshell", "command_substitution", "pipeline"):
            with self._subshell():
                self._visit_all(source, node.named_children, redirects)
        else:
            self._visit_all(source, node.named_children, redirects)

    def _visit_all(
        self, source: Source, nodes: Sequence[Node], redirects: Sequence[Node] = ()
    ) -> None:
        for position, node in enumerate(nodes, start=1):
            if node.child_count:
                self._visit(source, node, redirects if position == len(nodes) else ())

    def _visit_redirected(self, source: Source, node: Node, outer: Sequence[Node]) -> None:
        redirects = [child for child in node.named_children if child.type.endswith("_redirect")]
        if body := node.child_by_field_name("body"):
            self._visit(source, body, [*redirects, *outer])
        # The parser puts what follows <<END on the same line inside the redirection.
        self._visit_all(source, redirects)

    def _visit_list(self, source: Source, node: Node, redirects: Sequence[Node]) -> None:
        """A long `a && b && c` is a deep tree, so it is flattened first."""
        steps: list[tuple[bool, Node]] = []  # whether it is conditional, and the statement
        while node.type == "list" and len(node.named_children) > 1:
            first = node.named_children[0]
            previous = first.named_children[-1] if first.type == "list" else first
            is_alternative = any(child.type == "||" for child in node.children)
            steps.append((is_alternative or previous.type == "test_command", node.children[-1]))
            node = first
        self._visit_all(source, node.named_children if node.type == "list" else [node])
        for position, (is_conditional, statement) in reversed(list(enumerate(steps))):
            before = dict(self.variables)
            self._visit(source, statement, () if position else redirects)
            if is_conditional:
                self.variables = merged([before, self.variables])

    def _visit_branches(self, source: Source, node: Node) -> None:
        branches: list[list[Node]] = [[]]
        for child in node.named_children:
            if child.type in ("elif_clause", "else_clause", "case_item"):
                branches.append([child])
            else:
                branches[0].append(child)
        before = self.variables
        outcomes = []
        if not any(child.type == "else_clause" for child in node.named_children):
            outcomes.append(before)
        for branch in branches:
            self.variables = dict(before)
            self._visit_all(source, branch)
            outcomes.append(self.variables)
        self.variables = merged(outcomes)

    def _visit_for(self, source: Source, node: Node) -> None:
        variable = node.child_by_field_name("variable")
        body = node.child_by_field_name("body")
        if variable is None or body is None:
            return  # a syntax error, which is reported
        values = node.children_by_field_name("value")
        self._visit_all(source, values)
        words: dict[Word, None] = {}
        for chosen in combinations(self.variables, " ".join(map(source.text, values))):
            words.update(dict.fromkeys(Expander(source, chosen).words(values)))
        for word in words or UNKNOWN_VALUE:
            self.variables[source.text(variable)] = ((word,),)
            self._visit(source, body)

    def _declare(self, source: Source, node: Node) -> None:
        hidden = list(self._running.values())[-1] if self._running else {}
        is_local = node.children[0].type == "local"
        for child in node.named_children:
            name = source.text(child.child_by_field_name("name") or child)
            if is_local:
                hidden.setdefault(name, self.variables.get(name, (None,)))
            if child.type == "variable_assignment":
                self._assign(source, child)
            elif child.type == "string":  # as in export "NAME=value"
                for chosen in combinations(self.variables, name):
                    self._export(_assignments(Expander(source, chosen).words([child])))

    def _assign(self, source: Source, node: Node) -> None:
        target = source.text(node.children[0])
        name = target.partition("[")[0]
        value = node.child_by_field_name("value")
        self._visit_all(source, [value] if value else [])
        is_append = any(child.type == "+=" for child in node.children)
        values = []
        for chosen in combinations(self.variables, source.text(node), also=[name]):
            expander = Expander(source, chosen)
            old = chosen[name] or ()
            if value is None:
                values.append(old if is_append else ())
            elif value.type == "array":
                items = [child for child in value.named_children if child.type != "comment"]
                values.append((*(old if is_append else ()), *expander.words(items)))
            elif target != name:  # one item of an array
                values.append((*old, expander.unsplit(value)))
            else:
                word = expander.unsplit(value)
                start = old[0].text if is_append and old else ""
                values.append((replace(word, text=start + word.text),))
        self.variables[name] = distinct(v if len(v) < 1000 else UNKNOWN_VALUE for v in values)

    def _visit_command(self, source: Source, node: Node, outer: Sequence[Node]) -> None:
        prefixes = [child for child in node.named_children if child.type == "variable_assignment"]
        redirects = [*node.children_by_field_name("redirect"), *outer]
        # The parser takes the arguments after a redirection for more of its destinations.
        arguments = [
            *node.children_by_field_name("name"),
            *node.children_by_field_name("argument"),
            *(n for r in redirects for n in r.children_by_field_name("destination")[1:]),
        ]
        self._visit_all(source, arguments)  # for the commands in $(...)
        if node.has_error:
            return
        code = " ".join(map(source.text, [*prefixes, *arguments]))
        settings = list(filter(_INSTALLER_VARIABLE.match, self.variables))
        before = self.variables
        outcomes = []
        for chosen in list(combinations(before, code, also=settings)):
            expander = Expander(source, chosen)
            words = expander.words(arguments)
            environment = {name: value[0] for name in settings if (value := chosen[name])}
            for prefix in prefixes:
                if assigned := prefix.child_by_field_name("value"):
                    environment[source.text(prefix.children[0])] = expander.unsplit(assigned)
            self.variables = dict(before)
            directory = (chosen["PWD"] or UNKNOWN_VALUE)[0].text
            if words and not self._run_builtin(words, directory):
                command = Command(
                    words=tuple(words),
                    directory=directory,
                    environment={**environment, **_assignments(words)},
                    heredoc=_heredoc(source, redirects),
                    is_output_run=_is_output_run(source, node),
                    lost_bounds=_lost_bounds(source, redirects),
                )
                self.add_command(command)
            outcomes.append(self.variables)
        self.variables = outcomes[0] if len(outcomes) == 1 else merged(outcomes)

    def _run_builtin(self, words: Sequence[Word], directory: str) -> bool:
        """Apply a command that changes the shell's own state. Return whether it is one."""
        name = words[0].text
        operands = [word.text for word in words[1:] if not re.match(r"-.", word.text)]
        if name in ("cd", "pushd", "popd"):
            self._change_directory(name, operands[0] if operands else "~", directory)
        elif name == "shift":
            count = int(operands[0]) if operands and re.fullmatch(r"\d{1,4}", operands[0]) else 1
            values = self.variables.get(ARGUMENTS, (None,))
            self.variables[ARGUMENTS] = distinct(v and v[count:] for v in values)
        elif name in ("read", "mapfile", "readarray", "getopts"):
            self.variables.update(dict.fromkeys(operands, (UNKNOWN_VALUE,)))
        else:
            return False
        return True

    def _change_directory(self, program: str, target: str, directory: str) -> None:
        current = Word(directory, "$PWD", 0)
        stack = self.variables.get(_DIRECTORY_STACK, (None,))[-1] or ()
        if program == "popd":
            self.variables["PWD"] = (stack[-1:] or UNKNOWN_VALUE,)
            self.variables[_DIRECTORY_STACK] = (stack[:-1],)
        elif target == "-":
            self.variables["PWD"] = self.variables.get("OLDPWD", (UNKNOWN_VALUE,))
        else:
            self.variables["PWD"] = ((replace(current, text=join_path(directory, target)),),)
        if program == "pushd":
            self.variables[_DIRECTORY_STACK] = ((*stack, current),)
        self.variables["OLDPWD"] = ((current,),)

    def _call(
        self,
        name: str,
        arguments: tuple[Word, ...] | None,
        environment: Mapping[str, Word] | None = None,
    ) -> None:
        environment = environment or {}
        self._called.add(name)
        hidden = {key: self.variables.get(key, (None,)) for key in (ARGUMENTS, *environment)}
        self._running[name] = hidden
        self._export(environment)
        self.variables[ARGUMENTS] = (arguments,)
        self._visit(*self._functions[name])
        self.variables.update(self._running.pop(name))

    def _export(self, environment: Mapping[str, Word]) -> None:
        self.variables.update({name: ((word,),) for name, word in environment.items()})

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        before = dict(self.variables)
        yield
        self.variables = before


def _assignments(words: Sequence[Word]) -> dict[str, Word]:
    """Return the NAME=value words, as `env` and `sudo` take them."""
    matches = ((_ASSIGNMENT.match(word.text), word) for word in words)
    return {match[0][:-1]: suffix(word, match.end()) for match, word in matches if match}


def _inline_code(command: Command) -> Word | None:
    """Return the code in `sh -c CODE` or `sh <<END`, also behind `sudo` or `docker run`."""
    words = command.words
    for position, word in enumerate(words):
        if word.program in _SHELLS:
            rest = words[position + 1 :]
            for option, code in zip(rest, rest[1:]):
                if re.fullmatch(r"-[a-z]*c[a-z]*", option.text):
                    return code
            return command.heredoc
    return None


def _heredoc(source: Source, redirects: Sequence[Node]) -> Word | None:
    for redirect in redirects:
        for child in redirect.named_children:
            if child.type == "heredoc_body":
                return Word(source.text(child), UNKNOWN, source.line(child))
            if redirect.type == "herestring_redirect":
                return Expander(source, {}).unsplit(child)
    return None


def _is_output_run(source: Source, node: Node) -> bool:
    statement = node
    while statement.parent and statement.parent.type in ("pipeline", "redirected_statement"):
        statement = statement.parent
    rest_of_line = source.data[node.end_byte : node.end_byte + 500].partition(b"\n")[0]
    is_followed = statement != node or rest_of_line.lstrip().startswith((b">", b"<<"))
    return is_followed and bool(_RUNS_THE_OUTPUT.search(rest_of_line.decode(errors="replace")))


def _lost_bounds(source: Source, redirects: Sequence[Node]) -> tuple[Word, ...]:
    found = []
    for redirect in redirects:
        bound = re.match(r"[<>]=?\d[\w.*]*", source.text(redirect))
        before = source.data[max(0, redirect.start_byte - 200) : redirect.start_byte]
        name = re.search(rb"[\w.\[\],-]+\Z", before)
        if bound and name:
            text = name[0].decode() + bound[0]
            found.append(Word(text, text, source.line(redirect)))
    return tuple(found)
