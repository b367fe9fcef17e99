"""Guard: make plain `pip install` follow the rules, in an environment or for one command.

The guard stores options to pass them to later runs, so these take them as they were written.
"""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence

from accelpin.config.arguments import Arguments
from accelpin.config.options import Options, read_options
from accelpin.config.settings import load_layers
from accelpin.environment.installed import scan
from accelpin.guard import install as guard_files
from accelpin.guard.install import Guard
from accelpin.guard.options import added_to_stored, words_to_store
from accelpin.models.errors import UsageError, usage_error
from accelpin.models.findings import Code, error, note
from accelpin.models.health import ERROR, WARNING, Diagnostic
from accelpin.models.urls import redact
from accelpin.models.values import entity
from accelpin.operations.doctor import stack_diagnostics
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, find_interpreter, open_environment, open_session
from accelpin.uv_settings.discovery import CONFIGURE, unconfigured_project

_GRACE_SECONDS = 2


@entity
class GuardResult:
    python: str
    guard: Guard | None  # None if it is off


@entity
class RunResult:
    status: int
    damage: tuple[Diagnostic, ...]  # to the stack, by this command


def guard_on(runtime: Runtime, arguments: Arguments) -> GuardResult:
    arguments = with_stored_options(runtime, arguments)
    # With a session, a wrong option is an error now, and not at the next `pip install`.
    with open_session(runtime, read_options("guard", arguments), Access.CHANGE) as session:
        session.destination.check_writable()
        words = words_to_store(arguments, session.layers, session.platform)
        for word in words:
            if redact(word) != word:
                hint = "put the credentials in ~/.netrc, and remove them from the URL"
                raise UsageError(error(Code.CREDENTIALS, f"{word} cannot be stored", hint=hint))
        site = session.destination.site
        guard_files.turn_on(site, words)
        # Compile the hook now, for users who cannot write to the environment.
        environ = {k: v for k, v in runtime.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        subprocess.run([session.target.python, "-c", ""], env=environ, capture_output=True)
        _report_uv_project(runtime)
        return GuardResult(session.target.python, guard_files.status(site))


def guard_off(runtime: Runtime, options: Options) -> GuardResult:
    with open_environment(runtime, options, changing=True) as access:
        guard_files.turn_off(access.destination.site)
        return GuardResult(access.destination.target.python, None)


def guard_status(runtime: Runtime, options: Options) -> GuardResult:
    with open_environment(runtime, options, changing=False) as access:
        destination = access.destination
        _report_uv_project(runtime)
        return GuardResult(destination.target.python, guard_files.status(destination.site))


def run_guarded(runtime: Runtime, arguments: Arguments, command: Sequence[str]) -> RunResult:
    """Run a command under the guard, and find the damage that got past it."""
    arguments = with_stored_options(runtime, arguments)
    with open_session(runtime, read_options("run", arguments), Access.READ) as before:
        known = _stack_problems(before)
        # Always name the platform: what the command installs could suggest another one.
        words = words_to_store(arguments, before.layers, before.platform)
        words.append(f"--accel={before.platform.name}")
        status = _wait(command, guard_files.guarded_environ(before.scratch, words, runtime.environ))
        after = before.with_installed(scan(before.target.search_path))
    damage = [diagnostic for diagnostic in _stack_problems(after) if diagnostic not in known]
    for name in before.environment.only_kept_stack().stack:
        if name not in after.environment.installed:
            damage.append(Diagnostic(name, ERROR, "it was removed", fix=f"accelpin install {name}"))
    return RunResult(status, tuple(damage))


def _report_uv_project(runtime: Runtime) -> None:
    if path := unconfigured_project():
        message = f"{path} is a uv project, and the guard does not stop `uv sync` or `uv add`"
        hint = f"run `{CONFIGURE}` to write the rules into uv's own settings"
        runtime.reporter.report(note(Code.ADVICE, message, hint=hint))


def with_stored_options(runtime: Runtime, arguments: Arguments) -> Arguments:
    """Add the options of the target's guard, if that is on."""
    layers = load_layers(read_options("guard", arguments).settings, runtime.environ)
    site = find_interpreter(runtime, layers).site
    try:
        guard = guard_files.status(site)
    except UsageError:
        return arguments  # `guard on` replaces a damaged file
    return added_to_stored(guard.options, arguments) if guard else arguments


def _stack_problems(session: Session) -> list[Diagnostic]:
    return [
        diagnostic
        for diagnostic in stack_diagnostics(session)
        if diagnostic.status == ERROR
        or (diagnostic.status == WARNING and diagnostic.check in session.environment.stack)
    ]


def _wait(command: Sequence[str], environ: Mapping[str, str]) -> int:
    try:
        process = subprocess.Popen(command, env=environ, close_fds=False)  # as a shell does
    except OSError as exc:
        message = f"cannot run {command[0]}: {exc.strerror}"
        raise usage_error(message, "check its name and PATH") from None
    try:
        status = process.wait()
    except KeyboardInterrupt:
        try:
            process.wait(_GRACE_SECONDS)  # on a terminal, it has received the interrupt too
        except subprocess.TimeoutExpired:
            process.terminate()
            process.wait()
        raise
    return status if status >= 0 else 128 - status  # as a shell reports a signal
