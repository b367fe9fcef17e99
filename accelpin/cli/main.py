"""Dispatch, and errors → exit statuses. Each command is imported only when it runs."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from accelpin.__main__ import INTERRUPTED
from accelpin.cli.call import Call
from accelpin.cli.console import Console
from accelpin.cli.parsing import calling, split_command
from accelpin.models.errors import AccelpinError, OperationError


def main(argv: Sequence[str], environ: Mapping[str, str]) -> int:
    """Run one command and return its exit status."""
    console = Console(environ)
    try:
        name, words = split_command(argv)
        with calling(name, words, environ, console) as call:
            if name in ("install", "lock"):
                call = _probing(call)
            return int(importlib.import_module(f"accelpin.cli.commands.{name}").run(call))
    except BrokenPipeError:
        # `| head` has had enough, but a gate that was cut short has not passed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OperationError.status
    except AccelpinError as exc:
        console.fail(exc)
        console.say(*filter(None, [console.state]), level=-1)
        return exc.status
    except KeyboardInterrupt:
        console.say("Interrupted.", *filter(None, [console.state]), level=-1)
        return INTERRUPTED


def _probing(call: Call) -> Call:
    """Ask the likely target about itself now: importing the command takes longer than that."""
    from accelpin.environment.interpreter import Probe, locate

    stated = call.given.last("python") or call.environ.get("ACCELPIN_PYTHON")
    try:
        probe = Probe(locate((stated, "") if stated else None, call.environ)[0], call.environ)
    except (AccelpinError, OSError):
        return call  # the command says so, if it is the target
    call.cleanup.callback(probe.close)
    return replace(call, probe=probe)
