"""How a project's overrides, exclusions and declared metadata change other packages' metadata."""

from __future__ import annotations

import re
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.files import CoreMetadata
from accelpin.models.findings import Origin
from accelpin.models.metadata import format_requirement
from accelpin.models.projects import ProjectSettings
from accelpin.models.rules import Layer, OverrideRule, Patterns
from accelpin.models.target import Environment
from accelpin.policy.projects import applies
from accelpin.policy.rules import Policy

_EXTRA_CLAUSE = re.compile(r'extra == "[^"]*"')


def with_overrides(policy: Policy, settings: ProjectSettings) -> Policy:
    """Return a policy that also has the project's overrides. The user's own are stronger.

    An override's version is among the request's constraints, so its rule has only a name.
    """
    rules = []
    for name in dict.fromkeys(line.name for line in settings.overrides):
        assert name
        lines = [line for line in settings.overrides if line.name == name]
        applying = [line for line in lines if applies(policy, line)]
        extras = ",".join(sorted({extra for line in applying for extra in line.extras}))
        use = f"{name}[{extras}]" if extras else name
        rule = _rule("override-dependencies", name, lines[0].origin)
        reason = (
            f"the project's override is {' and '.join(line.text for line in applying or lines)}"
        )
        rules.append(replace(rule, use=use if applying else "", reason=reason))
    for exclusion in settings.exclusions:
        rule = _rule("exclude-dependencies", exclusion.name, exclusion.origin)
        if exclusion.is_virtual:
            rule = replace(rule, id="package", reason="only its dependencies are installed")
        rules.append(replace(rule, parents=Patterns((exclusion.parent or "*",))))
    if not rules:
        return policy
    return Policy(
        replace(policy.rules, overrides=(*rules, *policy.rules.overrides)), policy.markers
    )


def _rule(setting: str, name: NormalizedName, origin: Origin) -> OverrideRule:
    return OverrideRule(
        setting, Layer.PROJECT, origin.file, names=Patterns((name,)), parents=Patterns(("*",))
    )


def declared_metadata(
    settings: ProjectSettings, name: NormalizedName, version: Version
) -> CoreMetadata | None:
    """Return the metadata that a project declares for a package, which then needs no build."""
    entries = [entry for entry in settings.metadata if entry.name == name]
    for wanted in (version, None):
        for entry in entries:
            if entry.version == wanted:
                return CoreMetadata(
                    name,
                    version,
                    requires=entry.requires,
                    requires_python=entry.requires_python,
                    extras=entry.extras,
                )
    return None


def without_overridden_markers(settings: ProjectSettings, metadata: CoreMetadata) -> CoreMetadata:
    """uv replaces a dependency together with its marker. Only the extra that it is in counts."""
    names = {line.name for line in settings.overrides}
    if not names:
        return metadata
    requires = []
    for text in metadata.requires:
        if ";" in text and canonicalize_name(re.split(r"[^\w.-]", text)[0]) in names:
            text = _with_extra_marker_only(text)
        requires.append(text)
    return replace(metadata, requires=tuple(requires))


def _with_extra_marker_only(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return text
    extras = " or ".join(_EXTRA_CLAUSE.findall(str(requirement.marker)))
    bare = format_requirement(requirement)
    return f"{bare} ; {extras}" if extras else bare


def with_project_metadata(environment: Environment, settings: ProjectSettings) -> Environment:
    """Give the installed packages the metadata that they would have in an index."""
    if not (settings.metadata or settings.overrides):
        return environment
    installed = dict(environment.installed)
    for name, package in installed.items():
        if name not in environment.stack:
            metadata = declared_metadata(settings, name, package.version) or package.metadata
            metadata = without_overridden_markers(settings, metadata)
            installed[name] = replace(package, metadata=metadata)
    return replace(environment, installed=installed)
