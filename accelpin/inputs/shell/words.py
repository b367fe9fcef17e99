"""Shell code as a syntax tree, and the expansion of its words."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Optional

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from accelpin.inputs.unknown import UNKNOWN
from accelpin.models.values import frozen

ARGUMENTS = "@"  # the variable that holds $1, $2 and so on
REPOSITORY_ROOT = "git rev-parse --show-toplevel"  # the variable that holds that command's output

_LANGUAGE = Language(tree_sitter_bash.language())
_SEPARATOR = "\ue001"  # where a word is split after its expansion
_MAX_WORD_LENGTH = 20_000
_WHOLE_LIST = re.compile(r'"\$(?:\{?([@1-9])\}?|\{(\w+)\[@\]\})"')
_PARAMETER = re.compile(
    r"\$\{?(?P<name>\w+|[@*])(?:\[(?P<index>[@*]|\d{1,4})\])?(?P<rest>.*)", re.S
)
_DEFAULT = re.compile(r":?[-=+?]")
_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")


@frozen
class Word:
    """One argument of a command."""

    text: str  # expanded, with UNKNOWN for each part that is known only when the code runs
    written: str
    line: int

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.text

    @property
    def program(self) -> str:
        """The name of the program, if this word is a path to one."""
        return self.text.rpartition("/")[2]


Value = Optional[tuple[Word, ...]]  # the items of a variable; None if the code has not set it


class Source:
    """Shell code, which may be put together from lines of a larger file."""

    def __init__(self, pieces: Iterable[tuple[int, str]]) -> None:
        """Each piece is a line number, and the text that comes from that line."""
        self._starts: list[int] = []
        self._lines: list[int] = []
        data = bytearray()
        for line, text in pieces:
            self._starts.append(len(data))
            self._lines.append(line)
            data += text.encode(errors="replace")
        self.data = bytes(data) + b"\n"
        self.root = Parser(_LANGUAGE).parse(self.data).root_node

    @classmethod
    def from_text(cls, text: str, first_line: int = 1) -> Source:
        """Parse consecutive lines."""
        return cls(enumerate((f"{line}\n" for line in text.split("\n")), start=first_line))

    def line(self, node: Node) -> int:
        """Return the line on which a node starts."""
        return self._lines[bisect_right(self._starts, node.start_byte) - 1]

    def text(self, node: Node) -> str:
        """Return a node as it is written."""
        return self.between(node.start_byte, node.end_byte)

    def between(self, start: int, end: int) -> str:
        """Return the text between two byte offsets."""
        return self.data[start:end].decode(errors="replace")


class Expander:
    """Expands words as the shell does, for one value of each variable."""

    def __init__(self, source: Source, variables: Mapping[str, Value]) -> None:
        self._source = source
        self._variables = variables

    def words(self, nodes: Sequence[Node]) -> list[Word]:
        """Expand the arguments of a command. Each may give any number of words."""
        words: list[Word] = []
        for group in self._adjacent(nodes):
            written = self._source.between(group[0].start_byte, group[-1].end_byte).strip()
            line = self._source.line(group[0])
            whole = _WHOLE_LIST.fullmatch(written)
            items = self._items(whole[1] or whole[2]) if whole else None
            if items is not None:
                words += items  # each keeps the line where it is written
                continue
            items = self._items(ARGUMENTS) if written in ("$@", "$*") else None
            if items is not None:
                words += (replace(item, text=text) for item in items for text in item.text.split())
                continue
            text = _bounded("".join(self._expand(node, quoted=False) for node in group))
            fields = [field for field in text.split(_SEPARATOR) if field]
            if not fields and written.startswith(('"', "'")):
                fields = [""]
            words += (Word(field, written, line) for field in fields)
        return words

    def unsplit(self, node: Node) -> Word:
        """Expand the value of an assignment, which is never split."""
        text = _bounded(self._expand(node, quoted=True)).replace(_SEPARATOR, " ")
        return Word(text, self._source.text(node), self._source.line(node))

    def _adjacent(self, nodes: Sequence[Node]) -> list[list[Node]]:
        """Group the nodes of each word. The parser ends a word at a line continuation."""
        groups: list[list[Node]] = []
        for node in nodes:
            gap = self._source.data[groups[-1][-1].end_byte : node.start_byte] if groups else None
            if gap in (b"", b"\\\n") and not self._source.text(node)[:1].isspace():
                groups[-1].append(node)
            else:
                groups.append([node])
        return groups

    def _expand(self, node: Node, quoted: bool) -> str:
        written = self._source.text(node)
        if node.type in ("word", "number", "variable_name"):
            return re.sub(r"\\\n|\\(.)", r"\1", written)
        if node.type == "raw_string":
            return written[1:-1]
        if node.type == "string":
            return self._string(node)
        if node.type in ("concatenation", "command_name"):
            return "".join(self._expand(child, quoted) for child in node.children)
        if node.type in ("simple_expansion", "expansion"):
            return self._parameter(node, quoted)
        if node.type == "command_substitution":
            return self._output(node)
        return UNKNOWN if node.is_named else written

    def _string(self, node: Node) -> str:
        text = ""
        position = node.start_byte + 1
        for child in node.children:
            if child.type in _EXPANSIONS:
                # The parser counts the spaces before an expansion as a part of it.
                written = self._source.text(child)
                start = child.start_byte + len(re.split(r"[$`]", written)[0].encode())
                text += _unescape(self._source.between(position, start))
                text += self._expand(child, quoted=True)
                position = child.end_byte
        return text + _unescape(self._source.between(position, node.end_byte - 1))

    def _items(self, name: str) -> Value:
        if name.isdecimal() and name != "0":
            arguments = self._variables.get(ARGUMENTS)
            if arguments is None or not all(word.is_known for word in arguments[: int(name[:9])]):
                return None  # an unknown argument may stand for any number of them
            return arguments[int(name[:9]) - 1 : int(name[:9])]
        return self._variables.get(ARGUMENTS if name == "*" else name)

    def _parameter(self, node: Node, quoted: bool) -> str:
        written = self._source.text(node)
        match = _PARAMETER.fullmatch(written[written.find("$") :])
        if match is None:
            return UNKNOWN
        value = self._value(match["name"], match["index"])
        rest = match["rest"].removesuffix("}")
        if operator := _DEFAULT.match(rest):
            is_set = value is not None and (value != "" or ":" not in operator[0])
            if operator[0].endswith("+"):
                # A variable that the code has not set may come from the environment.
                value = self._operand(node) if is_set or value is None else ""
            elif not is_set and not operator[0].endswith("?"):
                value = self._operand(node)
        elif rest and value is not None:
            value = _edited(value, rest)
        if value is None:
            return UNKNOWN
        return value if quoted else re.sub(r"\s", _SEPARATOR, value)

    def _value(self, name: str, index: str | None) -> str | None:
        items = self._items(name)
        if items is None:
            return None
        if name == "@" or index == "@":
            return _SEPARATOR.join(item.text for item in items)
        if name == "*" or index == "*":
            return " ".join(item.text for item in items)
        position = int(index or 0)
        return items[position].text if position < len(items) else ""

    def _operand(self, node: Node) -> str:
        """Expand WORD in ${NAME:-WORD} and its relatives."""
        operator = node.child_by_field_name("operator")
        if operator is None:
            return UNKNOWN
        text = ""
        position = operator.end_byte
        for child in node.children[:-1]:
            if child.start_byte >= position:
                text += self._source.between(position, child.start_byte)
                text += self._expand(child, quoted=True)
                position = child.end_byte
        return text

    def _output(self, node: Node) -> str:
        """Return the output of the commands that scripts use to find a directory or a program."""
        expander = self
        commands = _chain(node)
        for command in commands[:-1]:
            words = expander._command_words(command)
            if len(words) != 2 or words[0] != "cd":
                return UNKNOWN
            directory = Word(expander._absolute(words[1]), "", 0)
            expander = Expander(self._source, {**self._variables, "PWD": (directory,)})
        words = expander._command_words(commands[-1]) if commands else []
        if words == ["pwd"]:
            return expander._absolute(".")
        if words == ["git", "rev-parse"] and "--show-toplevel" in self._source.text(node):
            return self._value(REPOSITORY_ROOT, None) or UNKNOWN
        if len(words) != 2 or UNKNOWN in words[1]:
            return UNKNOWN
        program, argument = words
        if program == "dirname":
            return posixpath.dirname(argument.rstrip("/")) or "."
        if program in ("realpath", "readlink"):
            return expander._absolute(argument)
        return argument if program in ("which", "command", "echo") else UNKNOWN

    def _command_words(self, node: Node) -> list[str]:
        """Return a simple command's words, without its options."""
        if node.type != "command":
            return []
        texts = (self._expand(child, quoted=True) for child in node.named_children)
        return [text for text in texts if not text.startswith("-")]

    def _absolute(self, path: str) -> str:
        return join_path(self._value("PWD", None) or UNKNOWN, path)


