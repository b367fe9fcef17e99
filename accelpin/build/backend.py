"""Building a source project, in an environment that was filled under the same rules.

pip's own isolation would take its build requirements, CUDA torch included, from any index.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyproject_hooks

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
from accelpin.models.rules import BuildKind
from accelpin.models.secrets import Secrets
from accelpin.models.target import TargetPython
from accelpin.models.urls import redact
from accelpin.models.values import frozen
from accelpin.network.download import Download, digest_of

_LOG_LINES = 25
_LONGEST_LINE = 500  # of a log, to match patterns against
_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS")


class MissingModule(OperationError):
    """A build has failed on an import."""

    @property
    def module(self) -> str:
        return self.findings[0].package or ""


@frozen
class BuildEnvironment:
    """What a build needs: checked wheels, and perhaps the stack that the target already has."""

    wheels: tuple[Download, ...]
    borrows_stack: bool


@frozen
class BuildRequest:
    project: Project
    label: str
    provide: Callable[[Sequence[str]], BuildEnvironment]  # resolves and fetches build requirements
    settings: BuildSettings
    editable: bool
    key: str | None  # what the result depends on, if it may be cached
    foreign: Sequence[BuildKind]  # the kinds of build that this platform cannot make


class Builder:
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
        self._environments: dict[BuildEnvironment, str] = {}

    def headers(self, job: BuildRequest) -> str:
        """Ask the backend for the project's metadata."""
        key = self._key(job)
        headers: str | None = self._cache.load("projects", key) if key else None
        if headers is None:
            out = self._directory()
            with self._step(f"Reading {job.label}"):
                name = self._hook(job, "prepare_metadata_for_build_{}", str(out))
            try:
                headers = headers_of((out / name / "METADATA").read_bytes())
            except OSError:
                raise self._failure(job, "its backend wrote no metadata") from None
            if key and redact(headers) == headers:
                self._cache.store("projects", key, headers)
        return headers

    def wheel(self, job: BuildRequest) -> Path:
        key = self._key(job)
        if key and (known := self._cache.load("built", key)):
            cached = self._cache.file(*known)
            if cached.is_file() and digest_of(cached) == known[0]:
                return cached
        out = self._directory()
        with self._step(f"Building {job.label}"):
            wheel: Path = out / self._hook(job, "build_{}", str(out))
        if not wheel.is_file():
            raise self._failure(job, "its backend wrote no wheel")
        if key and not self._secrets.occur_in(key):
            with contextlib.suppress(OSError):  # a full disk costs time, not the run
                digest, draft = digest_of(wheel), self._cache.draft()
                shutil.copyfile(wheel, draft)
                self._cache.publish(draft, self._cache.file(digest, wheel.name))
                self._cache.store("built", key, [digest, wheel.name])
        return wheel

    def _key(self, job: BuildRequest) -> str | None:
        """Without isolation a build sees a whole environment, which no key could describe."""
        flags = [self._environ.get(name) for name in _COMPILER_VARIABLES]
        tags = self._target.tags[:2]
        return f"{job.key} {tags} {flags}" if job.key and self._isolated else None

    def _hook(self, job: BuildRequest, hook: str, *arguments: str) -> Any:
        python = self._environment(job.provide(job.project.requires))
        if self._isolated and (more := self._call(job, python, "get_requires_for_build_{}")):
            python = self._environment(job.provide([*job.project.requires, *more]))
        return self._call(job, python, hook, *arguments)

    def _call(self, job: BuildRequest, python: str, hook: str, *arguments: str) -> Any:
        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            self._run(job, cmd, cwd, {**self._variables(python), **(extra_environ or {})})

        project, settings = job.project, _grouped(job.settings)
        try:
            caller = pyproject_hooks.BuildBackendHookCaller(
                str(project.directory), project.backend, project.backend_path, run, python
            )
            call = getattr(caller, hook.format("editable" if job.editable else "wheel"))
            with self._backend_warnings():
                return call(*arguments, config_settings=settings or None)
        except pyproject_hooks.BackendUnavailable as exc:
            cause = f"its build backend, {project.backend}, cannot be imported"
            raise self._failure(job, cause, exc.traceback) from None
        except pyproject_hooks.HookMissing as exc:
            raise self._failure(job, f"its build backend lacks {exc.hook_name}") from None
        except (pyproject_hooks.UnsupportedOperation, ValueError, OSError) as exc:
            raise self._failure(job, str(exc) or "its backend cannot do that") from None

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

    def _variables(self, python: str) -> dict[str, str]:
        # A build that runs pip itself must not fetch around the rules.
        variables = {**without_pip_settings(self._environ), "PIP_NO_INDEX": "1"}
        pythons = [python] if self._isolated else [python, self._target.python]
        variables["PATH"] = os.pathsep.join(
            (*map(os.path.dirname, pythons), variables.get("PATH", ""))
        )
        if self._isolated:
            variables.pop("PYTHONPATH", None)
        return variables

    def _run(
        self, job: BuildRequest, command: Sequence[str], cwd: str | None, environ: Mapping[str, str]
    ) -> None:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        log = done.stdout.decode(errors="replace")
        if done.returncode:
            raise self._failure(job, f"its build ended with status {done.returncode}", log)
        self._reporter.tool_output(log)

    def _failure(self, job: BuildRequest, cause: str, log: str = "") -> OperationError:
        lines = log.splitlines()
        shown = [f"| {line}" for line in lines[-_LOG_LINES:]]
        if len(lines) > _LOG_LINES:
            # A compiler's first error is often far above the end.
            first = next((line for line in lines[:-_LOG_LINES] if "error" in line.lower()), None)
            with tempfile.NamedTemporaryFile(
                "w", encoding="utf-8", prefix="accelpin-", suffix=".log", delete=False
            ) as whole:
                whole.write(self._secrets.redact(log))
            shown = [
                *([f"| {first}"] if first else []),
                "| ...",
                *shown,
                f"the whole log is {whole.name}",
            ]
        finding = error(Code.BUILD_FAILED, f"cannot build {job.label}: {cause}", *shown)
        missing = re.findall(r"No module named '(\w+)", log)
        if not missing:
            return OperationError(replace(finding, hint=_hint(job, lines)))
        way = "ask for that too" + (", and pass --no-build-isolation" if self._isolated else "")
        hint = f"it imports {missing[-1]} without declaring it: {way}"
        return MissingModule(replace(finding, hint=hint, package=missing[-1]))

    def _environment(self, provisions: BuildEnvironment) -> str:
        """Return the interpreter of a virtual environment with exactly these packages."""
        if not self._isolated and not provisions.wheels:
            return self._target.python
        if provisions not in self._environments:
            directory = self._directory()
            command = [self._target.python, "-I", "-m", "venv", "--without-pip", str(directory)]
            done = subprocess.run(command, capture_output=True, env=self._environ)
            python = interpreter_in(directory)
            if done.returncode or python is None:
                said = (done.stderr + done.stdout).decode(errors="replace").splitlines()[-5:]
                message = "cannot create a build environment"
                raise OperationError(
                    error(Code.BUILD_FAILED, message, *said, hint="try --no-build-isolation")
                )
            if provisions.wheels:
                self._pip.install(python, provisions.wheels, ["--no-compile"])
            if provisions.borrows_stack:
                # After the environment's own packages. addsitedir also follows editables.
                calls = "".join(f"; site.addsitedir({str(p)!a})" for p in self._target.search_path)
                site = next(directory.glob("[lL]ib/**/site-packages"))
                (site / "accelpin-stack.pth").write_text(f"import site{calls}\n", encoding="ascii")
            self._environments[provisions] = python
        return self._environments[provisions]

    def _directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))


def _hint(job: BuildRequest, log: Sequence[str]) -> str:
    for build in job.foreign:
        if any(line[:_LONGEST_LINE] in build.build_errors for line in log):
            return (
                f"this is a {build.title} extension, which does not build for this platform:"
                f" remove the line, or use the project's switch for a build without {build.title}"
            )
    return "the lines above are the project's own; try a release that has a wheel"


def _grouped(settings: BuildSettings) -> dict[str, str | list[str]]:
    """As in pip, a key that is given twice has a list."""
    lists: dict[str, list[str]] = {}
    for key, value in settings:
        lists.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in lists.items()}
