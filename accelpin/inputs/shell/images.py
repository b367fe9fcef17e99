"""The install commands of a Dockerfile, with the variables and files that each one sees."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from accelpin.inputs.formats.base import Part
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.shell.commands import Command, CommandFinder
from accelpin.inputs.shell.installs import InstallReader
from accelpin.inputs.shell.instructions import Instruction, instructions
from accelpin.inputs.shell.paths import Copy
from accelpin.inputs.shell.variables import Variables, literal
from accelpin.inputs.shell.words import Expander, Source, Word, join_path
from accelpin.inputs.unknown import UNKNOWN
from accelpin.models.values import frozen

_ONLY_A_HEREDOC = re.compile(r"""<<-?\s*["']?[\w.-]+["']?""")


@frozen
class _Stage:
    """What the instructions since FROM have set."""

    variables: Variables
    directory: str = "/"
    copies: tuple[Copy, ...] = ()

    def expand(self, text: str) -> str:
        """Substitute variables, which Docker writes as the shell does."""
        if "$" not in text:
            return text
        quoted = re.sub(r'(["`\\])', r"\\\1", text)
        source = Source.from_text(f'x="{quoted}"')
        value = source.root.children[0].child_by_field_name("value")
        if value is None or source.root.has_error:
            return UNKNOWN
        chosen = {name: values[0] for name, values in self.variables.items()}
        return Expander(source, chosen).unsplit(value).text


def image_parts(path: str, text: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
    """Yield a part for each install command in a Dockerfile. Raises UsageError."""
    installs = InstallReader(path, new_reader)
    stage = _Stage({})
    before_from: _Stage | None = None  # a stage sees these ARGs only if it declares them again
    stages: dict[str, _Stage] = {}
    name = ""
    for instruction in instructions(text, path):
        keyword = instruction.keyword
        if keyword == "FROM":
            before_from = before_from or stage
            stages[name] = stage
            words = before_from.expand(instruction.text).lower().split() or [UNKNOWN]
            stage = stages.get(words[0], _Stage({}))
            name = words[2] if len(words) > 2 else ""
        elif keyword in ("ARG", "ENV"):
            stage = _with_variables(stage, instruction, before_from or stage)
        elif keyword == "WORKDIR":
            directory = stage.expand(instruction.text.strip("\"'"))
            stage = replace(stage, directory=join_path(stage.directory, directory))
        elif keyword in ("COPY", "ADD"):
            stage = replace(stage, copies=(*stage.copies, *_copies(stage, instruction)))
        if keyword in ("RUN", "CMD", "ENTRYPOINT") or instruction.heredocs:
            finder = _find_commands(path, stage, instruction)
            yield from installs.parts(finder, (*stage.copies, *_mounts(stage, instruction)))


def _with_variables(stage: _Stage, instruction: Instruction, outer: _Stage) -> _Stage:
    words = _words(instruction)
    if instruction.keyword == "ENV" and words and "=" not in words[0]:  # the form ENV NAME value
        words = [f"{words[0]}={' '.join(words[1:])}"]
    variables = dict(stage.variables)
    for word in words:
        name, equals, value = word.partition("=")
        if equals:
            variables[name] = literal(stage.expand(value), _line_of(name, instruction))
        elif name in outer.variables:
            variables.setdefault(name, outer.variables[name])
    return replace(stage, variables=variables)


def _copies(stage: _Stage, instruction: Instruction) -> list[Copy]:
    words = [stage.expand(word) for word in _words(instruction)]
    if len(words) < 2 or any(flag.startswith("from=") for flag in instruction.flags):
        return []
    destination = join_path(stage.directory, words[-1])
    return [Copy(source.strip("/"), destination) for source in words[:-1]]


def _mounts(stage: _Stage, instruction: Instruction) -> Iterator[Copy]:
    for flag in instruction.flags:
        name, _, value = flag.partition("=")
        if name != "mount":
            continue
        fields = dict(field.partition("=")[::2] for field in stage.expand(value).split(","))
        source = fields.get("source") or fields.get("src") or "."
        target = fields.get("target") or fields.get("dst") or fields.get("destination")
        if target and fields.get("type", "bind") == "bind" and "from" not in fields:
            yield Copy(source.strip("/"), join_path(stage.directory, target))


def _find_commands(path: str, stage: _Stage, instruction: Instruction) -> CommandFinder:
    finder = CommandFinder(path, {**stage.variables, "PWD": literal(stage.directory)})
    heredocs = instruction.heredocs
    is_script = bool(heredocs) and _ONLY_A_HEREDOC.fullmatch(instruction.text) is not None
    if instruction.keyword in ("COPY", "ADD") or (is_script and _is_another_language(instruction)):
        program = Word(instruction.keyword, instruction.keyword, instruction.line)
        body = Word("".join(text for _, text in heredocs), "", heredocs[0][0])
        finder.commands.append(Command((program,), stage.directory, {}, heredoc=body))
    elif is_script:
        finder.add_script(Source(heredocs[:-1] or heredocs))
    elif arguments := _json_form(instruction):
        words = tuple(Word(text, text, _line_of(f'"{text}', instruction)) for text in arguments)
        environment = {name: values[0][0] for name, values in stage.variables.items() if values[0]}
        finder.add_command(Command(words, stage.directory, environment))
    else:
        finder.add_script(Source([*instruction.arguments, (instruction.line, "\n"), *heredocs]))
    return finder


def _is_another_language(instruction: Instruction) -> bool:
    first_line = instruction.heredocs[0][1].strip()
    return first_line.startswith("#!") and not re.search(r"sh\b", first_line)


def _json_form(instruction: Instruction) -> list[str] | None:
    if not instruction.text.startswith("["):
        return None
    try:
        items = json.loads(instruction.text)
    except (ValueError, RecursionError):
        return None
    return items if all(isinstance(item, str) for item in items) else None


def _words(instruction: Instruction) -> list[str]:
    try:
        return _json_form(instruction) or shlex.split(instruction.text)
    except ValueError:  # an open quote
        return instruction.text.split()


def _line_of(text: str, instruction: Instruction) -> int:
    """Return the first line of an instruction that has some text at the start of a word."""
    pattern = re.compile(rf"(?<!\w){re.escape(text)}(?![\w-])")
    for number, piece in instruction.arguments:
        if pattern.search(piece):
            return number
    return instruction.line
