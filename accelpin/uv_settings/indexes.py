"""Write accelpin's sources as uv's indexes."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName

from accelpin.models.errors import OperationError, UsageError
from accelpin.models.files import PUBLIC, SDIST_SUFFIXES, IndexLayout, IndexLocation, Source
from accelpin.models.findings import Code, Finding, error, note
from accelpin.models.secrets import Secrets
from accelpin.models.urls import SafeUrl
from accelpin.resolution.problem import Problem
from accelpin.uv_settings.discovery import INDEX_PREFIX


@dataclass
class Routes:
    """The indexes to write, and the packages that must come from each."""

    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # by name
    urls: dict[str, SafeUrl] = field(default_factory=dict)  # by name
    index_of: dict[NormalizedName, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


class IndexWriter:
    """Describes sources for a pyproject.toml in `directory`. Methods raise UsageError."""

    def __init__(self, problem: Problem, directory: Path, secrets: Secrets) -> None:
        self._problem = problem
        self._directory = directory
        self._secrets = secrets
        self.routes = Routes()

    def add_vendor_sources(self, names: Iterable[NormalizedName], sdk: str | None) -> None:
        """Add an explicit index for each source of these packages."""
        policy = self._problem.policy
        by_source: dict[Source, list[NormalizedName]] = {}
        for name in names:
            if binding := policy.binding(name):
                source = policy.source(binding, sdk, self._problem.primary)
                by_source.setdefault(source, []).append(name)
        for source, packages in by_source.items():
            if source.name == PUBLIC:
                continue
            url = source.locations[0].url
            table = self._add(source.name, url)
            table["explicit"] = True
            if self._is_flat(source.name, url, packages):
                table["format"] = "flat"
            self.routes.index_of.update(dict.fromkeys(packages, table["name"]))

    def add_public_index(self, url: SafeUrl) -> None:
        """Make an index uv's default one."""
        self._add(PUBLIC, url)["default"] = True

    def _add(self, source: str, url: SafeUrl) -> dict[str, Any]:
        name = INDEX_PREFIX + re.sub(r"[^A-Za-z0-9]+", "-", source).strip("-")
        variable = "UV_INDEX_" + name.upper().replace("-", "_")
        credentials = f"set {variable}_USERNAME and {variable}_PASSWORD, or use ~/.netrc"
        if not url.is_plain or self._secrets.occur_in(url.address):
            message = f"the URL of the source {source} may contain a secret, so it is not written"
            hint = f"use a URL without a query or a token; for uv, {credentials}"
            raise UsageError(error(Code.CREDENTIALS, message, hint=hint))
        if url.userinfo:
            message = f"the credentials of the source {source} are not written"
            self.routes.findings.append(note(Code.CREDENTIALS, message, hint=credentials))
        address = url.address
        if url.is_local:
            address = str(url.path)
            if url.path.is_relative_to(self._directory):
                address = os.path.join(".", os.path.relpath(url.path, self._directory))
        self.routes.urls[name] = url
        self.routes.tables[name] = {"name": name, "url": address}
        return self.routes.tables[name]

    def _is_flat(self, source: str, url: SafeUrl, names: Collection[NormalizedName]) -> bool:
        """accelpin finds out how a source lists its files. uv has to be told."""
        if url.filename.endswith((".whl", *SDIST_SUFFIXES)):
            raise _unusable(source, "it is a single file")
        if url.is_local:
            directories = [url.path / name for name in names if (url.path / name).is_dir()]
            if not all((directory / "index.html").is_file() for directory in directories):
                raise _unusable(
                    source, "it has a subdirectory for each package, without index.html"
                )
            return not directories
        if url.filename.endswith((".html", ".htm")):
            return True
        as_links = Source(source, (IndexLocation(url, IndexLayout.LINKS),))
        as_index = Source(source, (IndexLocation(url, IndexLayout.INDEX),))
        return not self._lists_any(as_index, names) and self._lists_any(as_links, names)

    def _lists_any(self, source: Source, names: Iterable[NormalizedName]) -> bool:
        for name in names:
            try:
                if self._problem.repository.listing(name, source).versions:
                    return True
            except OperationError:
                continue  # a server may refuse a page that it does not have
        return False


def _unusable(source: str, cause: str) -> UsageError:
    message = f"uv cannot use the source {source} as an index: {cause}"
    hint = f"put the wheels directly into one directory, and pass --source {source}=DIRECTORY"
    return UsageError(error(Code.UV_LIMIT, message, hint=hint))
