"""uv's settings for a whole workspace, from `[tool.uv]` and from uv.toml."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.uv_indexes import all_indexes, cutoffs
from accelpin.inputs.projects.values import parse_marker
from accelpin.inputs.projects.workspaces import Workspace, project_name, read_toml
from accelpin.inputs.specs import parse_requirement
from accelpin.models.filenames import parse_version
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.projects import (
    BuildSetting,
    Choice,
    Conflict,
    DeclaredMetadata,
    Exclusion,
    ProjectSettings,
    TargetCondition,
)
from accelpin.models.requirements import BuildSettings, Option, RequirementLine

_HONOURED = """
    allow-insecure-host build-constraint-dependencies config-settings config-settings-package
    conflicts constraint-dependencies default-groups dependency-groups dependency-metadata
    dev-dependencies environments exclude-dependencies exclude-newer exclude-newer-package
    extra-build-dependencies extra-build-variables extra-index-url find-links index index-strategy
    index-url no-binary no-binary-package no-build no-build-isolation no-build-isolation-package
    no-build-package no-index no-sources no-sources-package override-dependencies package pip
    prerelease prerelease-package resolution sources workspace
"""
# These are about uv itself, about other commands, or about locking for several targets at once.
_WITHOUT_EFFECT = """
    add-bounds audit build-backend cache-dir cache-keys check-url compile-bytecode concurrent-builds
    concurrent-downloads concurrent-installs fork-strategy http-proxy https-proxy keyring-provider
    link-mode managed native-tls no-cache no-proxy offline preview preview-features publish-url
    pypy-install-mirror python-downloads python-downloads-json-url python-install-mirror
    python-preference reinstall reinstall-package required-environments required-version
    system-certs torch-backend trusted-publishing upgrade upgrade-package
"""
_KNOWN_KEYS = frozenset((_HONOURED + _WITHOUT_EFFECT).split())
_PRERELEASE_MODES = ("allow", "disallow", "if-necessary", "explicit", "if-necessary-or-explicit")
_PRERELEASE_OPTIONS = {"allow": "all-releases", "disallow": "only-final"}
_FORMAT_OPTIONS = {"no-binary": "no-binary", "no-build": "only-binary"}


class UvSettings:
    """The settings of a workspace's root. Methods raise UsageError."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # Some settings can be only in pyproject.toml. For the others, uv.toml replaces it.
        self.project_table = Table.at(workspace.root, "tool", "uv")
        own_file = read_toml(workspace.directory, "uv.toml")
        self.table = Table.at(own_file) if own_file else self.project_table

    def settings(self, variables: Mapping[str, str]) -> ProjectSettings:
        """Return everything but the constraints and the options."""
        return ProjectSettings(
            indexes=tuple(all_indexes(self.table, variables)),
            overrides=_requirements(self.project_table, "override-dependencies"),
            exclusions=tuple(self._exclusions()),
            metadata=tuple(map(_metadata, self.table.tables("dependency-metadata"))),
            cutoffs=tuple(cutoffs(self.table)),
            builds=tuple(self._builds()),
            conflicts=tuple(conflicts(self.project_table, project_name(self._workspace.root))),
            conditions=tuple(self._environments()),
            findings=tuple(self._unsupported()),
        )

    def constraints(self) -> tuple[RequirementLine, ...]:
        """Return constraint-dependencies. As in uv, their extras have no effect."""
        lines = _requirements(self.project_table, "constraint-dependencies")
        return tuple(replace(line, extras=frozenset()) for line in lines)

    def options(self) -> Iterator[Option]:
        """Yield the settings for which pip has an option."""
        table = self.table
        for key, option in _FORMAT_OPTIONS.items():
            if table.flag(key):
                yield Option(option, ":all:", table.origin(key))
        for key, option in _FORMAT_OPTIONS.items():
            for name in table.strings(f"{key}-package"):
                yield Option(option, name, table.origin(f"{key}-package"))
        yield from _prerelease_option(table, "prerelease", ":all:")
        packages = table.table("prerelease-package")
        for name in packages.data:
            yield from _prerelease_option(packages, name, name)
        for host in table.strings("allow-insecure-host"):
            host = host.rpartition("://")[2].rstrip("/")
            yield Option("trusted-host", host, table.origin("allow-insecure-host"))

    def _unsupported(self) -> Iterator[Finding]:
        table = self.table
        for key in table.data:
            if key not in _KNOWN_KEYS:
                message = f"accelpin does not know {table.title(key)}, and ignores it"
                hint = "check its spelling; uv.lock has the result of every setting"
                yield warning(Code.UNSUPPORTED, message, origin=table.origin(key), hint=hint)
        hint = "create uv.lock with `uv lock`, and install that with -r uv.lock"
        resolution = table.string("resolution")
        if resolution not in (None, "highest"):
            yield table.unsupported("resolution", hint, f'resolution = "{resolution}"')
        for entry in _scoped(self.project_table, "override-dependencies"):
            yield entry.unsupported("package", hint, "an override for one package's dependencies")
        for entry in _scoped(self.project_table, "exclude-dependencies"):
            if "version" in entry.table("package"):
                yield entry.unsupported("package", hint, "an exclusion for one version")

    def _exclusions(self) -> Iterator[Exclusion]:
        table = self.project_table
        for line in _requirements(table, "exclude-dependencies"):
            assert line.name
            yield Exclusion(line.name, line.origin)
        for entry in _scoped(table, "exclude-dependencies"):
            parent = canonicalize_name(entry.table("package").required("name"))
            for name in entry.strings("dependencies"):
                yield Exclusion(canonicalize_name(name), entry.origin(), parent)

    def _environments(self) -> Iterator[TargetCondition]:
        table = self.project_table
        key = "environments"
        texts = (
            [table.required(key)] if isinstance(table.data.get(key), str) else table.strings(key)
        )
        if not texts:
            return
        try:
            marker = parse_marker(" or ".join(f"({text})" for text in texts))
        except ValueError:
            raise table.invalid(key, "has an invalid marker") from None
        yield TargetCondition(marker, f"is only for {' or '.join(texts)}", table.origin(key))

    def _builds(self) -> Iterator[BuildSetting]:
        table = self.table
        constraints = _requirements(self.project_table, "build-constraint-dependencies")
        if constraints:
            yield BuildSetting(None, constraints[0].origin, constraints=constraints)
        if table.flag("no-build-isolation"):
            yield BuildSetting(None, table.origin("no-build-isolation"), no_isolation=True)
        for name in table.strings("no-build-isolation-package"):
            origin = table.origin("no-build-isolation-package")
            yield BuildSetting(canonicalize_name(name), origin, no_isolation=True)
        if settings := _config_settings(table.table("config-settings")):
            yield BuildSetting(None, table.origin("config-settings"), config_settings=settings)
        for packages, name, setting in _for_each_package(table, "config-settings-package"):
            yield replace(setting, config_settings=_config_settings(packages.table(name)))
        for packages, name, setting in _for_each_package(table, "extra-build-dependencies"):
            yield replace(setting, requirements=tuple(_build_requirements(packages, name)))
        for packages, name, setting in _for_each_package(table, "extra-build-variables"):
            variables = packages.table(name)
            values = tuple((key, variables.required(key)) for key in variables.data)
            yield replace(setting, variables=values)


