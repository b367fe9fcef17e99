"""`accelpin lock`."""

from __future__ import annotations

from accelpin.cli.invocation import Invocation
from accelpin.config.options import comma_separated, with_requirements
from accelpin.lockfile.output import STDOUT
from accelpin.lockfile.writer import NO_DEPS
from accelpin.operations.lock import LockOptions, lock
from accelpin.reporting.text import lock_lines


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
    options = with_requirements(invocation.options, arguments.positional)
    result = lock(invocation.runtime, options, lock_options)
    if result.failures:
        if not lock_options.check:
            console.important("No lock was written.")
        return max(failure.status for failure in result.failures)
    for written in result.locks:
        if lock_options.check:
            console.info(f"{written.lock.file} is up to date")
            continue
        if written.lock.file == STDOUT:
            console.print_document(written.text)
        console.message(lock_lines(written.lock))
        console.message(f"  {difference}" for difference in written.differences)
        if written.lock.metadata and written.lock.metadata.needs_no_deps:
            console.info(f"  {NO_DEPS}")
    return 0
