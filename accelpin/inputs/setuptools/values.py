"""What is known about a value in setup.py or setup.cfg."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum

from accelpin.inputs.unknown import UNKNOWN
from accelpin.models.findings import Origin
from accelpin.models.values import frozen

# Stands for a newline that is written as \n: the text after it is on the same line of the file.
ESCAPED_NEWLINE = "\r"

_MAX_ITEMS = 5_000
_MAX_LENGTH = 200_000


@frozen
class Item:
    """A string, or the lines of a file."""

    text: str  # UNKNOWN stands for each part that only a build knows
    origin: Origin
    is_file: bool = False  # if so, the text is its path
    markers: tuple[str, ...] = ()  # the machines for which the code adds it

    def lines(self) -> Iterator[Item]:
        """Yield each line of a string that is neither empty nor a comment."""
        for offset, line in enumerate(self.text.split("\n")):
            origin = Origin(self.origin.file, (self.origin.line or 1) + offset)
            for piece in line.splitlines():
                if text := re.split(r"(?:^|\s)#", piece)[0].strip():
                    yield replace(self, text=text, origin=origin)


class Shape(Enum):
    STRING = "string"  # its items are alternatives; so are those of a path
    LIST = "list"
    DICT = "dict"


class Value:
    """All that a name may hold, whichever branches run. Like a Python list, it changes in place."""

    def __init__(self, shape: Shape, items: Iterable[Item] = ()) -> None:
        self.shape = shape
        self.items: list[Item] = []  # a dict has only unknown ones, for keys that are not known
        self.entries: dict[str, Value] = {}
        self.elements: list[Value] = []  # those of a tuple, for `a, b = value`
        self._seen: set[Item] = set()
        self.extend(items)

    @classmethod
    def string(cls, text: str, origin: Origin) -> Value:
        """Return one string."""
        return cls(Shape.STRING, [Item(text, origin)])

    @classmethod
    def unknown(cls, origin: Origin) -> Value:
        """Return a value of which nothing is known."""
        return cls(Shape.LIST, [Item(UNKNOWN, origin)])

    @classmethod
    def either(cls, values: Iterable[Value]) -> Value:
        """Return a new value that holds what any of these does."""
        result = cls(Shape.LIST)
        for position, value in enumerate(values):
            if position == 0 or value.shape is Shape.DICT:
                result.shape = value.shape
            result.elements = result.elements or value.elements
            result.extend(value.items)
            for key, entry in value.entries.items():
                earlier = result.entries.get(key, entry)
                result.entries[key] = entry if earlier is entry else cls.either([earlier, entry])
        return result

    @property
    def files(self) -> list[Item]:
        return [item for item in self.items if item.is_file]

    @property
    def text(self) -> str | None:
        """The string, if the value is exactly one that is known."""
        if self.shape is not Shape.STRING or len(self.items) != 1:
            return None
        item = self.items[0]
        return None if item.is_file or UNKNOWN in item.text else item.text

    def extend(self, items: Iterable[Item]) -> None:
        """Add items. Raises RecursionError past the limits, as code that doubles a list would."""
        for item in list(items):
            if len(self._seen) > _MAX_ITEMS or len(item.text) > _MAX_LENGTH:
                raise RecursionError
            if item not in self._seen:
                self._seen.add(item)
                self.items.append(item)

    def remove(self, text: str | None) -> None:
        """Remove the items that are exactly this string."""
        self.items = [item for item in self.items if item.text != text]
        self._seen = set(self.items)