def conflicts(table: Table, project: str) -> Iterator[Conflict]:
    """Read `conflicts`, which pyproject.toml and uv.lock write alike."""
    for position, items in enumerate(table.items("conflicts")):
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise table.invalid("conflicts", "must be a list of lists of tables")
        choices = tuple(
            Choice(
                canonicalize_name(str(item.get("package", project))),
                extra=canonicalize_name(str(item.get("extra", ""))) or None,
                group=canonicalize_name(str(item.get("group", ""))) or None,
            )
            for item in items
        )
        yield Conflict(choices, table.origin("conflicts", position))


def _requirements(table: Table, key: str) -> tuple[RequirementLine, ...]:
    """Parse the strings in a list. `_scoped` returns its tables."""
    lines = []
    for position, item in enumerate(table.items(key)):
        if isinstance(item, dict) and "package" in item:
            continue
        text = item.get("requirement") if isinstance(item, dict) else item
        if not isinstance(text, str):
            raise table.invalid(key, "must be a list of requirements")
        line = parse_requirement(text, text, table.origin(key, position))
        if line.name is None:
            raise table.invalid(key, f"has {text!r}, which has no package name")
        lines.append(line)
    return tuple(lines)


def _scoped(table: Table, key: str) -> Iterator[Table]:
    for position, item in enumerate(table.items(key)):
        if isinstance(item, dict) and "package" in item:
            yield table.item(key, position)


def _metadata(table: Table) -> DeclaredMetadata:
    text = table.string("version")
    version = parse_version(text) if text else None
    if text and version is None:
        raise table.invalid("version", "is not a version")
    requires = table.strings("requires-dist")
    for requirement in requires:
        try:
            Requirement(requirement)
        except (ValueError, RecursionError):
            raise table.invalid("requires-dist", f"has the invalid {requirement!r}") from None
    extras = [*table.strings("provides-extra"), *table.strings("provides-extras")]
    return DeclaredMetadata(
        name=canonicalize_name(table.required("name")),
        version=version,
        requires=tuple(requires),
        requires_python=table.string("requires-python"),
        extras=frozenset(map(canonicalize_name, extras)),
        origin=table.origin(),
    )


def _prerelease_option(table: Table, key: str, names: str) -> Iterator[Option]:
    mode = table.choice(key, _PRERELEASE_MODES)
    if mode in _PRERELEASE_OPTIONS:
        yield Option(_PRERELEASE_OPTIONS[mode], names, table.origin(key))


def _for_each_package(table: Table, key: str) -> Iterator[tuple[Table, str, BuildSetting]]:
    packages = table.table(key)
    for name in packages.data:
        package: NormalizedName = canonicalize_name(name)
        yield packages, name, BuildSetting(package, packages.origin(name))


def _config_settings(table: Table) -> BuildSettings:
    settings = []
    for key, value in table.data.items():
        values = [value] if isinstance(value, str) else table.strings(key)
        settings += [(key, item) for item in values]
    return tuple(settings)


def _build_requirements(packages: Table, name: str) -> Iterator[str]:
    """A build always gets the version of torch that it will run with, as match-runtime asks."""
    for line in _requirements(packages, name):
        yield line.text
