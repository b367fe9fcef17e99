"""A project's own .venv as the target, for when the user has chosen no other."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from accelpin.config.options import Options
from accelpin.config.settings import load_layers
from accelpin.runtime import Runtime
from accelpin.session import find_interpreter
from accelpin.setup.virtualenv import (
    create_venv,
    existing_venv,
    has_active_environment,
    has_setup_record,
    is_used_by_setup,
    venv_path,
)


def own_venv(runtime: Runtime, options: Options, directory: str) -> str | None:
    """Return the path of the project's environment, unless something selects another target."""
    install = options.install
    has_location = install.target or install.prefix or install.root or install.user
    if has_location or install.break_system_packages or has_active_environment(runtime.environ):
        return None
    if load_layers(options.settings, runtime.environ).settings.python:
        return None
    return venv_path(directory)


def in_existing_venv(runtime: Runtime, options: Options, directory: str) -> Options:
    """Make the project's environment the target, if it exists and no other is selected."""
    if not existing_venv(directory):
        return options
    return replace(options, project_venv=own_venv(runtime, options, directory))


def in_venv_of_setup(runtime: Runtime, options: Options) -> Options:
    """Like `in_existing_venv` for the working directory, but only if `setup` has used it."""
    if not is_used_by_setup(os.curdir):
        return options
    return in_existing_venv(runtime, options, os.curdir)


@contextmanager
def creating_venv(runtime: Runtime, options: Options, path: str) -> Iterator[Options]:
    """Create the environment, and yield options for it. It is removed if the block fails."""
    base = find_interpreter(runtime, load_layers(options.settings, runtime.environ))
    if options.install.dry_run:
        runtime.reporter.info(f"Would create {path}, which sees the packages of {base.python}")
        yield options
        return
    create_venv(path, base, runtime.environ)
    try:
        runtime.reporter.info(f"Created {path}, which sees the packages of {base.python}")
        yield replace(options, project_venv=path)
    except BaseException:
        if not has_setup_record(path):  # else the interrupt came after the last install
            shutil.rmtree(path, ignore_errors=True)
        raise
