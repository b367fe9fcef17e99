"""Read the name, the dependencies and the sections of an ELF shared library."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from accelpin.models.files import Library


def read_library(name: str, path: Path) -> Library | None:
    """Read a library on disk. Return None for a file that is not ELF, such as a linker script."""
    try:
        with path.open("rb") as stream:
            if stream.read(4) != b"\x7fELF":
                return None
            stream.seek(0)
            return _describe(name, ELFFile(stream))
    except FileNotFoundError:
        return None
    except Exception:  # pyelftools raises many kinds of exception for a damaged file
        return Library(name, readable=False)


def _describe(name: str, elf: Any) -> Library:
    # Read the segments, as the loader does: a stripped library may have no section table.
    tags = [tag for segment in elf.iter_segments("PT_DYNAMIC") for tag in segment.iter_tags()]
    return Library(
        path=name,
        soname=next((tag.soname for tag in tags if tag.entry.d_tag == "DT_SONAME"), None),
        needed=tuple(tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"),
        sections=tuple(section.name for section in elf.iter_sections("SHT_PROGBITS")),
    )
