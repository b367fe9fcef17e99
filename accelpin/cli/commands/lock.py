"""`accelpin lock`."""

from __future__ import annotations

from accelpin.cli.invocation import Invocation
from accelpin.config.options import comma_separated
from accelpin.lockfile.output import STDOUT
from accelpin.lockfile.summary import summary_lines
from accelpin.operations.lock import LockOptions, lock


def run(invocation: Invocation) -> int:
    arguments = invocation.arguments
    console = invocation.console
    lock_options = LockOptions(
        output=arguments.last("output"),
        check=arguments.has("check"),
        upgrade=arguments.has("upgrade"),
        upgrade_packages=comma_separated(arguments.values("upgrade-package")),
        image_stack=arguments.has("image-stack"),
    )
    result = lock(invocation.runtime, arguments, lock_options)
    for written in result.locks:
        if lock_options.check:
            state = (
                "matches its inputs and the rules" if written.is_offline_check else "is up to date"
            )
            console.info(f"{written.lock.file} {state}")
            continue
        if written.lock.file == STDOUT:
            console.print_document(written.text)
        console.message(summary_lines(written.lock, written.differences))
    if not result.failures:
        console.report(*result.notes)
        return 0
    if result.failed_targets:
        console.important(f"Failed: {result.failed_targets}")
    if not lock_options.check:
        console.important("No lock was written.")
    return max(failure.status for failure in result.failures)
