"""setup.py and setup.cfg. Each stands for both, because setuptools reads them together."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence

from accelpin.inputs.formats.base import InputFormat, Part
from accelpin.inputs.formats.code import read_code
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.setuptools.project import SetuptoolsProject, needs_a_build
from accelpin.models.errors import UsageError
from accelpin.models.findings import Origin


class SetuptoolsFormat(InputFormat):
    name = "setuptools"

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> None:
        raise needs_a_build(path)

    def parts(self, path: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
        read_code(path)  # the file that was named must exist, unlike the other one
        project = SetuptoolsProject(os.path.dirname(path))
        for extra in (None, *project.extras):
            reader = new_reader()
            project.add_dependencies(reader)
            project.add_extras(reader, [extra] if extra else [])
            yield Part(reader, extra=extra)
        reader = new_reader()
        project.add_build_requirements(reader)
        yield Part(reader)
        if project.errors:
            raise UsageError(*project.errors)


FORMAT = SetuptoolsFormat()
