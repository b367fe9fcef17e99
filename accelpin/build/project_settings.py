"""A project's settings for builds, and the sources that a cloned repository declares."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from accelpin.build.requirements import BuildPreferences
from accelpin.build.source_tree import SourceTree, split_revision
from accelpin.inputs.projects.values import with_subdirectory
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.projects import BuildSetting, ProjectSource
from accelpin.models.requirements import RequirementLine
from accelpin.models.urls import SafeUrl


def with_build_settings(
    preferences: BuildPreferences, settings: Sequence[BuildSetting], environ: Mapping[str, str]
) -> BuildPreferences:
    """Add a project's settings to the user's options. Raises UsageError."""
    for setting in settings:
        for name, value in setting.variables:
            if environ.get(name) != value:
                message = f"accelpin does not set {name} for the build of {setting.package}"
                hint = f"set {name} in the environment, to the value that the project gives"
                raise UsageError(error(Code.UNSUPPORTED, message, origin=setting.origin, hint=hint))
        preferences = replace(
            preferences,
            isolated=preferences.isolated and not setting.no_isolation,
            config_settings=(*preferences.config_settings, *setting.config_settings),
            constraints=(*preferences.constraints, *setting.constraints),
            extra_requirements=(*preferences.extra_requirements, *setting.requirements),
        )
    return preferences


def sources_in_repository(
    tree: SourceTree, line: RequirementLine, variables: Mapping[str, str]
) -> Iterator[ProjectSource]:
    """Yield the sources of a cloned project. As in uv, its paths are parts of the same commit."""
    assert line.url
    directory = tree.project.directory
    top = directory
    for _ in Path(tree.subdirectory or "").parts:
        top = top.parent
    repository, _ = split_revision(line.url)
    commit = replace(SafeUrl.parse(f"git+{repository}@{tree.commit}"), userinfo=line.url.userinfo)

    reader = RequestReader(variables, None)
    own_url = SafeUrl.from_path(directory)
    reader.add_dependency(replace(line, url=own_url, marker=None))
    for source in reader.request().project.sources:
        if source.url == own_url:
            continue
        path = os.path.relpath(source.origin.file, top)
        origin = Origin(f"{path} of {SafeUrl.parse(repository)}", source.origin.line)
        source = replace(source, origin=origin, editable=False)
        if source.refusal:
            source = replace(source, refusal=replace(source.refusal, origin=origin))
        if source.url is None or not source.url.is_local:
            yield source
        elif source.url.path.is_dir() and source.url.path.is_relative_to(top):
            subdirectory = source.url.path.relative_to(top).as_posix()
            url = commit if subdirectory == "." else with_subdirectory(commit, subdirectory)
            yield replace(source, url=url)
        else:
            message = f"the path of {source.name} is not a directory in the repository"
            hint = f"add {source.name} to your own requirements, with its path or URL"
            refusal = error(Code.UNSUPPORTED, message, origin=origin, hint=hint)
            yield replace(source, url=None, refusal=refusal)
