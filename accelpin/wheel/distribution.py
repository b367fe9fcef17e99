"""A wheel on disk as the evaluator sees it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from packaging.utils import parse_wheel_filename

from accelpin.models.distribution import Distribution
from accelpin.models.errors import InvalidMetadataError
from accelpin.models.files import Library
from accelpin.models.metadata import parse_metadata
from accelpin.wheel.archive import InvalidArchiveError, open_wheel


@contextmanager
def open_distribution(path: Path) -> Iterator[Distribution]:
    """Open a wheel. Raises InvalidArchiveError or InvalidMetadataError, also while it is open."""
    name, version, _, _ = parse_wheel_filename(path.name)
    with open_wheel(path) as wheel:

        def read_libraries() -> list[Library]:
            with tempfile.TemporaryDirectory() as scratch:
                return wheel.libraries(Path(scratch))

        yield Distribution(
            name,
            path.name,
            version=version,
            metadata=parse_metadata(wheel.headers(name)),
            contents=cache(wheel.contents),
            libraries=cache(read_libraries),
        )


def libraries_of_wheel(path: Path) -> list[Library]:
    """Read the shared libraries of a wheel. A missing or damaged wheel has none."""
    try:
        with open_wheel(path) as wheel, tempfile.TemporaryDirectory() as scratch:
            return wheel.libraries(Path(scratch))
    except (InvalidArchiveError, InvalidMetadataError, OSError, ValueError):
        return []