def join_path(directory: str, path: str) -> str:
    """Return the path that a command means when it runs in a directory. It may be unknown."""
    if path.startswith(("~", UNKNOWN)):
        return UNKNOWN + path[1:]
    return directory if path == "." else posixpath.join(directory, path)


def suffix(word: Word, start: int) -> Word:
    """Return the end of a word, such as the value in --option=value."""
    return replace(word, text=word.text[start:])


def _chain(node: Node) -> list[Node]:
    """Flatten `a && b; c`, and leave out redirections."""
    if node.type in ("command_substitution", "list", "redirected_statement"):
        children = [child for child in node.named_children if child.type != "file_redirect"]
        return [command for child in children for command in _chain(child)]
    return [node]


def _bounded(text: str) -> str:
    return text if len(text) <= _MAX_WORD_LENGTH else UNKNOWN


def _unescape(text: str) -> str:
    return re.sub(r'\\\n|\\([$`"\\])', r"\1", text)


def _edited(value: str, operation: str) -> str:
    """Apply the operation of ${NAME#PREFIX}, ${NAME%SUFFIX} or ${NAME/OLD/NEW}."""
    operation = re.sub(r"""(["'])([\w .+-]*)\1""", r"\2", operation)  # quotes without effect
    if UNKNOWN in value or re.search(r"[$`\"'\\]", operation):
        return UNKNOWN
    if replacement := re.fullmatch(r"/(/?)([^/*?\[#%]+)(?:/(.*))?", operation):
        return value.replace(replacement[2], replacement[3] or "", -1 if replacement[1] else 1)
    removal = re.fullmatch(r"(##?|%%?)(.*)", operation)
    if removal is None:
        return UNKNOWN
    operator, pattern = removal.groups()
    cuts = list(range(len(value) + 1))
    if operator in ("##", "%"):
        cuts.reverse()
    for cut in cuts:
        if operator.startswith("#") and fnmatchcase(value[:cut], pattern):
            return value[cut:]
        if operator.startswith("%") and fnmatchcase(value[cut:], pattern):
            return value[:cut]
    return value
