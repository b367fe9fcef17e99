"""accelpin's other lock format: hashed requirements, below a header of TOML in comments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.inputs.formats.base import InputFormat
from accelpin.inputs.locks import (
    LockDocument,
    as_string,
    as_strings,
    invalid_lock,
    version_in_filename,
)
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_head
from accelpin.models.errors import UsageError
from accelpin.models.filenames import split_filename
from accelpin.models.files import PUBLIC, FileKind
from accelpin.models.findings import Code, Origin
from accelpin.models.lock import HEADER_MARK, LockedPackage, LockSelection
from accelpin.models.requirements import Request, RequirementLine
from accelpin.models.target import TargetPython
from accelpin.models.toml import Toml

_MARK = HEADER_MARK.strip()
_HEADER = re.compile(rf"^{_MARK}\s*\[tool\.accelpin\]", re.MULTILINE)


class HashedLockFormat(InputFormat):
    name = "hashed-lock"
    is_lock = True

    def detect(self, path: str) -> bool:
        return _HEADER.search(read_head(path)) is not None

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> None:
        reader.add_file(path, origin=origin)

    def open_lock(self, path: str, variables: Mapping[str, str]) -> LockDocument:
        return HashedLockDocument(path, variables)


FORMAT = HashedLockFormat()


class HashedLockDocument(LockDocument):
    """Hashed requirements. They are for one target, so every line applies."""

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        reader = RequestReader(variables, fetch=None)
        reader.add_file(path)
        request = reader.request()
        if any(finding.is_error for finding in request.findings):
            raise UsageError(*request.findings)
        lines = reader.texts.get(path, [])
        # The other lines become empty, so that the header's lines keep their numbers.
        header = (line.removeprefix(_MARK) if line.startswith(_MARK) else "" for line in lines)
        super().__init__(Toml("\n".join(header), path, Code.INVALID_LOCK), lines, variables)
        self._request = request

    def request(self, selection: LockSelection) -> Request:
        return self._request

    def packages(
        self, target: TargetPython | None, selection: LockSelection
    ) -> Iterator[LockedPackage]:
        sources = self.table.get("origins", {})
        requested = as_strings(self.table.get("requested", []))
        signed = as_strings(self.table.get("signed", []))
        for line in self._request.requirements:
            name = _name(line)
            version = _version(line)
            if not (line.hashes and name and (version or line.url)):
                message = f"{line.text} must be pinned with == and have a hash, as it is in a lock"
                raise invalid_lock(message, line.origin)
            is_wheel = line.url is None or line.url.filename.endswith(".whl")
            yield LockedPackage(
                name=name,
                version=version,
                kind=FileKind.WHEEL if is_wheel else FileKind.SDIST,
                url=line.url,
                source=as_string(sources.get(name, PUBLIC)),
                hashes=line.hashes,
                origin=line.origin,
                signed=name in signed,
                requested=name in requested,
                build_settings=line.build_settings,
            )


def _name(line: RequirementLine) -> NormalizedName | None:
    if line.name or line.url is None:
        return line.name
    parts = split_filename(line.url.filename)
    return parts[0] if parts else None


def _version(line: RequirementLine) -> Version | None:
    if line.url:
        return version_in_filename(line.url)
    for clause in line.specifier:
        if clause.operator == "==" and "*" not in clause.version:
            return Version(clause.version)
    return None
