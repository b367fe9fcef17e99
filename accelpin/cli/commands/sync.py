"""`accelpin sync`."""

from __future__ import annotations

from dataclasses import replace

from accelpin.cli.call import Call
from accelpin.cli.commands.install import Installation
from accelpin.cli.job import Job
from accelpin.cli.options import Given
from accelpin.inputs.documents import Format, format_of, read_text
from accelpin.model.errors import BadInput
from accelpin.model.findings import COMMAND_LINE, Code, error
from accelpin.model.requirements import Option


def run(call: Call) -> int:
    path, *others = call.arguments or ["pylock.toml"]
    if others:
        raise BadInput(error(Code.USAGE, "sync takes one lock", hint="lock the files together"))
    if format_of(path) not in (Format.PYLOCK, Format.HASHED_LOCK):
        read_text(path)  # if it is missing, that is the thing to say
        hint = f"make one with `accelpin lock -r {path}`, or use `accelpin install -r {path}`"
        raise BadInput(error(Code.INVALID_LOCK, f"{path} is not a lock", hint=hint))
    options = [*call.given.options, Option("requirement", path, COMMAND_LINE)]
    call = replace(call, given=Given(options))
    Installation(call, Job(call, ()), exact=True).run()
    return 0
