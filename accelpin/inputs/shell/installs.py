"""Which of a script's commands install something."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator

from accelpin.inputs.formats.base import Part
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.shell.commands import Command, CommandFinder
from accelpin.inputs.shell.conda_commands import conda_part
from accelpin.inputs.shell.install_command import GIVE_A_VALUE, InstallCommand
from accelpin.inputs.shell.installers import Action, Invocation, parse_invocation, parse_uv_run
from accelpin.inputs.shell.paths import Copy, ProjectPaths
from accelpin.inputs.shell.pip_commands import pip_part
from accelpin.inputs.shell.words import join_path
from accelpin.inputs.unknown import UNKNOWN, unchecked
from accelpin.models.findings import Finding, Origin
from accelpin.models.urls import is_url

_INSTALL_IN_TEXT = re.compile(r"\b(?:pip[\d.]*|conda|(?:micro)?mamba)\W+(?:-\S+\s+)*install\b")
_INSTALL_IN_NAME = re.compile(r"(?:pip|conda|mamba)\w*install", re.IGNORECASE)
_PRINTS_TEXT = re.compile(
    r"echo|print|log|warn|err|info|die|fail|fatal|msg|usage|^(?:cat|tee|e?grep|sed|awk|:)$", re.I
)


class InstallReader:
    """Turns the commands of one file into parts: one for each command that installs something."""

    def __init__(self, file: str, new_reader: Callable[[], RequestReader]) -> None:
        self.paths = ProjectPaths(file)
        self._file = file
        self._new_reader = new_reader
        self._clones: dict[str, str] = {}  # a directory, and the repository that was cloned into it

    def parts(self, found: CommandFinder, copies: tuple[Copy, ...] | None = None) -> Iterator[Part]:
        """`copies` are given for the commands of a Dockerfile."""
        findings = list(found.findings)
        for command in found.commands:
            is_message = bool(_PRINTS_TEXT.search(command.words[0].program))
            invocation = None if is_message else parse_invocation(command.words)
            if not is_message and (uv_run := parse_uv_run(command.words)):
                yield self._part(uv_run, command, copies)
            if invocation and invocation.action is Action.GIT_CLONE:
                self._record_clone(invocation, command)
            elif invocation:
                yield self._part(invocation, command, copies)
            elif command.is_output_run or not is_message:
                findings += self._hidden_installs(command)
        if findings:
            reader = self._new_reader()
            reader.add(*findings)
            yield Part(reader)

    def _part(
        self, invocation: Invocation, command: Command, copies: tuple[Copy, ...] | None
    ) -> Part:
        install = InstallCommand(
            file=self._file,
            reader=self._new_reader(),
            command=command,
            invocation=invocation,
            paths=self.paths,
            copies=copies,
            clones=self._clones,
        )
        is_conda = invocation.action in (Action.CONDA_INSTALL, Action.CONDA_CONFIG)
        return conda_part(install) if is_conda else pip_part(install)

    def _record_clone(self, invocation: Invocation, command: Command) -> None:
        if not invocation.operands:
            return
        url, *rest = (word.text for word in invocation.operands)
        name = posixpath.basename(url.rstrip("/")).removesuffix(".git")
        directory = join_path(command.directory, rest[0] if rest else name)
        if is_url(url) and UNKNOWN not in url:
            branches = [word.text for word in invocation.values("branch") if word.is_known]
            revision = f"@{branches[-1]}" if branches else ""
            self._clones[self.paths.normalized(directory)] = f"git+{url}{revision}"

    def _hidden_installs(self, command: Command) -> Iterator[Finding]:
        """Report a command that may run an installer in a way that cannot be followed."""
        first = command.words[0]
        has_install = "install" in [word.text for word in command.words[1:2]]
        if first.program == UNKNOWN and (has_install or _INSTALL_IN_NAME.search(first.written)):
            reason = f"the value of {first.written} is not known"
            origin = Origin(self._file, first.line)
            yield unchecked("this command", reason, origin=origin, hint=GIVE_A_VALUE)
        for word in filter(None, (*command.words, command.heredoc)):
            if match := _INSTALL_IN_TEXT.search(word.text):
                origin = Origin(self._file, word.line + word.text.count("\n", 0, match.start()))
                reason = f"it is text that is given to {first.written}"
                hint = "run the command directly, or move its requirements to a requirements file"
                yield unchecked("this install command", reason, origin=origin, hint=hint)
