"""Reading values from a TOML table. A value of the wrong type is an error on its line."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Finding, Origin, error
from accelpin.models.toml import KeyPath, Toml


class Table:
    """One table of a document. A table that is missing is empty. Methods raise UsageError."""

    def __init__(
        self, toml: Toml, path: KeyPath, data: dict[str, Any], code: Code = Code.INVALID_OPTION
    ) -> None:
        self.toml = toml
        self.path = path
        self.data = data
        self.code = code

    @classmethod
    def at(cls, toml: Toml, *keys: str, code: Code = Code.INVALID_OPTION) -> Table:
        """Return the table at a path of keys."""
        table = cls(toml, (), toml.data, code)
        for key in keys:
            table = table.table(key)
        return table

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def origin(self, *keys: str | int) -> Origin:
        """Return the line of the table, or of a value in it."""
        return self.toml.origin((*self.path, *keys))

    def title(self, key: str) -> str:
        """Return a key's full name, as in tool.uv.sources."""
        return ".".join(part for part in (*self.path, key) if isinstance(part, str))

    def table(self, key: str) -> Table:
        """Return the table under a key."""
        data = self._typed(key, dict, "a table") or {}
        return Table(self.toml, (*self.path, key), data, self.code)

    def tables(self, key: str) -> list[Table]:
        """Return the tables in a list. One table counts as a list of one."""
        if isinstance(self.data.get(key), dict):
            return [self.table(key)]
        items = self.items(key)
        if not all(isinstance(item, dict) for item in items):
            raise self.invalid(key, "must be a table or a list of tables")
        return [self.item(key, position) for position in range(len(items))]

    def item(self, key: str, position: int) -> Table:
        """Return a list's item that is known to be a table."""
        data = self.data[key][position]
        return Table(self.toml, (*self.path, key, position), data, self.code)

    def items(self, key: str) -> list[Any]:
        """Return a list of any values."""
        return list(self._typed(key, list, "a list") or ())

    def strings(self, key: str) -> list[str]:
        """Return a list of strings."""
        items = self.items(key)
        if not all(isinstance(item, str) for item in items):
            raise self.invalid(key, "must be a list of strings")
        return items

    def string(self, key: str) -> str | None:
        """Return a string, or None if the key is missing."""
        value: str | None = self._typed(key, str, "a string")
        if value and "\0" in value:
            raise self.invalid(key, "contains a NUL character")
        return value

    def required(self, key: str) -> str:
        """Return a string that must be there."""
        value = self.string(key)
        if value is None:
            raise self.invalid(key, "is missing")
        return value

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        """Return one of a few words, or None if the key is missing."""
        value = self.string(key)
        if value is not None and value not in choices:
            raise self.invalid(key, f"is {value!r}, but must be one of {', '.join(choices)}")
        return value

    def flag(self, key: str) -> bool | None:
        """Return true or false, or None if the key is missing."""
        value: bool | None = self._typed(key, bool, "true or false")
        return value

    def invalid(self, key: str, cause: str) -> UsageError:
        """Return the error for a value that the file's own tool would reject too."""
        hint = "correct this value"
        if self.code is Code.INVALID_LOCK:
            hint = "restore the lock from version control, or create it again with its own tool"
        message = f"{self.title(key)} {cause}"
        return UsageError(error(self.code, message, origin=self.origin(key), hint=hint))

    def unsupported(self, key: str, hint: str, what: str = "") -> Finding:
        """Return the error for a value that accelpin cannot honour."""
        message = f"accelpin does not support {what or self.title(key)}"
        return error(Code.UNSUPPORTED, message, origin=self.origin(key), hint=hint)

    def _typed(self, key: str, kind: type, description: str) -> Any:
        value = self.data.get(key)
        if value is not None and not isinstance(value, kind):
            raise self.invalid(key, f"must be {description}")
        return value
