"""The dependencies that a project declares, and which of them are not installed."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.inputs.formats import add_file
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Finding, note
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import RequirementLine
from accelpin.policy.rules import Policy
from accelpin.verify.project import Project

_FILES = ("pyproject.toml", "requirements.txt", "environment.yml", "environment.yaml")


def read_declared(
    project: Project, variables: Mapping[str, str]
) -> tuple[list[RequirementLine], list[Finding]]:
    """Return the requirements in the root's usual files, and a note for each unreadable file."""
    requirements: list[RequirementLine] = []
    notes = []
    for name in _FILES:
        origin = project.origin(os.path.join(project.root, name))
        if not os.path.isfile(origin.file):
            continue
        reader = RequestReader(variables, None)
        try:
            add_file(reader, origin.file)
        except UsageError as exc:
            # Any other error means that the file lists no dependencies, as one with only settings.
            if exc.findings[0].code in (Code.UNREADABLE_FILE, Code.LIMIT_EXCEEDED):
                message = f"this file was not read: {exc.findings[0].message}"
                notes.append(note(Code.UNCHECKED, message, origin=exc.findings[0].origin or origin))
        requirements += reader.requirements
    return requirements, notes


def not_installed(
    requirements: Iterable[RequirementLine], installed: Collection[NormalizedName], policy: Policy
) -> dict[NormalizedName, RequirementLine]:
    """Return the requirements that apply to the target, are allowed, and are not installed."""
    absent: dict[NormalizedName, RequirementLine] = {}
    for line in requirements:
        name = line.name
        if name is None or not marker_applies(line.marker, policy.markers) or policy.denial(name):
            continue
        if not any(other in installed for other in (name, *policy.providers(name))):
            absent.setdefault(name, line)
    return absent


def requirement_named_like(
    module: str, requirements: Mapping[NormalizedName, RequirementLine]
) -> RequirementLine | None:
    """Return the requirement that has a module's own name, such as ruamel-yaml for ruamel.yaml."""
    parts = module.split(".")
    for name in (parts[0], ".".join(parts[:2])):
        line = requirements.get(canonicalize_name(name))
        if line:
            return line
    return None
