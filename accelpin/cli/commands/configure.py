"""`accelpin configure`."""

from __future__ import annotations

from collections.abc import Sequence

from accelpin.cli.invocation import Invocation
from accelpin.models.errors import PolicyError
from accelpin.models.findings import Code, Origin, as_repeats, error
from accelpin.operations.configure import ConfigureOptions, ConfigureResult, configure_uv

_MOST_CHANGES = 12


def run(invocation: Invocation) -> int:
    invocation.action()
    arguments = invocation.arguments
    console = invocation.console
    dry_run = arguments.has("check") or arguments.has("diff")
    configure_options = ConfigureOptions(dry_run=dry_run, upgrade=arguments.has("upgrade"))
    result = configure_uv(invocation.runtime, invocation.options, configure_options)
    file = result.edit.file
    if not result.changes:
        console.info(f"{file} matches the rules for {_platform(result)}")
        console.report(*as_repeats(result.findings))
        return 0
    if arguments.has("check") and not arguments.has("diff"):
        message = f"uv's settings do not match the rules for {_platform(result)}"
        details = _first_changes(result.changes)
        hint = "run the same command without --check"
        console.report(*as_repeats(result.findings))
        raise PolicyError(
            error(Code.STALE_SETTINGS, message, *details, origin=Origin(file), hint=hint)
        )
    if dry_run:
        console.print_document(result.edit.diff())
    verb = "Would write" if dry_run else "Wrote"
    console.info(f"{verb} the rules for {_platform(result)} into {file}")
    if result.resolution.row:
        console.info(f"  row: {result.resolution.row.id}")
    console.report(*result.findings)
    return PolicyError.status if dry_run else 0


def _platform(result: ConfigureResult) -> str:
    sdk = f", SDK {result.resolution.sdk}" if result.resolution.sdk else ""
    return f"{result.platform.name}{sdk}"


def _first_changes(changes: Sequence[str]) -> list[str]:
    lines = list(changes[:_MOST_CHANGES])
    if len(changes) > _MOST_CHANGES:
        lines.append(f"and {len(changes) - _MOST_CHANGES} more; --diff shows them all")
    return lines
