"""`check` of a wheel on disk that a requirement or a lock names."""

from __future__ import annotations

from dataclasses import replace

from accelpin.models.errors import InvalidMetadataError
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import RequirementLine
from accelpin.policy.evaluator import Evaluator
from accelpin.wheel.archive import InvalidArchiveError
from accelpin.wheel.distribution import open_distribution


def check_wheel(
    evaluator: Evaluator, line: RequirementLine, with_dependencies: bool
) -> list[Finding]:
    """Return what `install` would have against the wheel. A missing file is reported elsewhere."""
    assert line.url
    policy = evaluator.policy
    if not line.url.path.is_file() or not marker_applies(line.marker, policy.markers):
        return []
    try:
        with open_distribution(line.url.path) as distribution:
            if with_dependencies and distribution.metadata:
                dependencies = policy.dependencies(distribution.metadata)
                distribution = replace(distribution, dependencies=dependencies)
            objection = evaluator.verdict(distribution)
    except (InvalidArchiveError, InvalidMetadataError, OSError, ValueError) as exc:
        message = f"{line.url.filename} was not inspected: {exc}"
        return [warning(Code.UNCHECKED, message, origin=line.origin, package=line.name)]
    if objection is None:
        return []
    if objection.is_conclusive:
        return [objection.rejection.finding(objection.dependency or line.name, line.origin)]
    return [replace(objection.warning(distribution.title, distribution.name), origin=line.origin)]
