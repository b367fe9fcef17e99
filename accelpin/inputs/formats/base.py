"""What every input format implements: detect, read, edit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Origin, error
from accelpin.models.values import entity

if TYPE_CHECKING:
    from accelpin.inputs.edits import EditedText, FileEntry
    from accelpin.inputs.locks import LockDocument
    from accelpin.inputs.reqfile import RequestReader
    from accelpin.models.requirements import Change, Option, Request


@entity
class Part:
    """A set of requirements that can be installed by itself."""

    reader: RequestReader
    extra: str | None = None  # set if only this extra, or this group, brings the part in
    group: str | None = None
    options: tuple[Option, ...] = ()  # those on a script's command line
    created_later: frozenset[Origin] = frozenset()  # lines that name a file which a script makes

    def request(self) -> Request:
        """Return all that the part asks for."""
        request = self.reader.request()
        return replace(request, options=(*self.options, *request.options))


class InputFormat(ABC):
    """One format of files that list requirements. Only `name` and `read` have no default."""

    name: str
    is_lock = False  # if so, a file is installed as it is, through `open_lock`
    has_extras = False  # whether --extra applies
    shares_lines = False  # whether an edit changes one entry of a line, not the whole line

    def detect(self, path: str) -> bool:
        """Say whether a file has this format. Its name already matches the registry's pattern."""
        return True

    @abstractmethod
    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> str | None:
        """Add what `-r PATH` installs, and return the file's requires-python.

        An entry that cannot be read becomes a finding in the reader. Raises UsageError if the
        whole file cannot be used. `origin` is where the file was named.
        """

    def parts(self, path: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
        """For `check`, yield each set of requirements that can be installed by itself."""
        reader = new_reader()
        self.read(reader, path, origin=COMMAND_LINE, extras=())
        yield Part(reader)

    def comment_scopes(self, lines: Sequence[str]) -> Iterator[range]:
        """Yield each range of line numbers in which one ignore comment counts for all lines."""
        return iter(())

    def open_lock(self, path: str, variables: Mapping[str, str]) -> LockDocument:
        """Parse a file as a lock. Raises UsageError."""
        hint = f"create one with `accelpin lock -r {path}`"
        raise UsageError(error(Code.INVALID_LOCK, f"{path} is not a lock", hint=hint))

    def entries(self, text: str) -> list[FileEntry] | None:
        """List every value in a text, so that a caller can verify that an edit lost nothing.

        Returns None if the text is invalid, or if this format is never edited.
        """
        return None

    def edit(self, text: str, changes: Sequence[Change]) -> EditedText:
        """Apply the changes that this format can express, and keep all other text as it is.

        The text is valid, and still has its byte-order mark and its own line ends.
        """
        return text, []


class LockFormat(InputFormat):
    """A format that can be installed, but is not a list of requirements."""

    is_lock = True

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> None:
        message = f"{path} is a lock, and cannot be used here as a list of requirements"
        hint = f"install it with `accelpin sync {path}`, or specify the files it was created from"
        raise UsageError(error(Code.USAGE, message, hint=hint))
