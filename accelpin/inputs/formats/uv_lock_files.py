"""The file, directory or commit of one package in uv.lock."""

from __future__ import annotations

from dataclasses import replace
from urllib.parse import parse_qsl, unquote

from packaging.utils import canonicalize_name

from accelpin.inputs.formats.project_lock import hash_of, version_of
from accelpin.inputs.locks import (
    WheelChooser,
    no_file_for_target,
)
from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.values import git_url, location, with_subdirectory
from accelpin.models.errors import UsageError
from accelpin.models.files import DIRECT, FileKind
from accelpin.models.findings import Origin
from accelpin.models.lock import LockedPackage
from accelpin.models.requirements import FormatControl
from accelpin.models.urls import SafeUrl


class UvFileReader:
    """Reads packages for one target. If `is_lenient`, a package may have no file for it."""

    def __init__(
        self, directory: str, chooser: WheelChooser, source_only: FormatControl, *, is_lenient: bool
    ) -> None:
        self._directory = directory
        self._chooser = chooser
        self._source_only = source_only
        self._is_lenient = is_lenient

    def package(self, table: Table, origin: Origin) -> LockedPackage:
        """Read a package that is not virtual. Raises UsageError or PolicyError."""
        source = table.table("source")
        package = LockedPackage(
            name=canonicalize_name(table.required("name")),
            version=version_of(table),
            kind=FileKind.DIRECTORY,
            url=None,
            source=DIRECT,
            origin=origin,
        )
        if "registry" in source:
            return self._from_registry(package, table)
        if "git" in source:
            return _from_git(package, source)
        if "editable" in source or "directory" in source:
            path = source.string("editable") or source.required("directory")
            url = location(path, self._directory)
            return replace(package, url=url, editable="editable" in source)
        url = location(source.string("url") or source.required("path"), self._directory)
        files = table.tables("wheels") or table.tables("sdist")
        url = with_subdirectory(url, source.string("subdirectory"))
        return _with_file(package, url, files[0] if files else None)

    def _from_registry(self, package: LockedPackage, table: Table) -> LockedPackage:
        index = location(table.table("source").required("registry"), self._directory)
        wheels = {_filename(wheel): wheel for wheel in table.tables("wheels")}
        sdists = table.tables("sdist")
        if package.version is None or not (wheels or sdists or self._is_lenient):
            raise table.invalid("version" if package.version is None else "wheels", "is missing")
        source_only = self._source_only.value_for(package.name)
        best = self._chooser.best(wheels) if not source_only else None
        fitting = [wheels[best]] if best else []
        if source_only is not False:
            fitting += sdists
        if not fitting and not self._is_lenient:
            assert self._chooser.target
            raise no_file_for_target(table.toml.file, self._chooser.target, package)
        package = replace(package, source=None, index=index, fits=bool(fitting))
        files = [*fitting, *wheels.values(), *sdists]
        if not files:
            return replace(package, kind=FileKind.WHEEL)
        if "url" in files[0]:
            url = SafeUrl.parse(files[0].required("url"))
        else:
            url = location(files[0].required("path"), str(index.path))
        return _with_file(package, url, files[0])


def _filename(file: Table) -> str:
    text = file.string("url") or file.string("path") or file.required("filename")
    return unquote(text.partition("?")[0].partition("#")[0].rpartition("/")[2])


def _with_file(package: LockedPackage, url: SafeUrl, file: Table | None) -> LockedPackage:
    file_hash = hash_of(file) if file else None
    size = file.data.get("size") if file else None
    return replace(
        package,
        kind=FileKind.WHEEL if url.filename.endswith(".whl") else FileKind.SDIST,
        url=url,
        hashes=frozenset([file_hash] if file_hash else []),
        size=size if isinstance(size, int) else None,
    )


def _from_git(package: LockedPackage, source: Table) -> LockedPackage:
    address, _, commit = source.required("git").partition("#")
    repository, _, query = address.partition("?")
    parameters = dict(parse_qsl(query))
    if not commit:
        raise source.invalid("git", "has no commit")
    for key in ("lfs", "path"):
        if key in parameters:
            hint = f"get {package.name} yourself, make its source a path, and lock again"
            raise UsageError(source.unsupported("git", hint, f"{key} in a git source"))
    return replace(
        package,
        kind=FileKind.GIT,
        url=git_url(repository, commit, parameters.get("subdirectory")),
        commit=commit,
        revision=parameters.get("rev") or parameters.get("tag") or parameters.get("branch"),
    )
