"""Several installs that are undone together."""

from __future__ import annotations

from collections.abc import Mapping

from accelpin.models.values import frozen


@frozen
class Series:
    """The part that one install has in a series."""

    id: str  # the same for all its installs
    files: Mapping[str, str]  # to write with this install, by their paths in the site directory
