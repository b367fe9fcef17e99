"""`accelpin explain`."""

from __future__ import annotations

from packaging.utils import InvalidName, canonicalize_name

from accelpin.cli.console import VERBOSE
from accelpin.cli.invocation import Invocation
from accelpin.config.options import with_requirements
from accelpin.models.errors import usage_error
from accelpin.models.lock import Lock
from accelpin.operations.explain import explain
from accelpin.reporting.explanation import (
    explanation_lines,
    installed_lines,
    lock_lines,
    rule_lines,
    section,
)


def run(invocation: Invocation) -> int:
    """The status is 0 even if the requirements would be refused: explaining has succeeded."""
    console = invocation.console
    given, *requirements = invocation.arguments.positional or [""]
    try:
        name = canonicalize_name(given, validate=True)
    except InvalidName:
        hint = "for example: accelpin explain numpy -r requirements.txt"
        raise usage_error("give a package's name first", hint) from None
    result = explain(invocation.runtime, with_requirements(invocation.options, requirements), name)
    if isinstance(result.subject, Lock):
        outcome, *reasons = lock_lines(result.subject, name)
    else:
        outcome, *reasons = explanation_lines(result.subject, console.verbosity >= VERBOSE)
    if result.errors:
        console.report(*result.errors)
        outcome += "; the requirements as a whole are refused"
    rules = section("Rules", rule_lines(result.policy, name, result.sdk))
    installed = section("Installed", installed_lines(result.policy, result.environment, name))
    console.print([outcome, *rules, *reasons, *installed])
    return 0
