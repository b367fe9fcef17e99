"""One install command, with what is needed to find its files and to report on its words."""

from __future__ import annotations

import os
from collections.abc import Callable

from accelpin.inputs import formats
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.shell.commands import Command
from accelpin.inputs.shell.installers import Invocation
from accelpin.inputs.shell.paths import Copy, ProjectPaths
from accelpin.inputs.shell.words import Word, join_path
from accelpin.inputs.unknown import UNKNOWN, unchecked
from accelpin.models.errors import UsageError
from accelpin.models.findings import Origin
from accelpin.models.urls import is_url
from accelpin.models.values import entity

GIVE_A_VALUE = "give the variable a literal value or a default in this file, as in ${NAME:-value}"


@entity
class InstallCommand:
    file: str
    reader: RequestReader  # gets what the command installs
    command: Command
    invocation: Invocation
    paths: ProjectPaths
    copies: tuple[Copy, ...] | None  # given for a command in a Dockerfile
    clones: dict[str, str]  # a directory, and the repository that was cloned into it

    def add_file(self, word: Word) -> None:
        """Add a file of requirements that the command names."""
        path = self.find_file(word)
        if path is None:
            return
        try:
            formats.add_file(self.reader, path, self.origin(word), self._extras(path))
        except UsageError as exc:
            self.report(word, exc.findings[0].message, f"run `accelpin check {path}`")

    def _extras(self, path: str) -> list[str]:
        if not formats.detect_format(path).has_extras:
            return []
        if self.invocation.values("all-extras"):
            return [part.extra for part in formats.parts_of(path, _offline_reader) if part.extra]
        return [word.text for word in self.invocation.values("extra")]

    def cloned_from(self, path: str) -> str | None:
        """Return the URL for a directory that the script has cloned."""
        absolute = self.paths.normalized(join_path(self.command.directory, path))
        for directory, url in reversed(self.clones.items()):
            if absolute == directory and directory != UNKNOWN:
                return url
            if absolute.startswith(f"{directory}/") and not absolute.endswith(".whl"):
                subdirectory = absolute.removeprefix(f"{directory}/")
                return None if UNKNOWN in subdirectory else f"{url}#subdirectory={subdirectory}"
        return None

    def find_file(self, word: Word) -> str | None:
        """Return a file's path or URL. Report it if it is not in the project."""
        if is_url(word.text) and word.is_known:
            return word.text
        path = self.find(word.text, os.path.isfile)
        if path is None:
            self.report_missing(word)
        return path

    def find(self, path: str, exists: Callable[[str], bool]) -> str | None:
        """Return the project's own path for a path in the command, if it has one."""
        if self.cloned_from(path):
            return None
        return self.paths.find(join_path(self.command.directory, path), self.copies, exists)

    def report_missing(self, word: Word) -> None:
        """Report a path that leads to none of the project's files."""
        if not word.is_known:
            self.report_unknown(word)
            return
        reason = "it was not found among the project's files"
        if UNKNOWN in join_path(self.command.directory, word.text):
            reason = "the directory that it is in is not known"
        hint = "correct the path; if it exists only later, add `# accelpin: ignore[unchecked]`"
        self.report(word, reason, hint)

    def report_unknown(self, word: Word) -> None:
        """Report a word that has a variable of unknown value."""
        self.report(word, "its value is known only when the script runs", GIVE_A_VALUE)

    def report(self, word: Word, reason: str, hint: str) -> None:
        """Report that a word was not checked."""
        self.reader.add(unchecked(word.written, reason, origin=self.origin(word), hint=hint))

    def origin(self, word: Word) -> Origin:
        """Return where a word is written."""
        return Origin(self.file, word.line or self.invocation.program.line)


def _offline_reader() -> RequestReader:
    return RequestReader({}, None)
