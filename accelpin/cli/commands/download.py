"""`accelpin download`."""

from __future__ import annotations

import shlex
from pathlib import Path

from accelpin.cli.invocation import Invocation
from accelpin.config.options import with_requirements
from accelpin.models.errors import usage_error
from accelpin.models.findings import format_size
from accelpin.operations.download import download
from accelpin.reporting.text import count, lock_lines


def run(invocation: Invocation) -> int:
    arguments = invocation.arguments
    directory = arguments.last("dest")
    if not directory:
        raise usage_error("no directory was given", "pass -d DIR")
    options = with_requirements(invocation.options, arguments.positional)
    result = download(
        invocation.runtime, options, Path(directory), image_stack=arguments.has("image-stack")
    )
    packages = result.lock.packages
    size = format_size(sum(package.size or 0 for package in packages))
    console = invocation.console
    console.report(*result.findings)
    console.message(lock_lines(result.lock))
    console.info(f"  {count(len(packages), 'wheel')}, {size}")
    console.info(f"  install with: accelpin install -r {shlex.quote(result.lock.file)}")
    return 0
