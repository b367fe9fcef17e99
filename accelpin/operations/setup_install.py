"""The first half of `setup`: install a project's dependencies, the project, and the SDK's."""

from __future__ import annotations

import hashlib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement

from accelpin.config.options import InputOptions, Options
from accelpin.inputs.discovery import DependencyFile
from accelpin.inputs.file_kinds import DependencyFileKind as Kind
from accelpin.inputs.formats import detect_format, parts_of
from accelpin.models.errors import AccelpinError, OperationError, PolicyError
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Origin, join_first, warning
from accelpin.models.plan import Plan, Repair
from accelpin.models.requirements import Option
from accelpin.operations.resolve import read_request
from accelpin.operations.setup_steps import Step, Steps, installed_from
from accelpin.policy.system import missing_system_packages, system_fix
from accelpin.repository import new_reader
from accelpin.session import Session
from accelpin.setup import record
from accelpin.setup.inputs import ProjectFiles

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_ONLY_FIRST_TIME = ("upgrade", "force-reinstall", "ignore-installed")
_MOST_DETAILS = 6


def with_project_inputs(options: Options, files: ProjectFiles) -> list[Options]:
    """Return the ways to install a project, best first. The later ones leave the project out."""
    inputs = options.inputs
    if not inputs.editables:
        inputs = replace(inputs, origin=Origin(files.build_file))
    chosen = files.chosen
    lists = [file for file in files.others if file.kind is Kind.REQUIREMENTS]
    if chosen and not inputs.count:
        is_build = chosen.kind is Kind.SETUPTOOLS or (
            chosen.kind is Kind.PYPROJECT and files.needs_build
        )
        if files.is_package and (is_build or chosen.kind is Kind.PYPROJECT):
            as_package = replace(inputs, extras=())
            project = _project_argument(files.directory, inputs.extras)
            editable = replace(options, inputs=replace(as_package, editables=(project,)))
            ways = [] if inputs.no_install_project else [editable]
            if not is_build:
                return [*ways, replace(options, inputs=_with_file(inputs, chosen))]
            only_deps = replace(options, inputs=replace(as_package, requirements=(project,)))
            ways.append(_with_switch(only_deps, "only-deps"))
            for file in lists[:1] if chosen.kind is Kind.PYPROJECT else ():
                ways.append(replace(options, inputs=_with_file(as_package, file)))
            return ways
        inputs = _with_file(inputs, chosen)

    without_project = replace(options, inputs=inputs)
    has_lock = any(detect_format(file.value).is_lock for file in inputs.files)
    if has_lock and files.is_package and not inputs.no_install_project:
        return [without_project, replace(options, inputs=replace(inputs, no_install_project=True))]
    if (
        has_lock
        or not files.is_package
        or options.has("require-hashes")
        or inputs.no_install_project
    ):
        return [without_project]
    takes_extras = any(detect_format(file.value).has_extras for file in inputs.files)
    project = _project_argument(files.directory, () if takes_extras else inputs.extras)
    inputs = replace(inputs, extras=inputs.extras if takes_extras else ())
    with_project = replace(inputs, editables=(*inputs.editables, project))
    return [replace(options, inputs=with_project), replace(options, inputs=inputs)]


def _with_file(inputs: InputOptions, file: DependencyFile) -> InputOptions:
    return replace(inputs, files=(Option("requirement", file.path, COMMAND_LINE),))


def _with_switch(options: Options, name: str) -> Options:
    return replace(options, finder=(*options.finder, Option(name, "", COMMAND_LINE)))


def _project_argument(directory: str, extras: Sequence[str]) -> str:
    path = directory if directory.startswith((".", os.sep)) else os.path.join(os.curdir, directory)
    return f"{path}[{','.join(extras)}]" if extras else path


