"""A project whose requirements are in setup.py, in setup.cfg, or in both."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from accelpin.inputs.formats.code import read_code, too_large
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.setuptools import setup_cfg, setup_py
from accelpin.inputs.setuptools.values import Item, Shape, Value
from accelpin.inputs.unknown import UNKNOWN, add_known_part, unchecked
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Finding, Origin, error

_READERS = {"setup.cfg": setup_cfg.read_arguments, "setup.py": setup_py.read_arguments}
_NAME_AND_EXTRAS = re.compile(r"([\w.-]+)\s*\[([^\]]*)\]\s*(?:;(.*))?")
_HINT = "write a literal list, or check a file that names this directory with --resolve --build"


class SetuptoolsProject:
    """Each `add_*` method adds one part's requirements to a reader."""

    def __init__(self, directory: str) -> None:
        self.errors: list[Finding] = []  # one for each file that cannot be read
        self._directory = directory
        self._notes: list[Finding] = []
        self._texts: dict[str, list[str]] = {}
        arguments = Value.either(self._read_files())
        self._arguments = arguments
        self._extras = self._argument("extras_require")
        self._name = canonicalize_name(self._argument("name").text or "")
        # A key may have a marker, as in "gpu:os_name=='posix'", and then needs no name.
        names = (key.partition(":")[0].strip() for key in self._extras.entries)
        self.extras = [name for name in dict.fromkeys(names) if name]

    @property
    def has_dependencies(self) -> bool:
        """Whether installing the project may install anything else."""
        listed = self._argument("install_requires").items
        return bool(listed or self._arguments.items or self.errors or self._is_pbr)

    @property
    def _is_pbr(self) -> bool:
        return "pbr" in self._arguments.entries

    def add_dependencies(self, reader: RequestReader) -> None:
        """Add `install_requires`, and a finding for all that could not be read."""
        reader.texts.update(self._texts)
        reader.add(*self.errors, *self._notes)
        for item in self._arguments.items:
            reason = "they are known only when setup.py runs"
            reader.add(unchecked("the dependencies", reason, origin=item.origin, hint=_HINT))
        items = self._argument("install_requires").items
        if self._is_pbr:  # pbr reads this file by itself
            path = os.path.join(self._directory, "requirements.txt")
            items = [*items, Item(path, Origin(list(self._texts)[-1], 1), is_file=True)]
        self._add_items(reader, items, parents=())
        self._add_extra(reader, "", parents=())

    def add_extras(self, reader: RequestReader, extras: Iterable[str]) -> None:
        """Add some of `extras_require`, and a finding if not all of its keys are known."""
        reader.texts.update(self._texts)
        for item in self._extras.items:
            reason = "some are known only when setup.py runs"
            reader.add(unchecked("the extras", reason, origin=item.origin, hint=_HINT))
        for extra in extras:
            self._add_extra(reader, extra, parents=())

    def add_build_requirements(self, reader: RequestReader) -> None:
        """Add `setup_requires`."""
        self._add_items(reader, self._argument("setup_requires").items, parents=())

    def _read_files(self) -> Iterator[Value]:
        for name, read_arguments in _READERS.items():
            path = os.path.join(self._directory, name)
            if not os.path.isfile(path):
                continue
            try:
                text = read_code(path)
                if text is None:
                    self._notes.append(too_large(path))
                    continue
                self._texts[path] = text.split("\n")
                yield read_arguments(text, path)
            except UsageError as exc:
                self.errors += exc.findings

    def _argument(self, name: str) -> Value:
        return self._arguments.entries.get(name) or Value(Shape.LIST)

    def _add_extra(self, reader: RequestReader, extra: str, parents: tuple[str, ...]) -> None:
        wanted = canonicalize_name(extra.strip())
        if wanted in parents:
            return
        for key, value in self._extras.entries.items():
            name, _, marker = key.partition(":")
            if canonicalize_name(name.strip()) == wanted:
                self._add_items(reader, value.items, (*parents, wanted), marker)

    def _add_items(
        self,
        reader: RequestReader,
        items: Iterable[Item],
        parents: tuple[str, ...],
        marker: str = "",
    ) -> None:
        """`parents` are the extras that lead here. `marker` is on top of each item's own."""
        for item in items:
            with ExitStack() as blocks:
                for text in filter(str.strip, (*item.markers, marker)):
                    blocks.enter_context(reader.under_marker(_marker(reader, text, item.origin)))
                if item.is_file:
                    _add_file(reader, item)
                    continue
                for line in item.lines():
                    self._add_line(reader, line, parents)

    def _add_line(self, reader: RequestReader, line: Item, parents: tuple[str, ...]) -> None:
        reference = _NAME_AND_EXTRAS.fullmatch(line.text)
        if reference and canonicalize_name(reference[1]) == self._name:  # as in all = me[a,b]
            with reader.under_marker(_marker(reader, reference[3] or "", line.origin)):
                for extra in reference[2].split(","):
                    self._add_extra(reader, extra, parents)
        elif UNKNOWN in line.text:
            has_name = add_known_part(reader, line.text, line.origin)
            subject = f"the version in {line.text}" if has_name else "this list of requirements"
            reason = "it is known only when setup.py runs"
            reader.add(unchecked(subject, reason, origin=line.origin, hint=_HINT))
        else:
            reader.add_argument(line.text, origin=line.origin)


def beside(pyproject: str) -> SetuptoolsProject | None:
    """Return the setup.py and setup.cfg beside a pyproject.toml, if there are any."""
    directory = os.path.dirname(pyproject)
    if any(os.path.isfile(os.path.join(directory, name)) for name in _READERS):
        return SetuptoolsProject(directory)
    return None


def needs_a_build(path: str) -> UsageError:
    """Return the error for `-r PATH`, where setuptools decides the dependencies."""
    directory = os.path.dirname(path) or "."
    if not directory.startswith((".", "/")):
        directory = f"./{directory}"
    hint = f"replace `-r {path}` with `--only-deps {shlex.quote(directory)}`"
    if not any(os.path.isfile(f"{directory}/{name}") for name in ("setup.py", "pyproject.toml")):
        hint = f"add an empty pyproject.toml beside it, and {hint}"
    message = f"the dependencies in {path} are known only through the project's build"
    return UsageError(error(Code.USAGE, message, hint=hint))


def _add_file(reader: RequestReader, item: Item) -> None:
    path = os.path.relpath(item.text) if "\0" not in item.text else "?"
    if os.path.isfile(path):
        reader.add_file(path, origin=item.origin)
    else:
        hint = "check the path; it is relative to the project's directory"
        reader.add(unchecked(path, "there is no such file", origin=item.origin, hint=hint))


def _marker(reader: RequestReader, text: str, origin: Origin) -> Marker | None:
    try:
        return Marker(text) if text.strip() else None
    except InvalidMarker:
        hint = 'values are quoted, as in python_version < "3.12"'
        message = f"the marker {text.strip()!r} is invalid"
        reader.add(error(Code.INVALID_REQUIREMENT, message, origin=origin, hint=hint))
        return None
