"""The functions of the Python interface. They print nothing and change nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal, Union

from accelpin.api.values import Error, Finding, Package, Plan
from accelpin.config.arguments import Arguments, parse_arguments
from accelpin.config.options import read_options, with_requirements
from accelpin.models import findings as internal
from accelpin.models.errors import AccelpinError, converting_system_errors, usage_error
from accelpin.models.plan import Action, PlanStep, ResolvedPackage
from accelpin.models.requirements import Option
from accelpin.models.secrets import Secrets
from accelpin.operations import check as check_operation
from accelpin.reporting.install_report import finding_json
from accelpin.runtime import Runtime

Path = Union[str, "os.PathLike[str]"]

_COMMAND_LINE_ONLY = ("fix", "diff", "format", "strict", "report")


def check(
    *files: Path,
    accel: str | Sequence[str] = (),
    sdk: str | Mapping[str, str] | None = None,
    options: Sequence[str] = (),
    environ: Mapping[str, str] | None = None,
) -> tuple[Finding, ...]:
    """Return what `accelpin check` finds in files and directories, or else in the working one."""
    sdks = _pairs("sdk", sdk) if isinstance(sdk, Mapping) else sdk
    named = [*_named("accel", accel), *_named("sdk", sdks)]
    with _running(environ) as runtime:
        arguments = _arguments("check", named, options, _strings("files", files))
        result = check_operation.check(
            runtime,
            read_options("check", arguments),
            check_operation.CheckOptions.from_arguments(arguments),
        )
        return _findings(result.findings, None, runtime.secrets)


def resolve(
    *requirements: str,
    files: Path | Sequence[Path] = (),
    accel: str | None = None,
    sdk: str | None = None,
    sources: Mapping[str, Path] | None = None,
    python: Path | None = None,
    options: Sequence[str] = (),
    environ: Mapping[str, str] | None = None,
) -> Plan:
    """Return what an empty environment would get."""
    named = _install_options(files, accel, sdk, sources, python)
    return _dry_run(requirements, named, options, environ, ignore_environment=True)


def plan(
    *requirements: str,
    files: Path | Sequence[Path] = (),
    accel: str | None = None,
    sdk: str | None = None,
    sources: Mapping[str, Path] | None = None,
    python: Path | None = None,
    options: Sequence[str] = (),
    environ: Mapping[str, str] | None = None,
) -> Plan:
    """Return what `accelpin install` would do to the target, given what is installed there."""
    named = _install_options(files, accel, sdk, sources, python)
    return _dry_run(requirements, named, options, environ, ignore_environment=False)


def _dry_run(
    requirements: Sequence[str],
    named: Sequence[Option],
    words: Sequence[str],
    environ: Mapping[str, str] | None,
    ignore_environment: bool,
) -> Plan:
    from accelpin.operations.install import install  # slow to import, and `check` does not need it

    if not all(isinstance(text, str) for text in requirements):
        raise TypeError("each requirement is one string; give a requirements file as files=")
    with _running(environ) as runtime:
        arguments = _arguments("install", named, words, requirements)
        options = with_requirements(read_options("install", arguments), arguments.positional)
        options = replace(options, install=replace(options.install, dry_run=True))
        result = install(runtime, options, ignore_environment=ignore_environment)
    resolution = result.plan.resolution
    steps = sorted(result.plan.steps, key=lambda step: step.name)
    return Plan(
        accel=result.platform.name,
        sdk=resolution.sdk,
        row=resolution.row.id if resolution.row else None,
        packages=tuple(
            _package(step, step.package, runtime.secrets) for step in steps if step.package
        ),
        findings=_findings(result.findings, result.platform.name, runtime.secrets),
    )


@contextmanager
def _running(environ: Mapping[str, str] | None) -> Iterator[Runtime]:
    runtime = Runtime(dict(os.environ if environ is None else environ))
    try:
        with converting_system_errors():
            yield runtime
    except AccelpinError as exc:
        raise Error(exc.status, _findings(exc.findings, exc.platform, runtime.secrets)) from None


def _arguments(
    command: str, named: Sequence[Option], words: Sequence[str], positional: Sequence[str]
) -> Arguments:
    """Join the keyword arguments with `options`, which holds words of the command line."""
    parsed = parse_arguments(command, _strings("options", words))
    unsupported = parsed.all(*_COMMAND_LINE_ONLY)
    if unsupported:
        raise usage_error(f"--{unsupported[0].name} is only for the command line", "remove it")
    return Arguments([*named, *parsed.options], [*parsed.positional, *positional])


def _install_options(
    files: Path | Sequence[Path],
    accel: str | None,
    sdk: str | None,
    sources: Mapping[str, Path] | None,
    python: Path | None,
) -> list[Option]:
    return [
        *_named("requirement", _strings("files", files)),
        *_named("accel", accel),
        *_named("sdk", sdk),
        *_named("source", _pairs("sources", sources or {})),
        *_named("python", python),
    ]


def _named(name: str, values: Path | Sequence[Path] | None) -> list[Option]:
    if values is None:
        return []
    return [Option(name, value, internal.COMMAND_LINE) for value in _strings(name, values)]


def _strings(argument: str, values: object) -> list[str]:
    """A single string is one item, not a sequence of letters."""
    if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
        values = [values]
    strings = []
    for value in values:
        if not isinstance(value, (str, os.PathLike)):
            raise TypeError(f"{argument} takes strings or paths, not {type(value).__name__}")
        strings.append(os.fsdecode(value))
    return strings


def _pairs(argument: str, table: object) -> list[str]:
    if not isinstance(table, Mapping):
        raise TypeError(f"{argument} takes a mapping, not {type(table).__name__}")
    return [f"{name}={value}" for name, value in zip(table, _strings(argument, table.values()))]


def _package(step: PlanStep, package: ResolvedPackage, secrets: Secrets) -> Package:
    file = package.file if step.is_change else None
    action: Literal["install", "replace", "keep"] = "keep"
    if file:
        action = "install" if step.action is Action.INSTALL else "replace"
    return Package(
        name=package.name,
        version=str(package.version),
        action=action,
        replaces=str(step.old.version) if file and step.old else None,
        source=file.source if file else None,
        url=secrets.mask(str(file.url)) if file else None,
        sha256=file.hash[1] if file and file.hash and file.hash[0] == "sha256" else None,
        chain=tuple(map(secrets.redact, package.chain)),
    )


def _findings(
    findings: Iterable[internal.Finding], accel: str | None, secrets: Secrets
) -> tuple[Finding, ...]:
    public = []
    for finding in findings:
        if finding.origin == internal.COMMAND_LINE:
            finding = replace(finding, origin=None)
        fields = finding_json(finding, finding.accel or accel)
        for key in ("file", "message", "hint"):
            fields[key] = fields[key] and secrets.mask(fields[key])
        public.append(Finding(**fields))
    return tuple(public)