class ProjectInstaller:
    """Installs one project, and then installs it again with each repair."""

    def __init__(self, session: Session, files: ProjectFiles, steps: Steps) -> None:
        self.findings: list[Finding] = []
        self._session = session
        self._files = files
        self._steps = steps
        self._root = os.path.realpath(files.directory)
        self._digest = ""
        self._options = session.options  # of the way that has worked, without repairs

    @property
    def main_step(self) -> Step:
        """The last install of the project's requirements."""
        inputs = self._options.inputs
        return next(step for step in reversed(self._steps.kept) if step.options.inputs == inputs)

    @property
    def has_project(self) -> bool:
        """Whether the project itself is installed, or in a dry run, would be."""
        installed = self._steps.session_for(self._options).environment.installed
        if any(installed_from(package, self._root) for package in installed.values()):
            return True
        files = [file for step in self._steps.kept for _, file in step.result.plan.incoming]
        return any(f.url.is_local and os.path.realpath(f.url.path) == self._root for f in files)

    def install(self, ways: Sequence[Options]) -> None:
        """Install in the first way that works. Raises AccelpinError if none does."""
        self._digest = self._digest_of(ways[0])
        earlier = record.read_record(self._session.destination.site, self._root)
        is_same = earlier is not None and earlier.digest == self._digest
        repairs = earlier.repairs if earlier and is_same else ()
        is_forced = any(ways[0].has(name) for name in _ONLY_FIRST_TIME)
        is_repeat = is_same and not is_forced
        failure = None
        ways = [*ways, *self._without_a_build(ways[-1])]
        for options in ways:
            self._options = options
            try:
                self._install(replace(options, repairs=repairs, is_repeat=is_repeat), is_repeat)
                break
            except (PolicyError, OperationError) as exc:
                if options is ways[-1]:
                    raise
                failure = failure or exc
        # The later installs change as little as they can, and the report describes the first.
        finder = [option for option in options.finder if option.name not in _ONLY_FIRST_TIME]
        install = replace(options.install, report=None)
        self._options = replace(options, finder=tuple(finder), install=install, is_repeat=is_repeat)
        is_wanted = self._files.is_package and not ways[0].inputs.no_install_project
        if is_wanted and not self.has_project:
            self._install_project_alone(failure)

    def _without_a_build(self, options: Options) -> Iterator[Options]:
        """If even a project's metadata cannot be built, setup.py may still list what it needs."""
        path = self._files.build_file
        if not options.has("only-deps") or os.path.basename(path) != "setup.py":
            return
        session = self._steps.session_for(options)
        with suppress(AccelpinError):
            reader = next(parts_of(path, partial(new_reader, session, offline=True))).reader
            requirements = tuple(line.text for line in reader.requirements)
            if requirements:
                finder = tuple(option for option in options.finder if option.name != "only-deps")
                inputs = replace(options.inputs, requirements=requirements)
                yield replace(options, inputs=inputs, finder=finder)

    def install_system_packages(self) -> None:
        """Install what the vendor's SDK imports. A failure is only a warning."""
        session = self._steps.session_for(self._options)
        present = {*session.environment.installed, *self.main_step.result.plan.resolution.packages}
        for rule, names in missing_system_packages(session.policy, present):
            if rule.library:  # the system's own package is the better choice
                continue
            repairs = [Repair(Requirement(name), rule.reason, False, False) for name in names]
            try:
                if session.lock:
                    self.install_also(names)
                else:
                    self.repair(repairs)
            except (PolicyError, OperationError) as exc:
                self.report_not_installed(
                    f"{join_first(names)}: {rule.reason}", exc, system_fix(rule, names)
                )

    def report_not_installed(self, what: str, failure: AccelpinError, hint: str | None) -> None:
        """Keep a warning about something that is not needed for the rest to be installed."""
        first = next(finding for finding in failure.findings if finding.is_error)
        details = (first.message, *first.details[-_MOST_DETAILS:])
        message = f"could not install {what}"
        self.findings.append(
            warning(Code.NOT_INSTALLED, message, *details, hint=hint or first.hint)
        )

    def repair(
        self, repairs: Sequence[Repair], is_acceptable: Callable[[Plan], bool] = lambda plan: True
    ) -> Step | None:
        """Install again with further repairs. Raises AccelpinError."""
        options = replace(self._options, repairs=(*self.main_step.options.repairs, *repairs))
        return self._install(options, True, is_acceptable)

    def install_also(self, requirements: Sequence[str]) -> Step | None:
        """Install packages beside the project's. Raises AccelpinError."""
        return self._steps.install(self._beside(requirements=requirements), keeps_directories=True)

    def _install(
        self,
        options: Options,
        keeps_directories: bool,
        is_acceptable: Callable[[Plan], bool] = lambda plan: True,
    ) -> Step | None:
        reported = tuple(repair for repair in options.repairs if repair.is_reported)
        contents = record.with_record(
            self._session.destination.site, self._root, record.SetupRecord(self._digest, reported)
        )
        return self._steps.install(
            options,
            keeps_directories=keeps_directories,
            files={record.FILE: contents},
            is_acceptable=is_acceptable,
        )

    def _beside(self, requirements: Sequence[str] = (), editables: Sequence[str] = ()) -> Options:
        origin = Origin(self._files.build_file if editables else "setup")
        inputs = InputOptions(
            requirements=tuple(requirements), editables=tuple(editables), origin=origin
        )
        ignored = ("only-deps", "require-hashes")
        finder = [option for option in self._options.finder if option.name not in ignored]
        as_of = self.main_step.problem.as_of
        return replace(self._options, inputs=inputs, finder=tuple(finder), default_as_of=as_of)

    def _install_project_alone(self, failure: AccelpinError | None) -> None:
        """A lock may lack the project, and its metadata may conflict with its requirements."""
        project = _project_argument(self._files.directory, ())
        if not isinstance(failure, OperationError):  # a build that has failed would fail again
            try:
                options = _with_switch(self._beside(editables=[project]), "no-deps")
                self._steps.install(options, keeps_directories=False)
                return
            except (PolicyError, OperationError) as exc:
                failure = exc
        source = os.path.normpath(os.path.join(self._files.directory, "src"))
        where = f"with PYTHONPATH={source}" if os.path.isdir(source) else "from its own directory"
        hint = (
            f"its Python code may still run {where}; to see the whole error, run: "
            f"accelpin install --adapt -e {shlex.quote(project)}"
        )
        self.report_not_installed("the project itself, only its dependencies", failure, hint)

    def _digest_of(self, options: Options) -> str:
        hasher = hashlib.sha256()
        for part in self._request_parts(options):
            hasher.update(hashlib.sha256(part).digest())
        return hasher.hexdigest()

    def _request_parts(self, options: Options) -> Iterator[bytes]:
        """Yield all that decides the project's requirements, and no path that has led to them."""
        session = self._steps.session_for(options)
        yield repr((session.platform.name, session.layers.value("as-of"))).encode()
        yield repr(options.inputs.extras).encode()
        paths = [Path(self._root, name) for name in _PROJECT_FILES]
        if session.lock:
            paths.append(Path(session.lock.file))
        else:
            request = read_request(session)
            for line in (*request.requirements, *request.constraints):
                if line.name and not line.url:
                    yield repr((line.name, str(line.specifier), sorted(line.extras))).encode()
        yield from (path.read_bytes() for path in paths if path.is_file())
