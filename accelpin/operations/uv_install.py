"""`uv pip install` under `accelpin run`: an install with uv's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName

from accelpin.config.arguments import Arguments
from accelpin.config.options import read_options, with_requirements
from accelpin.config.settings import load_layers
from accelpin.guard.uv import UvCommand, translate
from accelpin.models.errors import UsageError, usage_error
from accelpin.models.findings import Code, Finding, error, warning
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import Option, Request, RequirementLine
from accelpin.models.rules import Layer, OverrideRule, Patterns
from accelpin.models.values import entity
from accelpin.operations.guard import with_stored_options
from accelpin.operations.install import InstallResult, install
from accelpin.operations.resolve import Resolved, read_request, resolve_inputs, resolve_request
from accelpin.policy.rules import Policy
from accelpin.policy.versions import with_specifier
from accelpin.repository import new_reader
from accelpin.runtime import Runtime
from accelpin.session import Session


@entity
class _Override:
    """What --overrides or --excludes makes of every requirement on one name."""

    option: str
    file: str
    lines: tuple[RequirementLine, ...]  # that apply to the target; none drops the requirement

    def unconstrained(self) -> RequirementLine:
        """The requirement without versions. Those become constraints, which --adapt can move."""
        extras = frozenset(extra for line in self.lines for extra in line.extras)
        return with_specifier(replace(self.lines[0], extras=extras), SpecifierSet())


def read_uv_command(runtime: Runtime, run_arguments: Arguments, words: Sequence[str]) -> UvCommand:
    """Translate uv's arguments, and put the options of `run` and of the guard before them."""
    layers = load_layers(read_options("run", run_arguments).settings, runtime.environ)
    command = translate(words, runtime.environ, has_target=layers.settings.python is not None)
    # The guard whose options apply is the one in uv's target.
    target = command.arguments.all("python")
    own = with_stored_options(runtime, Arguments([*run_arguments.options, *target])).options
    arguments = Arguments([*own, *command.arguments.options], command.arguments.positional)
    return replace(command, arguments=arguments)


def uv_install(runtime: Runtime, command: UvCommand) -> InstallResult:
    """Install what a `uv pip install` asks for, under the rules."""
    runtime.reporter.report(*command.findings)
    options = read_options("install", command.arguments)
    options = with_requirements(options, command.arguments.positional)
    return install(runtime, options, exact=command.exact, resolve=partial(_resolve, command))


def _resolve(command: UvCommand, session: Session) -> Resolved:
    # uv's variables win over pip's: the first extra index does, and the last main index.
    main = [option for option in command.settings if option.name == "index-url"]
    others = [option for option in command.settings if option not in main]
    settings = (*others, *session.options.configured_finder, *main)
    session = replace(session, options=replace(session.options, configured_finder=settings))
    if not command.overrides and not command.excludes:
        return resolve_inputs(session)
    if session.lock:
        raise usage_error("--overrides and --excludes cannot change a lock", "remove them")
    overrides = {
        **_read_overrides(session, command.overrides, "--overrides"),
        **_read_overrides(session, command.excludes, "--excludes"),
    }
    request = _with_overrides(read_request(session), overrides)
    rules = session.policy.rules
    added = [_as_rule(name, override) for name, override in overrides.items()]
    policy = Policy(replace(rules, overrides=(*rules.overrides, *added)), session.policy.markers)
    return resolve_request(replace(session, policy=policy), request)


def _read_overrides(
    session: Session, files: Sequence[Option], option: str
) -> dict[NormalizedName, _Override]:
    reader = new_reader(session)
    for file in files:
        reader.add_file(file.value, origin=file.origin)
    request = reader.request()
    if any(finding.is_error for finding in request.findings):
        raise UsageError(*request.findings)
    overrides: dict[NormalizedName, _Override] = {}
    for line in request.requirements:
        try:
            if line.name is None or line.editable:
                raise ValueError("it must be a name, without -e")
            applies = marker_applies(line.marker, session.policy.markers)
        except ValueError as exc:
            message = f"cannot use {line.text!r} in {option}: {exc}"
            hint = "write NAME==VERSION or NAME @ URL"
            finding = error(Code.INVALID_REQUIREMENT, message, origin=line.origin, hint=hint)
            raise UsageError(finding) from None
        lines = overrides[line.name].lines if line.name in overrides else ()
        if applies and option == "--overrides":
            lines = (*lines, line)
        overrides[line.name] = _Override(option, line.origin.file, lines)
    return overrides


def _with_overrides(request: Request, overrides: dict[NormalizedName, _Override]) -> Request:
    """In uv, an override replaces the user's own requirements too."""
    requirements = []
    findings: list[Finding] = []
    for line in request.requirements:
        override = overrides.get(line.name) if line.name else None
        if override is None:
            requirements.append(line)
            continue
        if override.lines:
            new = replace(override.unconstrained(), origin=line.origin, marker=line.marker)
            requirements.append(new)
        outcome = f"replaced by {_texts(override)}" if override.lines else "dropped"
        message = f"{line.text} is {outcome}, by {override.option} {override.file}"
        findings.append(warning(Code.OVERRIDDEN, message, origin=line.origin, package=line.name))
    constraints = [
        replace(line, extras=frozenset())
        for override in overrides.values()
        for line in override.lines
    ]
    return replace(
        request,
        requirements=tuple(requirements),
        constraints=(*request.constraints, *constraints),
        findings=(*request.findings, *findings),
    )


def _as_rule(name: NormalizedName, override: _Override) -> OverrideRule:
    return OverrideRule(
        id=override.option,
        layer=Layer.PROJECT,  # so one that matches nothing is no warning, as in uv
        file=override.file,
        names=Patterns((name,)),
        parents=Patterns(("*",)),
        use=override.unconstrained().text if override.lines else "",
        reason=_texts(override),
    )


def _texts(override: _Override) -> str:
    return " and ".join(line.text for line in override.lines)
