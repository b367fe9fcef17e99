"""The results of `doctor`, as a table or as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from accelpin.models.health import Diagnostic
from accelpin.models.urls import redact
from accelpin.reporting.install_report import as_json

JSON_FORMAT = 1
_JSON_KEYS = ("check", "status", "message", "cause", "fix")
_STATUS_WIDTH = 8


def table_lines(results: Sequence[Diagnostic]) -> Iterator[str]:
    """Yield one line for each check, with its cause and fix below it."""
    check_width = max((len(result.check) for result in results), default=0)
    indent = " " * (_STATUS_WIDTH + 1 + check_width + 4)
    for result in results:
        yield f"{result.status:{_STATUS_WIDTH}} {result.check:{check_width}}  {result.message}"
        if result.cause:
            yield f"{indent}cause: {result.cause}"
        if result.fix:
            yield f"{indent}fix: {result.fix}"


def json_text(results: Sequence[Diagnostic], about: Mapping[str, str | None]) -> str:
    """Return the JSON document. `about` has more top-level keys, such as the platform."""
    checks = [
        {key: redact(getattr(result, key)) or None for key in _JSON_KEYS} for result in results
    ]
    return as_json({"version": JSON_FORMAT, **about, "checks": checks})
