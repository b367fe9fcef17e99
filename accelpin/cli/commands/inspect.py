"""`accelpin inspect`."""

from __future__ import annotations

from accelpin.cli.invocation import Invocation
from accelpin.models.errors import PolicyError, usage_error
from accelpin.operations.inspect import inspect
from accelpin.reporting.inspection import json_text, text_lines


def run(invocation: Invocation) -> int:
    arguments = invocation.arguments
    if not arguments.positional:
        hint = "give the path or URL of a wheel, or the name of an installed package"
        raise usage_error("there is nothing to inspect", hint)
    inspections = inspect(invocation.runtime, invocation.options, arguments.positional)
    if arguments.last("format") == "json":
        invocation.console.print_document(json_text(inspections))
    else:
        for inspection in inspections:
            invocation.console.print(text_lines(inspection))
    return PolicyError.status if any(inspection.is_refused for inspection in inspections) else 0
