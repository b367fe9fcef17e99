"""Merge the layers of settings and rules: built-in, host, project, environment, command line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from accelpin.config import references, sources
from accelpin.config.host_locks import HostLocks, locked_warning
from accelpin.config.keys import KINDS
from accelpin.config.schema import Document, RuleTable
from accelpin.models.findings import Code, Finding, Origin, warning
from accelpin.models.lock import Lock
from accelpin.models.requirements import Option
from accelpin.models.rules import AllowRule, DetectRule, Layer, OverrideRule, Patterns, Rules
from accelpin.models.values import frozen

COMMON = "any platform"  # the platform's name when `check` is given none

# There is a warning if a project changes a rule of these kinds, unless only its texts change.
_PROTECTIVE_KINDS = ("denied", "builds", "stack")
_TEXT_KEYS = frozenset({"advice", "date", "evidence", "lacks", "porting", "reason", "title"})
_RARELY_USED_KINDS = ("conda-names", "failures", "probes", "shims")


class _LazyRules(Sequence[Any]):
    """Built-in rules that are converted on first use. A user's are not: they may have errors."""

    def __init__(self, tables: Sequence[RuleTable]) -> None:
        self._tables = tables

    @cached_property
    def _rules(self) -> tuple[Any, ...]:
        return _by_rank(table.to_rule() for table in self._tables)

    def __getitem__(self, position: Any) -> Any:
        return self._rules[position]

    def __len__(self) -> int:
        return len(self._tables)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._rules == tuple(other)

    def __hash__(self) -> int:
        return hash(self._rules)


@frozen
class Settings:
    """The value of each simple setting, from the highest layer that has one."""

    python: tuple[str, str] | None  # the interpreter, and where it was set
    cache_dir: str | None
    link_mode: str | None
    rules_file: str | None
    severity: Mapping[str, str]
    excuses: bool | None
    adapt: bool
    no_cache_dir: bool
    no_undo: bool
    offline: bool
    upgrade_stack: bool


