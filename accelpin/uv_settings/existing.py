"""Decide what becomes of the sources and indexes that a project already has."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from accelpin.models.errors import PolicyError
from accelpin.models.findings import Code, Finding, Origin, error, note, warning
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import BuildKind
from accelpin.models.urls import SafeUrl
from accelpin.policy.indexes import build_served
from accelpin.policy.rules import Policy
from accelpin.policy.versions import pinned_label, specifier_of
from accelpin.uv_settings.discovery import INDEX_PREFIX
from accelpin.uv_settings.indexes import Routes
from accelpin.uv_settings.project import (
    DeclaredIndex,
    DeclaredSource,
    UvProject,
    location,
)


@dataclass
class Replacements:
    """The project's own settings that go, because they are for another platform."""

    sources: set[str] = field(default_factory=set)  # by their keys
    indexes: set[SafeUrl] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)


class ExistingSettings:
    """Compares a project's sources and indexes with the rules."""

    def __init__(self, project: UvProject, policy: Policy, routes: Routes) -> None:
        self._project = project
        self._policy = policy
        self._routes = routes

    def replacements(self) -> Replacements:
        """Raises PolicyError for each setting that is wrong, but is not accelpin's to replace."""
        result = Replacements()
        still_used: set[str] = set()
        was_used: set[str] = set()
        for source in self._project.sources:
            finding = self._check_source(source)
            if finding:
                result.findings.append(finding)
            if finding and finding.code is Code.OVERRIDDEN:
                result.sources.add(source.key)
                was_used.update(source.index_names)
            else:
                still_used.update(source.index_names)
        for index in self._project.indexes(self._project.root):
            if index.name.startswith(INDEX_PREFIX):
                continue
            build = self._foreign_build(index.url)
            if build is None:
                result.findings += self._check_implicit_vendor_index(index)
            elif index.name in still_used and not index.is_explicit:
                message = (
                    f"uv searches {index.url} for every package, and it has {build.title} builds"
                )
                hint = "add `explicit = true` to this index, or remove the sources that name it"
                result.findings.append(
                    error(Code.FOREIGN_INDEX, message, origin=index.origin, hint=hint)
                )
            elif index.name not in still_used and (index.name in was_used or not index.is_explicit):
                result.indexes.add(index.url)
                message = f"the index {index.url} is removed: it has {build.title} builds"
                result.findings.append(note(Code.OVERRIDDEN, message, origin=index.origin))
        if errors := [finding for finding in result.findings if finding.is_error]:
            raise PolicyError(*errors)
        return result

    def _check_source(self, source: DeclaredSource) -> Finding | None:
        name = source.name
        is_in_root = source.file is self._project.root
        if (source.is_accelpins and is_in_root) or name in self._project.member_names:
            return None
        builds = (self._build_of_entry(source, entry) for entry in source.entries)
        build = next(filter(None, builds), None)
        origin = source.origin
        if not self._policy.binding(name):
            if build is None or self._policy.denial(name):
                return None
            message = f"uv takes {name} from a source of {build.title} builds"
            hint = "remove this source, unless that build works on your machine"
            return warning(Code.FOREIGN_INDEX, message, origin=origin, package=name, hint=hint)
        if build and is_in_root:
            message = f"the source of {name} is replaced: it has {build.title} builds"
            return note(Code.OVERRIDDEN, message, origin=origin, package=name)
        if is_in_root and self._is_at_its_source(source):
            if len(source.entries) == 1 and list(source.entries[0]) == ["index"]:
                return None
            message = f"the source of {name} is replaced: it applies only to some systems or extras"
            return note(Code.OVERRIDDEN, message, origin=origin, package=name)
        for index_name in source.index_names:
            if self._index_url(source, index_name) is None:
                message = f"the source of {name} is {index_name!r}, but no index has that name"
                hint = "remove this source, or correct the name"
                return error(Code.WRONG_SOURCE, message, origin=origin, package=name, hint=hint)
        message = f"this source of {name} is not the one that the rules give"
        hint = f"remove it; or, if it has the vendor's builds, pass --source {name}=WHERE"
        if not is_in_root:
            message = f"this source of {name} would replace the one in {self._project.root.file}"
            hint = "remove it; a member of a workspace gets the sources of the root"
        elif not source.index_names:
            hint = f"remove it; for a wheel of your own, also pass --source {name}=DIRECTORY"
        return error(Code.WRONG_SOURCE, message, origin=origin, package=name, hint=hint)

    def _is_at_its_source(self, source: DeclaredSource) -> bool:
        """Whether each entry of a source names the index that the rules give."""
        if len(source.index_names) != len(source.entries):
            return False
        wanted = self._routes.urls.get(self._routes.index_of.get(source.name, ""))
        if wanted is None:
            return True  # the package is denied, or is a public one
        urls = (self._index_url(source, name) for name in source.index_names)
        return all(url and _is_same_url(url, wanted) for url in urls)

    def _index_url(self, source: DeclaredSource, name: str) -> SafeUrl | None:
        project = self._project
        for index in (*project.indexes(source.file), *project.indexes(project.root)):
            if index.name == name:
                return index.url
        return None

    def _build_of_entry(self, source: DeclaredSource, entry: dict[str, Any]) -> BuildKind | None:
        """Return the other platform that one entry of a source is for."""
        if "index" in entry:
            url = self._index_url(source, str(entry["index"]))
            return self._foreign_build(url) if url else None
        text = entry.get("url") or entry.get("path")
        if not isinstance(text, str):
            return None
        url = location(source.file, text)
        line = RequirementLine(source.name, text, Origin(source.file.file), url=url)
        by_label = self._policy.foreign_label(source.name, pinned_label(specifier_of(line)))
        return by_label or self._foreign_build(url)

    def _foreign_build(self, url: SafeUrl) -> BuildKind | None:
        build = build_served(self._policy, url)
        return build if build and not self._policy.is_native(build) else None

    def _check_implicit_vendor_index(self, index: DeclaredIndex) -> Iterator[Finding]:
        routes = self._routes
        vendor_urls = [routes.urls[name] for name in routes.index_of.values()]
        is_vendors = any(_is_same_url(index.url, url) for url in vendor_urls)
        if is_vendors and not (index.is_explicit or index.is_default):
            message = f"uv searches {index.url} for every package, and may find old copies there"
            hint = "remove it; the vendor packages have an index of their own"
            yield warning(Code.WRONG_SOURCE, message, origin=index.origin, hint=hint)


def _is_same_url(one: SafeUrl, other: SafeUrl) -> bool:
    return one.address.rstrip("/") == other.address.rstrip("/")
