"""Names that the torch family has removed, and that no other module has."""

from __future__ import annotations

import importlib.util
import itertools
import operator
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

PY37 = sys.version_info >= (3, 7)
STRING_CLASSES = (str, bytes)


def accumulate(iterable: Iterable[Any], fn: Callable[..., Any] = operator.add) -> Iterator[Any]:
    """itertools.accumulate, with torch's name for the second argument."""
    return itertools.accumulate(iterable, fn)


def set_audio_backend(backend: str | None) -> None:
    """Do nothing, as in torchaudio 2.8."""


def get_audio_backend() -> None:
    """Return None, as in torchaudio 2.8."""


def list_audio_backends() -> list[str]:
    """List the installed backends. torchaudio 2.9 has one: FFmpeg, through torchcodec."""
    return ["ffmpeg"] if importlib.util.find_spec("torchcodec") else []


@dataclass(eq=False)
class AudioMetaData:
    """The properties of an audio file."""

    sample_rate: int
    num_frames: int
    num_channels: int
    bits_per_sample: int
    encoding: str
