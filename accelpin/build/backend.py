"""Run a project's build backend, with build requirements that follow the same rules.

pip's own build isolation would install them, CUDA torch included, from any index.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyproject_hooks

from accelpin.build.failures import diagnose
from accelpin.build.project import Project
from accelpin.cache.store import Cache
from accelpin.environment.interpreter import interpreter_in
from accelpin.environment.pip_config import without_pip_settings
from accelpin.environment.pip_runner import Pip
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, error
from accelpin.models.metadata import headers_of
from accelpin.models.reporter import Reporter
from accelpin.models.requirements import BuildSettings
from accelpin.models.rules import BuildFailureRule, BuildKind
from accelpin.models.secrets import Secrets
from accelpin.models.target import TargetPython
from accelpin.models.urls import redact
from accelpin.models.values import frozen
from accelpin.network.download import Download, hash_file

_CACHE_FORMAT = 2  # part of each key. Increase it when the content of an entry changes.
_LOG_LINES = 25  # shown from the end of a failed build's log
_VENV_ERROR_LINES = 5
_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS")


@frozen
class BuildEnvironment:
    """The packages that a build can import."""

    wheels: tuple[Download, ...]  # already evaluated
    borrows_stack: bool  # whether it also sees the target's packages, for the vendor's torch
    has_stack: bool  # whether a vendor's package is among the build requirements


@frozen
class BuildRequest:
    """A project to build, and how."""

    project: Project
    label: str  # its name in messages
    provide: Callable[[Sequence[str]], BuildEnvironment]  # resolves and fetches build requirements
    settings: BuildSettings
    editable: bool
    key: str | None  # everything that the result depends on; None if it may not be cached
    foreign: Sequence[BuildKind]  # the kinds of build that this platform cannot make
    known_failures: Sequence[BuildFailureRule]
    retries: bool  # whether it is run again with the build requirements that those name


@frozen
class BuildResult:
    """A wheel, and whether the vendor's packages were among its build requirements."""

    wheel: Path
    used_stack: bool


