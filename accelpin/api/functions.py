"""The functions of the Python interface. Each is a command that prints and changes nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal, Union

from accelpin.api.values import Error, Finding, Package, Plan
from accelpin.cli.call import Call
from accelpin.cli.console import Console
from accelpin.cli.gate import Gate
from accelpin.cli.parsing import calling
from accelpin.models import findings as inner
from accelpin.models.errors import AccelpinError, UsageError
from accelpin.models.plan import Action, PlanStep, ResolvedPackage
from accelpin.models.urls import redact
from accelpin.reporting.install_report import finding_json

Path = Union[str, "os.PathLike[str]"]

_ABOUT_OUTPUT = ("fix", "diff", "format", "strict", "report")


def check(
    *files: Path,
    accel: str | Sequence[str] = (),
    sdk: str | Mapping[str, str] | None = None,
    options: Sequence[str] = (),
    environ: Mapping[str, str] | None = None,
) -> tuple[Finding, ...]:
    """Return what `accelpin check` finds in the files."""
    releases = _pairs("sdk", sdk) if isinstance(sdk, Mapping) else sdk
    words = [*_option("accel", accel), *_option("sdk", releases), *_words("options", options)]
    with _silently("check", [*words, "--", *_words("files", files)], environ) as call:
        return _findings(Gate(call).check(call.arguments))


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
    words = [*_request(files, accel, sdk, sources, python), *_words("options", options), "--"]
    return _dry_run([*words, *_requirements(requirements)], environ, sees_installed=False)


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
    words = [*_request(files, accel, sdk, sources, python), *_words("options", options), "--"]
    return _dry_run([*words, *_requirements(requirements)], environ, sees_installed=True)


def _request(
    files: Path | Sequence[Path],
    accel: str | None,
    sdk: str | None,
    sources: Mapping[str, Path] | None,
    python: Path | None,
) -> Iterator[str]:
    listed, moved = _words("files", files), _pairs("sources", sources or {})
    named = {"requirement": listed, "accel": accel, "sdk": sdk, "source": moved, "python": python}
    return (word for name, values in named.items() for word in _option(name, values))


def _option(name: str, values: Path | Sequence[Path] | None) -> list[str]:
    return [] if values is None else [f"--{name}={word}" for word in _words(name, values)]


def _words(argument: str, values: object) -> list[str]:
    """A lone string is one word, not a sequence of letters."""
    is_one, words = isinstance(values, (str, bytes, Mapping)), []
    for value in values if isinstance(values, Iterable) and not is_one else [values]:
        if not isinstance(value, (str, os.PathLike)):
            raise TypeError(f"{argument} takes strings or paths, not {type(value).__name__}")
        words.append(os.fsdecode(value))
    return words


def _pairs(argument: str, table: object) -> list[str]:
    if not isinstance(table, Mapping):
        raise TypeError(f"{argument} takes a mapping, not {type(table).__name__}")
    return [f"{name}={word}" for name, word in zip(table, _words(argument, table.values()))]


def _requirements(given: Sequence[str]) -> Sequence[str]:
    if not all(isinstance(text, str) for text in given):
        raise TypeError("each requirement is one string; give a requirements file as files=")
    return given


@contextmanager
def _silently(command: str, words: list[str], environ: Mapping[str, str] | None) -> Iterator[Call]:
    environ = dict(os.environ if environ is None else environ)
    try:
        with calling(command, words, environ, Console(environ, silent=True)) as call:
            for option in call.given.all(*_ABOUT_OUTPUT):
                message, hint = f"--{option.name} is for the command line", "leave it out"
                raise UsageError(inner.error(inner.Code.USAGE, message, hint=hint))
            yield call
    except AccelpinError as exc:
        raise Error(exc.status, _findings(exc.findings)) from None


def _dry_run(words: list[str], environ: Mapping[str, str] | None, sees_installed: bool) -> Plan:
    from accelpin.cli.commands.install import Installation  # slow to import, and check needs none

    with _silently("install", ["--dry-run", *words], environ) as call:
        installation = Installation(call, call.arguments, sees_installed=sees_installed)
        accel = installation.job.context.platform.name
        try:
            made, warehouse = installation.prepare()
            installation.carry_out(made, warehouse)
        except AccelpinError as exc:
            raise Error(exc.status, _findings(exc.findings, accel)) from None
        row = made.resolution.row
        return Plan(
            accel,
            made.resolution.sdk,
            row.id if row else None,
            tuple(
                _package(s, s.package)
                for s in sorted(made.steps, key=lambda s: s.name)
                if s.package
            ),
            _findings(call.console.told, accel),
        )


def _package(step: PlanStep, package: ResolvedPackage) -> Package:
    file = package.file if step.is_change else None
    change: Literal["install", "replace"] = (
        "install" if step.action is Action.INSTALL else "replace"
    )
    return Package(
        name=package.name,
        version=str(package.version),
        action=change if file else "keep",
        replaces=str(step.old.version) if file and step.old else None,
        source=file.source if file else None,
        url=str(file.url) if file else None,
        sha256=file.hash[1] if file and file.hash and file.hash[0] == "sha256" else None,
        chain=tuple(map(redact, package.chain)),
    )


def _findings(found: Iterable[inner.Finding], accel: str | None = None) -> tuple[Finding, ...]:
    placed = (replace(f, origin=None) if f.origin == inner.COMMAND_LINE else f for f in found)
    return tuple(Finding(**finding_json(finding, finding.accel or accel)) for finding in placed)
