"""One use of a command."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from accelpin.cli.console import Console
from accelpin.config.pip_options import Given
from accelpin.models.values import frozen

if TYPE_CHECKING:
    from accelpin.environment.interpreter import Probe


@frozen
class Call:
    arguments: Sequence[str]
    given: Given  # the command line alone
    accepted: frozenset[str]  # the options of this command; pip's settings may hold others
    environ: Mapping[str, str]
    console: Console
    cleanup: ExitStack  # unwound when the command ends
    probe: Probe | None = None  # of the likely target