class Builder:
    """Calls the hooks of build backends, and caches their results."""

    def __init__(
        self,
        *,
        target: TargetPython,
        pip: Pip,
        environ: Mapping[str, str],
        scratch: Path,
        isolated: bool,
        cache: Cache,
        secrets: Secrets,
        reporter: Reporter,
    ) -> None:
        self._target = target
        self._pip = pip
        self._environ = environ
        self._scratch = scratch
        self._isolated = isolated
        self._cache = cache
        self._secrets = secrets
        self._reporter = reporter
        self._interpreters: dict[BuildEnvironment, str] = {}

    def headers(self, job: BuildRequest) -> str:
        """Return the headers of the project's metadata, from the cache or from its backend."""
        key = self._cache_key(job)
        headers: str | None = self._cache.load("projects", key) if key else None
        if headers is not None:
            return headers
        output = self._temporary_directory()
        with self._step(f"Reading {job.label}"):
            dist_info, _ = self._build(job, "prepare_metadata_for_build", output)
        try:
            headers = headers_of((output / dist_info / "METADATA").read_bytes())
        except OSError:
            raise self._failure(job, "its build backend wrote no metadata") from None
        has_credentials = redact(headers) != headers
        if key and not has_credentials:
            self._cache.store("projects", key, headers)
        return headers

    def wheel(self, job: BuildRequest) -> BuildResult:
        """Return the project's wheel, from the cache or from its backend."""
        key = self._cache_key(job)
        entry = self._cache.load("built", key) if key else None
        if entry:
            sha256, filename, used_stack = entry
            cached = self._cache.file(sha256, filename)
            if cached.is_file() and hash_file(cached) == sha256:
                return BuildResult(cached, used_stack)
        output = self._temporary_directory()
        with self._step(f"Building {job.label}"):
            filename, environment = self._build(job, "build", output)
        result = BuildResult(output / filename, environment.has_stack)
        if not result.wheel.is_file():
            raise self._failure(job, "its build backend wrote no wheel")
        if key and not self._secrets.occur_in(key):
            self._store_wheel(key, result)
        return result

    def _store_wheel(self, key: str, result: BuildResult) -> None:
        wheel = result.wheel
        with contextlib.suppress(OSError):  # if the disk is full, the next run builds again
            sha256 = hash_file(wheel)
            draft = self._cache.draft()
            shutil.copyfile(wheel, draft)
            self._cache.publish(draft, self._cache.file(sha256, wheel.name))
            self._cache.store("built", key, [sha256, wheel.name, result.used_stack])

    def _cache_key(self, request: BuildRequest) -> str | None:
        """Without isolation a build sees a whole environment, which no key could describe."""
        if not request.key or not self._isolated:
            return None
        compiler_settings = [self._environ.get(name) for name in _COMPILER_VARIABLES]
        return f"{_CACHE_FORMAT} {request.key} {self._target.tags[:2]} {compiler_settings}"

    def _build(
        self, request: BuildRequest, hook: str, output: Path
    ) -> tuple[str, BuildEnvironment]:
        """Install the build requirements, and call a hook that writes a file to `output`."""
        requires = request.project.requires
        environment = request.provide(requires)
        if self._isolated:
            python = self._interpreter(environment)
            dynamic_requires = self._call_hook(request, python, "get_requires_for_build")
            if dynamic_requires:
                environment = request.provide([*requires, *dynamic_requires])
        filename = self._call_hook(request, self._interpreter(environment), hook, str(output))
        return filename, environment

    def _call_hook(self, request: BuildRequest, python: str, hook: str, *arguments: str) -> Any:
        """`hook` is the name of a PEP 517 hook without its ending, _wheel or _editable."""

        def runner(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            environ = {**self._build_environ(python), **(extra_environ or {})}
            self._run_backend(request, cmd, cwd=cwd, environ=environ)

        project = request.project
        config_settings = _config_settings(request.settings)
        try:
            caller = pyproject_hooks.BuildBackendHookCaller(
                source_dir=str(project.directory),
                build_backend=project.backend,
                backend_path=project.backend_path,
                runner=runner,
                python_executable=python,
            )
            call = getattr(caller, f"{hook}_editable" if request.editable else f"{hook}_wheel")
            with self._backend_warnings():
                return call(*arguments, config_settings=config_settings or None)
        except pyproject_hooks.BackendUnavailable as exc:
            cause = f"its build backend, {project.backend}, cannot be imported"
            raise self._failure(request, cause, exc.traceback) from None
        except pyproject_hooks.HookMissing as exc:
            raise self._failure(request, f"its build backend has no {exc.hook_name} hook") from None
        except (pyproject_hooks.UnsupportedOperation, ValueError, OSError) as exc:
            cause = str(exc) or "its build backend does not support this operation"
            raise self._failure(request, cause) from None

    @contextlib.contextmanager
    def _step(self, title: str) -> Iterator[None]:
        self._reporter.info(title)
        with self._reporter.activity(title):
            yield

    @contextlib.contextmanager
    def _backend_warnings(self) -> Iterator[None]:
        """pyproject-hooks raises a backend's warnings again here. They belong in the build log."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
        for warning in caught:
            self._reporter.tool_output(str(warning.message))

    def _build_environ(self, python: str) -> dict[str, str]:
        environ = without_pip_settings(self._environ)
        environ["PIP_NO_INDEX"] = "1"  # a build that runs pip itself must not bypass the rules
        script_directories = [os.path.dirname(python)]
        if self._isolated:
            environ.pop("PYTHONPATH", None)
        else:
            script_directories.append(os.path.dirname(self._target.python))
        environ["PATH"] = os.pathsep.join([*script_directories, environ.get("PATH", "")])
        return environ

    def _run_backend(
        self,
        request: BuildRequest,
        command: Sequence[str],
        *,
        cwd: str | None,
        environ: Mapping[str, str],
    ) -> None:
        result = subprocess.run(
            command,
            cwd=cwd,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        log = result.stdout.decode(errors="replace")
        if result.returncode:
            cause = f"its build backend exited with status {result.returncode}"
            raise self._failure(request, cause, log)
        self._reporter.tool_output(log)

    def _failure(self, request: BuildRequest, cause: str, log: str = "") -> OperationError:
        message = f"cannot build {request.label}: {cause}"
        finding = error(Code.BUILD_FAILED, message, *self._log_excerpt(log))
        return diagnose(
            finding,
            log=f"{log}\n{cause}",
            foreign=request.foreign,
            known=request.known_failures,
            isolated=self._isolated,
            retries=request.retries,
        )

    def _log_excerpt(self, log: str) -> list[str]:
        """Return the lines to show. A long log is also saved to a file."""
        lines = log.splitlines()
        last_lines = [f"| {line}" for line in lines[-_LOG_LINES:]]
        if len(lines) <= _LOG_LINES:
            return last_lines
        # A compiler's first error is often far above the end.
        errors = [f"| {line}" for line in lines[:-_LOG_LINES] if "error" in line.lower()]
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="accelpin-", suffix=".log", delete=False
        ) as log_file:
            log_file.write(self._secrets.redact(log))
        return [*errors[:1], "| ...", *last_lines, f"the whole log is {log_file.name}"]

    def _interpreter(self, environment: BuildEnvironment) -> str:
        """Return an interpreter that can import the packages of a build environment."""
        if not self._isolated and not environment.wheels:
            return self._target.python
        if environment not in self._interpreters:
            self._interpreters[environment] = self._create_venv(environment)
        return self._interpreters[environment]

    def _create_venv(self, environment: BuildEnvironment) -> str:
        directory = self._temporary_directory()
        command = [self._target.python, "-I", "-m", "venv", "--without-pip", str(directory)]
        result = subprocess.run(command, capture_output=True, env=self._environ)
        python = interpreter_in(directory)
        if result.returncode or python is None:
            message = "cannot create a build environment"
            output = (result.stderr + result.stdout).decode(errors="replace")
            details = output.splitlines()[-_VENV_ERROR_LINES:]
            hint = "try --no-build-isolation"
            raise OperationError(error(Code.BUILD_FAILED, message, *details, hint=hint))
        if environment.wheels:
            self._pip.install(python, wheels=environment.wheels, options=["--no-compile"])
        if environment.borrows_stack:
            # These come after the environment's own packages. addsitedir also finds editables.
            calls = [f"site.addsitedir({str(path)!a})" for path in self._target.search_path]
            code = "; ".join(["import site", *calls])
            site = next(directory.glob("[lL]ib/**/site-packages"))
            (site / "accelpin-stack.pth").write_text(f"{code}\n", encoding="ascii")
        return python

    def _temporary_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))


def _config_settings(settings: BuildSettings) -> dict[str, str | list[str]]:
    """As in pip, a key that is given more than once has a list of values."""
    by_key: dict[str, list[str]] = {}
    for key, value in settings:
        by_key.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in by_key.items()}
