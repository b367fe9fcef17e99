"""Setup: from a fresh clone to a project that imports."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from accelpin.config.options import InputOptions, Options
from accelpin.lockfile.reader import LockFile
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.reporter import Reporter
from accelpin.models.rules import ShimRule
from accelpin.models.values import entity, frozen
from accelpin.operations.install import InstallResult
from accelpin.operations.project_environment import creating_venv, in_existing_venv, own_venv
from accelpin.operations.setup_install import ProjectInstaller, with_project_inputs
from accelpin.operations.setup_repair import Repairer
from accelpin.operations.setup_steps import Steps
from accelpin.operations.setup_summary import combined
from accelpin.operations.verify import VerifyOptions, VerifyResult, check_imports
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, open_session, with_pip_configuration
from accelpin.setup.inputs import (
    ProjectFiles,
    describe_choice,
    find_project_files,
    nothing_to_install,
)
from accelpin.setup.virtualenv import (
    existing_venv,
)
from accelpin.verify.project import find_project


@frozen
class SetupOptions:
    verify: VerifyOptions = VerifyOptions()
    shims: bool = False


@entity
class SetupResult:
    install: InstallResult  # all of its installs as one
    verify: VerifyResult | None = None  # None after a dry run, or without any Python file
    shims: tuple[ShimRule, ...] = ()  # that are installed
    useful_shims: tuple[ShimRule, ...] = ()  # that --shims would add
    venv: str | None = None  # the project's own environment, if that is the target
    python: str | None = None  # the value of --python

    @property
    def has_errors(self) -> bool:
        return bool(self.verify and self.verify.has_errors)


def setup(runtime: Runtime, options: Options, setup_options: SetupOptions) -> SetupResult:
    """Find a project's dependencies, install them, verify the imports, and repair what fails."""
    directory = setup_options.verify.directory
    if not os.path.isdir(directory):
        hint = "give the project's root directory; -r FILE names its requirements"
        raise UsageError(error(Code.UNREADABLE_FILE, f"{directory} is not a directory", hint=hint))
    check_imports(directory, setup_options.verify.imports)
    python = options.settings.get("python")
    venv = own_venv(runtime, options, directory)
    options = replace(
        in_existing_venv(runtime, options, directory),
        default_as_of="auto",
        project_directory=Path(directory),
    )
    options = replace(options, settings={**options.settings, "adapt": True})
    files = _find_files(runtime, options, directory)
    access = Access.READ if options.install.dry_run else Access.CHANGE
    with ExitStack() as cleanup:
        if venv and not existing_venv(directory):
            options = cleanup.enter_context(creating_venv(runtime, options, venv))
        first_way = with_project_inputs(options, files)[0]
        session = cleanup.enter_context(open_session(runtime, first_way, access))
        options = with_pip_configuration(runtime, options, session.interpreter)
        if options.inputs.count:
            runtime.reporter.info("Using the requirements that were given")
        else:
            runtime.reporter.info(describe_choice(files))
        result = _run(session, files, with_project_inputs(options, files), setup_options)
    return replace(result, venv=venv, python=python)


def _find_files(runtime: Runtime, options: Options, directory: str) -> ProjectFiles:
    @cache
    def platform() -> str:
        silent = replace(runtime, reporter=Reporter())
        with open_session(silent, replace(options, inputs=InputOptions()), Access.READ) as session:
            return session.platform.name

    def is_for_platform(path: str) -> bool | None:
        try:
            metadata = LockFile(path, runtime.variables).metadata
            return metadata.accel == platform() if metadata else None
        except UsageError:
            return None  # the install reports it, if it matters

    files = find_project_files(directory, runtime.environ, is_for_platform)
    if files.chosen is None and not options.inputs.count:
        raise nothing_to_install(files)
    return files


def _run(
    session: Session, files: ProjectFiles, ways: Sequence[Options], setup_options: SetupOptions
) -> SetupResult:
    steps = Steps(session, files.directory)
    installer = ProjectInstaller(session, files, steps)
    project = find_project(files.directory, session.runtime.environ, session.scratch)
    repairer = None
    with steps.all_or_nothing():
        installer.install(ways)
        installer.install_system_packages()
        if session.will_change and (project.files or setup_options.verify.imports):
            repairer = Repairer(
                session=session,
                files=files,
                installer=installer,
                steps=steps,
                verify_options=setup_options.verify,
            )
            repairer.run(setup_options.shims)
    install = combined(steps.kept, installer.main_step)
    findings = (*install.findings, *installer.findings)
    install = replace(install, findings=findings, undo_size=steps.undo_size)
    if repairer is None:
        return SetupResult(install)
    useful_shims = () if setup_options.shims else repairer.useful_shims
    return SetupResult(install, repairer.result, repairer.shims, useful_shims)
