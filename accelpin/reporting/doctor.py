"""What `doctor` finds, as a table that can be pasted, or as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from accelpin.models.health import Diagnostic
from accelpin.models.urls import redact
from accelpin.reporting.install_report import as_json

JSON_FORMAT = 1


def table_lines(results: Sequence[Diagnostic]) -> Iterator[str]:
    width = max((len(result.check) for result in results), default=0)
    for result in results:
        yield f"{result.status:8} {result.check:{width}}  {result.message}"
        for label, text in (("cause", result.cause), ("fix", result.fix)):
            if text:
                yield f"{'':8} {'':{width}}    {label}: {text}"


def json_text(results: Sequence[Diagnostic], about: Mapping[str, str | None]) -> str:
    keys = ("check", "status", "message", "cause", "fix")
    checks = [{key: redact(getattr(result, key)) or None for key in keys} for result in results]
    return as_json({"version": JSON_FORMAT, **about, "checks": checks})