class Layers:
    """The settings and rules of one run."""

    def __init__(self, documents: Sequence[Document]) -> None:
        """`documents` are in order, lowest layer first. Raises UsageError for an unknown name."""
        self._documents = documents
        self._tables = sorted(
            (table for document in documents for table in document.entries),
            key=lambda table: (table.layer, table.platform is not None),
        )
        self._host_locks = HostLocks(documents, self._tables)
        self._merged: dict[str, Rules] = {}
        self._bases: dict[str, str] = {}  # the platform that each one extends
        platforms = set()
        for table in self._tables:
            if table.kind == "stack" and table.platform:
                platforms.add(table.platform)
                if "extends" in table.fields:
                    self._bases[table.platform] = table.fields["extends"]
        self.platforms = sorted(platforms)
        self.project_file = next((document.file for document in self._project_documents()), None)
        references.check_tables(self._tables, self.platforms, self._bases)

    def with_lock(self, lock: Lock) -> Layers:
        """Add the sources and allowances in a lock, just below the project's own rule file."""
        if lock.metadata is None:
            return self
        settings: dict[str, Any] = {}
        own_sources = {entry.name for entry in lock.packages if entry.source == entry.name}
        moved = {
            name: location
            for name, location in lock.metadata.sources.items()
            if sources.is_known(self._tables, name) or name in own_sources
        }
        if moved:
            settings["source"] = moved
            settings[sources.LOCKED_PACKAGES] = own_sources
        if lock.metadata.allow:
            settings["allow"] = lock.metadata.allow
        documents = [Document(Layer.PROJECT, lock.file, settings), *self._documents]
        return Layers(sorted(documents, key=lambda document: document.layer))

    def with_recorded(self, lock_file: str, settings: Mapping[str, Any]) -> Layers:
        """Add the options that a lock was made with, just above the project's own rule file.

        A lock is a file of the project, so it cannot change what the host has locked.
        """
        settings = {**settings, sources.LOCKED_PACKAGES: set(settings.get("source", ()))}
        documents = [*self._documents, Document(Layer.PROJECT, lock_file, settings)]
        return Layers(sorted(documents, key=lambda document: document.layer))

    def without_command_line(self) -> Layers:
        """Return the layers that a later run has too, whatever its options."""
        return Layers([doc for doc in self._documents if doc.layer is not Layer.COMMAND_LINE])

    # Settings

    @cached_property
    def settings(self) -> Settings:
        """The simple settings, typed."""
        return Settings(
            python=self.setting("python"),
            cache_dir=self.value("cache-dir"),
            link_mode=self.value("link-mode"),
            rules_file=self.value("rules"),
            severity=self.table("severity"),
            excuses=self.value("excuses"),
            adapt=bool(self.value("adapt")),
            no_cache_dir=bool(self.value("no-cache-dir")),
            no_undo=bool(self.value("no-undo")),
            offline=bool(self.value("offline")),
            upgrade_stack=bool(self.value("upgrade-stack")),
        )

    def setting(self, key: str) -> tuple[Any, str] | None:
        """Return a setting's value from the highest layer that has one, and where it was given."""
        documents = self._documents_with(key)
        if not documents:
            return None
        return documents[-1].settings[key], _where(documents[-1], key)

    def listed_platforms(self) -> tuple[Sequence[str], str]:
        """Return the names in the setting accel, and where it was given. Both may be empty."""
        return self.setting("accel") or ((), "")

    def index_urls(self) -> list[Option]:
        """Return the index-url of each layer that has one, lowest layer first."""
        return [
            Option("index-url", doc.settings["index-url"], Origin(_where(doc, "index-url")))
            for doc in self._documents_with("index-url")
        ]

    def value(self, key: str) -> Any:
        """Return a setting's value from the highest layer that has one, or None."""
        found = self.setting(key)
        return found[0] if found else None

    def table(self, key: str) -> dict[str, Any]:
        """Return a setting that is a table, merged key by key."""
        merged = {}
        for document in self._documents_with(key):
            merged.update(document.settings[key])
        return merged

    def sdk(self, platform: str) -> tuple[str, str] | None:
        """Return the SDK version that was given for a platform, and where it was given."""
        for document in reversed(self._documents_with("sdk")):
            by_platform = document.settings["sdk"]
            sdk = by_platform.get(platform)
            # A version without a platform is only for the `accel` of its own layer, if any.
            if not sdk and platform in document.settings.get("accel", [platform]):
                sdk = by_platform.get("")
            if sdk:
                return sdk, _where(document, "sdk")
        return None

    def _documents_with(self, key: str) -> list[Document]:
        return [
            document
            for document in self._documents
            if key in document.settings and not self._host_locks.blocks_setting(document, key)
        ]

    def _project_documents(self) -> list[Document]:
        return [document for document in self._documents if document.layer is Layer.PROJECT]

    # Platforms

    def detect_rule(self, platform: str) -> DetectRule:
        """Return a platform's [detect] rule. This is faster than merging all its rules."""
        fields: dict[str, Any] = {}
        for table in self._tables_for(platform):
            if table.kind == "detect":
                fields.update(table.fields)
        merged = RuleTable(
            "detect", "detect", platform, fields=fields, layer=Layer.BUILT_IN, origin=Origin("")
        )
        rule: DetectRule = merged.to_rule()
        return rule

    @property
    def is_for_one_platform(self) -> bool:
        """If not, an option without effect on one platform may be meant for another."""
        return len(self.value("accel") or ()) <= 1

    def extends_another(self, platform: str) -> bool:
        """Whether a platform extends another. It is then detected only if the user lists it."""
        return platform in self._bases

    def same_hardware(self, platform: str) -> frozenset[str]:
        """Return the platforms for the same hardware, including this one."""
        base = self._bases.get(platform, platform)
        return frozenset(name for name in self.platforms if self._bases.get(name, name) == base)

    # Rules

    def rules(self, platform: str) -> Rules:
        """Return a platform's merged rules, without --source, --allow and --override."""
        if platform not in self._merged:
            self._merged[platform] = self._merge(platform)
        return self._merged[platform]

    def effective(self, platform: str) -> tuple[Rules, list[Finding]]:
        """Return the rules with --source, --allow and --override, and warnings on the project."""
        rules = self.rules(platform)
        findings = [*self._project_rule_warnings(platform), *self._project_setting_warnings()]
        for document in self._documents_with("source"):
            origin = Origin(_where(document, "source"))
            for name, location in document.settings["source"].items():
                sources.check_name(rules, self._tables, name, document, origin=origin)
                if sources.is_other_source(rules, self._tables, name):
                    if document.layer is Layer.COMMAND_LINE and self.is_for_one_platform:
                        findings.append(sources.no_effect(rules, name))
                elif document.layer is Layer.PROJECT and sources.is_locked(rules, name):
                    findings.append(locked_warning(f"source.{name}", origin))
                else:
                    rules = sources.move_source(rules, name, location, document=document)
        for source in rules.sources:
            if source.layer is Layer.PROJECT:
                what = f"the source {source.id}"
                findings.append(sources.moved_warning(what, source.url, source.file))
        references.check_rules(rules)
        allowed = _by_rank((*rules.allowed, *self._allow_settings()))
        overrides = _by_rank((*rules.overrides, *self._override_settings()))
        return replace(rules, allowed=allowed, overrides=overrides), findings

    def _tables_for(self, platform: str) -> list[RuleTable]:
        """Return the tables by layer, and in a layer the common, the base's and the platform's."""
        scopes = (None, self._bases.get(platform), platform)
        tables = [table for table in self._tables if table.platform in scopes]
        return sorted(tables, key=lambda table: (table.layer, scopes.index(table.platform)))

    def _merge(self, platform: str) -> Rules:
        by_kind: dict[str, dict[str, RuleTable]] = {name: {} for name in KINDS}
        for table in self._tables_for(platform):
            if not self._host_locks.blocks_table(table):
                by_id = by_kind[table.kind]
                by_id[table.id] = table.merged_over(by_id.get(table.id))
        fields: dict[str, Any] = {}
        for name, kind in KINDS.items():
            tables = [table for table in by_kind[name].values() if table.is_enabled]
            attribute = name.replace("-", "_")
            if name in _RARELY_USED_KINDS and all(t.layer is Layer.BUILT_IN for t in tables):
                fields[attribute] = _LazyRules(tables)
                continue
            rules = _by_rank(table.to_rule() for table in tables)
            if kind.single:
                fields[attribute] = rules[0] if rules else kind.make()
            else:
                fields[attribute] = rules
        if platform == COMMON:
            accepted = tuple(build.id for build in fields["builds"] if not build.intruder)
            fields["stack"] = replace(fields["stack"], native=accepted)
        return Rules(platform, self.same_hardware(platform), **fields)

    def _allow_settings(self) -> Iterator[AllowRule]:
        for document in self._documents_with("allow"):
            names = Patterns(document.settings["allow"])
            yield AllowRule("allow", document.layer, document.file, names=names, contents=True)

    def _override_settings(self) -> Iterator[OverrideRule]:
        for document in self._documents_with("override"):
            for rule in document.settings["override"]:
                yield replace(rule, layer=document.layer, file=document.file)

    # A project's file may come from someone else, so the user is told what it changes.

    def _project_rule_warnings(self, platform: str) -> Iterator[Finding]:
        tables = self._tables_for(platform)
        existing = {(table.kind, table.id) for table in tables if table.layer is not Layer.PROJECT}
        for table in tables:
            if table.layer is not Layer.PROJECT:
                continue
            if self._host_locks.blocks_table(table):
                yield locked_warning(f"[{table.kind}.{table.id}]", table.origin)
            elif _TEXT_KEYS.issuperset(table.fields):
                continue
            elif table.kind == "pinned":
                message = f"this file changes which source some packages use (rule {table.id})"
                yield warning(Code.SOURCE_MOVED, message, origin=table.origin)
            elif table.kind in _PROTECTIVE_KINDS and (table.kind, table.id) in existing:
                message = f"this file changes the rule {table.id}"
                yield warning(Code.ALLOWED, message, origin=table.origin)

    def _project_setting_warnings(self) -> Iterator[Finding]:
        for document in self._project_documents():
            for key in sorted(self._host_locks.settings & document.settings.keys()):
                if document.settings[key] != self.value(key):
                    yield locked_warning(key, Origin(document.file))
            index_url = document.settings.get("index-url")
            if self.setting("index-url") == (index_url, document.file):
                yield sources.moved_warning("the public index", str(index_url), document.file)


def variable_for(key: str) -> str:
    """Return the name of the environment variable for a setting."""
    return "ACCELPIN_" + key.upper().replace("-", "_")


def _where(document: Document, key: str) -> str:
    if document.layer is Layer.COMMAND_LINE:
        return f"--{key}"
    if document.layer is Layer.ENVIRONMENT:
        return variable_for(key)
    return document.file


def _by_rank(rules: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(rules, key=lambda rule: rule.rank))
