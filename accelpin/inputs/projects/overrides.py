"""What a project's overrides, exclusions and conflicts mean for the request's own lines."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from accelpin.models.findings import Code, Finding, error, note
from accelpin.models.projects import Choice, Conflict, ProjectSource
from accelpin.models.requirements import Request, RequirementLine


def with_overrides(request: Request) -> Request:
    """Replace or drop the request's own lines. The resolver does so for dependencies.

    An override is also a constraint, so that `check` judges it and --adapt can loosen it.
    """
    settings = request.project
    findings = [*request.findings, *settings.findings]
    findings += conflict_errors(settings.conflicts, settings.chosen)
    exclusions = {item.name: item for item in settings.exclusions if item.parent is None}
    requirements: list[RequirementLine] = []
    for line in request.requirements:
        exclusion = exclusions.get(line.name) if line.name else None
        overrides = [override for override in settings.overrides if override.name == line.name]
        if line.is_virtual or (exclusion and exclusion.is_virtual):
            continue
        if exclusion:
            outcome = f"is excluded by {exclusion.origin}"
        elif overrides:
            outcome = f"is replaced by the override {overrides[0].text} of {overrides[0].origin}"
            requirements += overrides
        else:
            requirements.append(line)
            continue
        message = f"{line.text} {outcome}"
        findings.append(note(Code.OVERRIDDEN, message, origin=line.origin, package=line.name))

    sources = list(settings.sources)
    constraints = list(request.constraints)
    for override in settings.overrides:
        assert override.name
        if override.url:
            sources = [s for s in sources if s.name != override.name or not s.project]
            source = ProjectSource(override.name, override.origin, "", marker=override.marker)
            sources.append(replace(source, url=override.url))
        elif override not in requirements:
            constraints.append(replace(override, extras=frozenset()))
    return replace(
        request,
        requirements=tuple(requirements),
        constraints=tuple(constraints),
        findings=tuple(dict.fromkeys(findings)),
        project=replace(settings, sources=tuple(sources), findings=()),
    )


def conflict_errors(conflicts: Iterable[Conflict], chosen: Collection[Choice]) -> Iterator[Finding]:
    """Yield an error for each conflict of which more than one side is being installed."""
    for conflict in conflicts:
        sides = [str(choice) for choice in conflict.choices if choice in chosen]
        if len(sides) > 1:
            message = f"the project declares that {' and '.join(sides)} conflict"
            yield error(
                Code.USAGE, message, origin=conflict.origin, hint="install only one of them"
            )
