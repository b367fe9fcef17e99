"""What is known about one file or installed package, for the evaluator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import Contents, CoreMetadata, Library
from accelpin.models.values import entity, frozen


@entity
class Distribution:
    """Each command gives the facts that it has. The slow ones are functions, called on demand."""

    name: NormalizedName
    title: str  # its file name, or another name for messages
    version: Version | None = None
    metadata: CoreMetadata | None = None
    dependencies: Sequence[Requirement] = ()  # those that the resolver has not evaluated
    contents: Callable[[], Contents] | None = None
    libraries: Callable[[], Sequence[Library]] | None = None
    build_backend: str | None = None  # of a source tree
    is_built_here: bool = False
    is_installed: bool = False

    @property
    def label(self) -> str | None:
        """The local version label, such as cu121."""
        return self.version.local if self.version else None


@frozen
class BuiltWheel:
    """The result of building a source tree."""

    wheel: Path
    editable_directory: Path | None  # contains the libraries of an editable install
