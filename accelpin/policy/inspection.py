"""The facts about one wheel or installed package, with the evaluator's objections."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.rules import BuildKind
from accelpin.models.values import entity
from accelpin.policy.evaluator import Objection


@entity
class Inspection:
    name: NormalizedName
    version: Version
    location: str
    tags: tuple[str, ...]
    is_compatible: bool  # with the target's tags
    build: BuildKind | None
    library_count: int
    links: Mapping[str, Sequence[str]]  # the libraries of each known family
    platform: str
    objections: tuple[Objection, ...]

    @property
    def is_refused(self) -> bool:
        return any(objection.is_conclusive for objection in self.objections)
