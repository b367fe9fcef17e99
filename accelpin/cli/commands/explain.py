"""`accelpin explain`."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import InvalidName, NormalizedName, canonicalize_name

from accelpin.cli.call import Call
from accelpin.cli.job import Job, has_input
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.target import Environment
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy
from accelpin.reporting import explanation as words
from accelpin.resolution.explanation import account
from accelpin.resolution.resolver import Search


def run(call: Call) -> int:
    """Explaining is done even if the request would be refused, so the status is 0."""
    name, others = _name(call), call.arguments[1:]
    job = Job(call, others if has_input(call, others) else [name])
    context, console = job.context, call.console
    story: list[str]
    if job.lock:
        story = list(words.lock_lines(job.lock, name))
    else:
        request = job.request()
        if any(finding.is_error for finding in request.findings):
            raise UsageError(*request.findings)
        with console.busy("Resolving"):
            search = Search(context.warehouse(request).problem)
        story = list(words.account_lines(account(search, name), console.verbosity > 0))
        try:
            search.conclude()
        except PolicyError as refused:
            console.tell(*refused.findings)
            story[0] += "; the request as a whole is refused"
    rules = words.section("Rules", _rules(context.policy, name, context.platform.sdk))
    console.data([story[0], *rules, *story[1:]])
    console.data(words.section("Installed", _installed(context.policy, context.environment, name)))
    return 0


def _name(call: Call) -> NormalizedName:
    try:
        return canonicalize_name(next(iter(call.arguments), ""), validate=True)
    except InvalidName:
        hint = "as in: accelpin explain numpy -r requirements.txt"
        raise UsageError(error(Code.USAGE, "give a package's name first", hint=hint)) from None


def _rules(policy: Policy, name: NormalizedName, sdk: str | None) -> Iterator[str]:
    binding, denial = policy.binding(name), policy.denial(name)
    if denial:
        yield f"denied by {denial}: {denial.reason}".removesuffix(": ")
    elif binding:
        pinned = f"comes only from the source {binding.source}, by {binding}"
        yield f"{pinned}: {binding.reason}".removesuffix(": ")
    else:
        yield "no rule pins or denies it, so it comes from the public index"
    yield from (
        f"{verb} {rule}: {rule.reason}".removesuffix(": ") for verb, rule in policy.about(name)
    )
    for rule in policy.rules.provides:
        if canonicalize_name(rule.id) == name:
            yield f"another distribution may provide it, by {rule}"
    for row in (selected.row for selected in Rows(policy, sdk).listed()[:1]):
        for limit in (
            limit for limit in policy.limits(row) if canonicalize_name(limit.name) == name
        ):
            yield f"limited to {format_requirement(limit)} beside the stack, by {row}"


def _installed(policy: Policy, environment: Environment, name: NormalizedName) -> Iterator[str]:
    package = environment.installed.get(name)
    if package is None:
        return
    record = package.record
    origin = f"accelpin took it from {record.source}: {record.url}" if record else ""
    yield f"{package}; {origin or 'installed by ' + (package.installer or 'an unknown tool')}"
    if member := environment.stack.get(name):
        yield f"part of the stack, {member.provenance.value}: {member.reason}"
    for other in environment.installed.values():
        for dependency in requirements_of(other.metadata, policy.markers)[0]:
            if canonicalize_name(dependency.name) == name:
                yield f"{other} needs {format_requirement(dependency)}"
