"""Which installed packages conda owns, according to the environment's conda-meta directory.

A package's INSTALLER file does not tell: conda's copy has whatever the package's build left there.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.target import CondaPackage

_METADATA_SUFFIXES = (".dist-info", ".egg-info", ".egg", ".egg-link")
_SITE = "site-packages/"
_DEPTH = 3  # of PREFIX/lib/python3.X/site-packages


class CondaRecords:
    """conda's records for one site directory. They can be many megabytes, so are read on demand."""

    def __init__(self, site: Path) -> None:
        self._site = site

    def owner(self, entry: str) -> CondaPackage | None:
        """Return the conda package that has a dist-info, egg-info or egg of this file name."""
        return self._owners.get(entry)

    def has_project(self, name: NormalizedName) -> bool:
        """Whether conda has installed any version of a project, even if it is gone since."""
        return any(
            canonicalize_name(Path(entry).stem.partition("-")[0]) == name for entry in self._owners
        )

    @cached_property
    def _owners(self) -> dict[str, CondaPackage]:
        owners = {}
        for package in self._packages():
            for entry in {path.partition("/")[0] for path in package.files}:
                if entry.endswith(_METADATA_SUFFIXES):
                    owners[entry] = package
        return owners

    def _packages(self) -> Iterator[CondaPackage]:
        parents = self._site.parents
        if len(parents) < _DEPTH:
            return
        for path in sorted((parents[_DEPTH - 1] / "conda-meta").glob("*.json")):
            try:
                record = json.loads(path.read_bytes())
                # The part before site-packages varies: some records of noarch packages lack it.
                files = [name.partition(_SITE)[2] for name in record["files"] if _SITE in name]
                yield CondaPackage(str(record["name"]), frozenset(files))
            except (OSError, ValueError, KeyError, TypeError, AttributeError):
                continue  # conda itself reports a damaged record
