"""The functions of the Python interface. Each is a command that prints and changes nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Union

from accelpin.api.values import Error, Finding, Package, Plan
from accelpin.cli.call import Call
from accelpin.cli.console import Console
from accelpin.cli.gate import Gate
from accelpin.cli.parsing import calling
from accelpin.formats.report import finding_json
from accelpin.model import findings as inner
from accelpin.model.errors import AccelpinError, BadInput
from accelpin.model.plan import Action, Pin, Step
from accelpin.model.urls import redact

Path = Union[str, "os.PathLike[str]"]

_ABOUT_OUTPUT = ("fix", "diff", "format", "strict", "report")


def check(
    *files: Path,
    accel: str | Sequence[str] = (),
    sdk: str | None = None,
    options: Sequence[str] = (),
    environ: Mapping[str, str] | None = None,
) -> tuple[Finding, ...]:
    """Return what `accelpin check` finds in the files."""
    words = [*_option("accel", accel), *_option("sdk", sdk), *_words(options)]
    with _silently("check", [*words, "--", *_words(files)], environ) as call:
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
    words = [*_request(files, accel, sdk, sources, python), *_words(options), "--", *requirements]
    return _dry_run(words, environ, sees_installed=False)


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
    words = [*_request(files, accel, sdk, sources, python), *_words(options), "--", *requirements]
    return _dry_run(words, environ, sees_installed=True)


def _request(
    files: Path | Sequence[Path],
    accel: str | None,
    sdk: str | None,
    sources: Mapping[str, Path] | None,
    python: Path | None,
) -> Iterator[str]:
    moved = [f"{name}={os.fspath(where)}" for name, where in (sources or {}).items()]
    named = {"requirement": files, "accel": accel, "sdk": sdk, "source": moved, "python": python}
    return (word for name, values in named.items() for word in _option(name, values))


def _option(name: str, values: Path | Sequence[Path] | None) -> list[str]:
    return [] if values is None else [f"--{name}={word}" for word in _words(values)]


def _words(values: Path | Sequence[Path]) -> list[str]:
    """A lone string is one word, not a sequence of letters."""
    each = [values] if isinstance(values, (str, os.PathLike)) else values
    return [os.fspath(value) for value in each]


@contextmanager
def _silently(command: str, words: list[str], environ: Mapping[str, str] | None) -> Iterator[Call]:
    environ = dict(os.environ if environ is None else environ)
    try:
        with calling(command, words, environ, Console(environ, silent=True)) as call:
            for option in call.given.all(*_ABOUT_OUTPUT):
                message, hint = f"--{option.name} is for the command line", "leave it out"
                raise BadInput(inner.error(inner.Code.USAGE, message, hint=hint))
            yield call
    except AccelpinError as problem:
        raise Error(problem.status, _findings(problem.findings)) from None


def _dry_run(words: list[str], environ: Mapping[str, str] | None, sees_installed: bool) -> Plan:
    from accelpin.cli.commands.install import Installation  # slow to import, and check needs none

    with _silently("install", ["--dry-run", *words], environ) as call:
        installation = Installation(call, call.arguments, sees_installed=sees_installed)
        made, warehouse = installation.prepare()
        installation.carry_out(made, warehouse)
        accel, row = installation.job.context.platform.name, made.resolution.row
        return Plan(
            accel,
            made.resolution.sdk,
            row.id if row else None,
            tuple(_package(s, s.pin) for s in sorted(made.steps, key=lambda s: s.name) if s.pin),
            _findings(call.console.told, accel),
        )


def _package(step: Step, pin: Pin) -> Package:
    file = pin.file if step.is_change else None
    return Package(
        name=pin.name,
        version=str(pin.version),
        action="keep"
        if file is None
        else "install"
        if step.action is Action.INSTALL
        else "replace",
        replaces=str(step.old.version) if file and step.old else None,
        source=file.source if file else None,
        url=str(file.url) if file else None,
        sha256=file.hash[1] if file and file.hash and file.hash[0] == "sha256" else None,
        chain=tuple(map(redact, pin.chain)),
    )


def _findings(found: Iterable[inner.Finding], accel: str | None = None) -> tuple[Finding, ...]:
    return tuple(Finding(**finding_json(finding, finding.accel or accel)) for finding in found)
