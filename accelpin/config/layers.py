"""Merge the layers: built-in, host, project, environment, command line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from packaging.utils import canonicalize_name

from accelpin.config.keys import KINDS
from accelpin.config.schema import Document, RuleTable
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC
from accelpin.models.findings import Code, Finding, Origin, error, suggest, warning
from accelpin.models.lock import Lock
from accelpin.models.requirements import Option
from accelpin.models.rules import AllowRule, DetectRule, Layer, Patterns, Rules, SourceRule
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

COMMON = "any platform"  # stands for the platform when `check` is given none


@frozen
class Settings:
    """The winning value of each plain setting."""

    python: tuple[str, str] | None  # the interpreter, and where it was set
    index_url: Option | None
    cache_dir: str | None
    rules_file: str | None
    severity: Mapping[str, str]
    excuses: bool | None
    adapt: bool
    no_cache_dir: bool
    no_undo: bool
    offline: bool
    upgrade_stack: bool


class Layers:
    """The documents of one run, in rising order."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        self._locked = {key for d in documents if d.layer is Layer.HOST for key in d.locked}
        self._entries = sorted(
            (entry for document in documents for entry in document.entries),
            key=lambda entry: (entry.layer, entry.platform is not None),
        )
        self._locked_rules = [e for e in self._entries if e.layer is Layer.LOCKED_HOST]
        self._below = [e for e in self._entries if e.layer < Layer.PROJECT] + self._locked_rules
        self._held_sources = {
            entry.id
            for entry in self._below
            if entry.kind == "sources" and ("source" in self._locked or entry.layer > Layer.HOST)
        }
        self.platforms = sorted(
            {e.platform or "" for e in self._entries if e.kind == "stack"} - {""}
        )
        self._bases = {
            e.platform: e.fields["extends"]
            for e in self._entries
            if e.kind == "stack" and "extends" in e.fields
        }
        self.project_file = next((d.file for d in documents if d.layer is Layer.PROJECT), None)
        self._rules: dict[str, Rules] = {}
        self._check_names()

    @cached_property
    def settings(self) -> Settings:
        index = self.setting("index-url")
        return Settings(
            python=self.setting("python"),
            index_url=Option("index-url", index[0], Origin(index[1])) if index else None,
            cache_dir=self.value("cache-dir"),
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
        """Return a setting's winning value and where it was given."""
        for document in reversed(list(self._saying(key))):
            return document.settings[key], _where(document, key)
        return None

    def value(self, key: str) -> Any:
        """Return a setting's winning value, or None."""
        found = self.setting(key)
        return found[0] if found else None

    def table(self, key: str) -> dict[str, Any]:
        """Return a setting that is a table, merged key by key."""
        return {k: v for document in self._saying(key) for k, v in document.settings[key].items()}

    def sdk(self, platform: str) -> tuple[str, str] | None:
        """Return the SDK stated for a platform. A file's plain `sdk` goes with its own `accel`."""
        for document in reversed(list(self._saying("sdk"))):
            sdks = document.settings["sdk"]
            applies = platform in document.settings.get("accel", [platform])
            if sdk := sdks.get(platform) or (applies and sdks.get("")):
                return sdk, _where(document, "sdk")
        return None

    def with_lock(self, lock: Lock) -> Layers:
        """Add what a lock was made with. It counts as the project's word, below its own file."""
        if lock.metadata is None:
            return self
        sources = {k: v for k, v in lock.metadata.sources.items() if self._knows_source(k)}
        settings = {"source": sources, "allow": lock.metadata.allow}
        own = Document(Layer.PROJECT, lock.file, {k: v for k, v in settings.items() if v})
        return Layers(sorted([own, *self._documents], key=lambda document: document.layer))

    def rules(self, platform: str) -> Rules:
        """Return the rule tables of one platform, before --source and --allow."""
        if platform not in self._rules:
            self._rules[platform] = self._merge(platform)
        return self._rules[platform]

    def signs(self, platform: str) -> DetectRule:
        """Return how a platform is detected. That is quicker than merging all its rules."""
        fields = {
            k: v
            for e in self._applying(platform)
            if e.kind == "detect"
            for k, v in e.fields.items()
        }
        rule: DetectRule = _make(
            RuleTable("detect", "detect", platform, fields, Layer.BUILT_IN, Origin(""))
        )
        return rule

    def is_channel(self, platform: str) -> bool:
        """Whether this is another way to supply some platform, and so is never detected unasked."""
        return platform in self._bases

    def kin(self, platform: str) -> frozenset[str]:
        root = self._bases.get(platform, platform)
        return frozenset(p for p in self.platforms if self._bases.get(p, p) == root)

    def _merge(self, platform: str) -> Rules:
        merged: dict[tuple[str, str], RuleTable] = {}
        for entry in self._applying(platform):
            if not self._overruled(entry):
                earlier = merged.get((entry.kind, entry.id))
                fields = {**_inherited(earlier, entry), **entry.fields}
                merged[entry.kind, entry.id] = replace(entry, fields=fields)
        tables: dict[str, Any] = {}
        for name, kind in KINDS.items():
            entries = [e for e in merged.values() if e.kind == name]
            made = sorted(
                (_make(e) for e in entries if e.fields.get("enabled", True)), key=lambda r: r.rank
            )
            single = made[0] if made else kind.make()
            tables[name.replace("-", "_")] = single if kind.single else tuple(made)
        if platform == COMMON:
            tolerated = tuple(build.id for build in tables["builds"] if not build.intruder)
            tables["stack"] = replace(tables["stack"], native=tolerated)
        return Rules(platform, self.kin(platform), **tables)

    def effective(self, platform: str) -> tuple[Rules, list[Finding]]:
        """Return the rules with --source and --allow applied, and what a user should know."""
        rules, findings = self.rules(platform), list(self._remarks(platform))
        for document in self._saying("source"):
            for name, location in document.settings["source"].items():
                rules = self._move(rules, name, location, document, findings)
        findings += [
            _moved(f"the source {source.id}", source.url, Origin(source.file))
            for source in rules.sources
            if source.layer is Layer.PROJECT
        ]
        allowed = [
            AllowRule("allow", d.layer, d.file, names=Patterns(d.settings["allow"]), contents=True)
            for d in self._saying("allow")
        ]
        self._check_references(rules)
        ordered = sorted((*rules.allowed, *allowed), key=lambda rule: rule.rank)
        overrides = [
            replace(rule, layer=d.layer, file=d.file)
            for d in self._saying("override")
            for rule in d.settings["override"]
        ]
        overrides = sorted((*rules.overrides, *overrides), key=lambda rule: rule.rank)
        return replace(rules, allowed=tuple(ordered), overrides=tuple(overrides)), findings

    def _saying(self, key: str) -> Iterator[Document]:
        for document in self._documents:
            barred = document.layer is Layer.PROJECT and key in self._locked
            if key in document.settings and not barred:
                yield document

    def _applying(self, platform: str) -> Iterator[RuleTable]:
        locations = (None, self._bases.get(platform), platform)
        entries = (entry for entry in self._entries if entry.platform in locations)
        return iter(
            sorted(entries, key=lambda entry: (entry.layer, locations.index(entry.platform)))
        )

    def _check_names(self) -> None:
        """A misspelt platform or rule would otherwise leave a rule without effect."""
        for entry in self._entries:
            base = entry.fields.get("extends") if entry.kind == "stack" else None
            if base and (base not in self.platforms or base in self._bases):
                message, known = (
                    f"{base!r} cannot be extended",
                    set(self.platforms) - set(self._bases),
                )
                raise UsageError(
                    error(
                        Code.INVALID_RULE, message, origin=entry.origin, hint=suggest(base, known)
                    )
                )
            if entry.platform and entry.platform not in self.platforms:
                message = f"there is no platform named {entry.platform!r}"
                hint = f"{suggest(entry.platform, self.platforms)} (a new one needs a stack table)"
                raise UsageError(error(Code.INVALID_RULE, message, origin=entry.origin, hint=hint))
            if not entry.fields.get("enabled", True):
                same = (e for e in self._entries if e.kind == entry.kind)
                known = {e.id for e in same if e.fields.get("enabled", True)}
                if entry.id not in known:
                    message, hint = (
                        f"there is no rule {entry.id} to disable",
                        suggest(entry.id, known),
                    )
                    raise UsageError(
                        error(Code.INVALID_RULE, message, origin=entry.origin, hint=hint)
                    )

    def _overruled(self, entry: RuleTable) -> bool:
        """Whether a project's entry touches a locked rule, or a pin to a locked source."""
        if entry.layer is not Layer.PROJECT:
            return False
        if entry.kind == "sources" and entry.id in self._held_sources:
            return True
        names = entry.fields.get("names", Patterns())
        for other in (other for other in self._below if other.kind == entry.kind):
            held = other.kind == "pinned" and other.fields.get("source") in self._held_sources
            if other.id == entry.id and (held or other.layer is Layer.LOCKED_HOST):
                return True
            theirs = other.fields.get("names", Patterns()) if held else Patterns()
            if any(n in names for n in theirs.items) or any(n in theirs for n in names.items):
                return True
        return False

    def _remarks(self, platform: str) -> Iterator[Finding]:
        for entry in self._applying(platform):
            if self._overruled(entry):
                yield _locked(f"[{entry.kind}.{entry.id}]", entry.origin)
            elif entry.layer is Layer.PROJECT and entry.kind == "pinned":
                message = f"the project changes which packages are pinned (rule {entry.id})"
                yield warning(Code.SOURCE_MOVED, message, origin=entry.origin)
            elif entry.layer is Layer.PROJECT and entry.kind in ("denied", "builds", "stack"):
                same = (e for e in self._below if e.platform in (None, platform))
                if any((e.kind, e.id) == (entry.kind, entry.id) for e in same):
                    message = f"the project changes the rule {entry.id}"
                    yield warning(Code.ALLOWED, message, origin=entry.origin)
        for document in self._documents:
            if document.layer is not Layer.PROJECT:
                continue
            for key in sorted(self._locked & set(document.settings)):
                yield _locked(key, Origin(document.file))
            if self.setting("index-url") == (document.settings.get("index-url"), document.file):
                yield _moved("the public index", self.value("index-url"), Origin(document.file))

    def _move(
        self, rules: Rules, name: str, location: str, document: Document, findings: list[Finding]
    ) -> Rules:
        """Apply one `source` setting: to a source, or else to one pinned package."""
        package, origin = canonicalize_name(name), Origin(_where(document, "source"))
        source = next((s for s in rules.sources if s.id == name), None)
        binding = next((p for p in reversed(rules.pinned) if package in p.names), None)
        if source is None and binding is None:
            self._check_known_elsewhere(name, origin, rules)
            return rules
        if document.layer is Layer.PROJECT:
            held = source or next(
                (s for s in rules.sources if binding and s.id == binding.source), None
            )
            if any(rule and rule.layer is Layer.LOCKED_HOST for rule in (held, binding)):
                findings.append(_locked(f"source.{name}", origin))
                return rules
        moved = SourceRule(name if source else package, document.layer, document.file, url=location)
        sources = (*(s for s in rules.sources if s.id != moved.id), moved)
        if source or binding is None:
            return replace(rules, sources=sources)
        # Of the same rank as the rule that it narrows, so that it cannot outvote a denial.
        own = replace(binding, names=Patterns((package,)), source=moved.id)
        pinned = sorted((*rules.pinned, own), key=lambda rule: rule.rank)
        return replace(rules, sources=sources, pinned=tuple(pinned))

    def _knows_source(self, name: str) -> bool:
        return any(
            (entry.kind == "sources" and entry.id == name)
            or (entry.kind == "pinned" and canonicalize_name(name) in entry.fields.get("names", ()))
            for entry in self._entries
        )

    def _check_known_elsewhere(self, name: str, origin: Origin, rules: Rules) -> None:
        """One file of settings may serve several platforms; but a typo must not pass."""
        if self._knows_source(name):
            return
        known = [s.id for s in rules.sources] + [n for p in rules.pinned for n in p.names.items]
        message = f"{name} is neither a source nor a pinned package"
        raise UsageError(error(Code.USAGE, message, origin=origin, hint=suggest(name, set(known))))

    def _check_references(self, rules: Rules) -> None:
        sources = [PUBLIC, *(source.id for source in rules.sources)]
        builds = [build.id for build in rules.builds]
        named = (*rules.pinned, *rules.denied, *rules.allowed, *rules.optional, *rules.protected)
        references = [
            *((binding, binding.source, "source", sources) for binding in rules.pinned),
            *((rule, rule.build, "build", builds) for rule in named if rule.build),
            *((rules.stack, name, "build", builds) for name in rules.stack.native),
        ]
        problems = [
            error(
                Code.INVALID_RULE,
                f"rule {rule.id} names the {what} {name!r}, which is not defined",
                origin=Origin(rule.file),
                hint=suggest(name, known),
            )
            for rule, name, what, known in references
            if name not in known
        ]
        if problems:
            raise UsageError(*problems)


def _inherited(earlier: RuleTable | None, later: RuleTable) -> dict[str, Any]:
    fields = dict(earlier.fields) if earlier else {}
    if "url" in later.fields:
        fields.pop("by-sdk", None)  # or the old addresses would still win
    return fields


def _make(entry: RuleTable) -> Any:
    kind = KINDS[entry.kind]
    for key in kind.required:
        if key not in entry.fields:
            message = f"{entry.kind}.{entry.id} lacks the key {key}"
            hint = "add it, or check the rule's name if it is meant to amend an earlier one"
            raise UsageError(error(Code.INVALID_RULE, message, origin=entry.origin, hint=hint))
    fields = {k.replace("-", "_"): v for k, v in entry.fields.items() if k != "enabled"}
    return kind.make(entry.id, entry.layer, entry.origin.file, entry.platform, **fields)


def _where(document: Document, key: str) -> str:
    if document.layer is Layer.COMMAND_LINE:
        return f"--{key}"
    if document.layer is Layer.ENVIRONMENT:
        return variable_for(key)
    return document.file


def variable_for(key: str) -> str:
    """Return the environment variable of a setting."""
    return "ACCELPIN_" + key.upper().replace("-", "_")


def _locked(what: str, origin: Origin) -> Finding:
    return warning(Code.RULE_LOCKED, f"{what} is ignored: the host has locked it", origin=origin)


def _moved(what: str, location: str, origin: Origin) -> Finding:
    shown = location if location == PUBLIC else SafeUrl.from_location(location).display
    return warning(Code.SOURCE_MOVED, f"this file sets {what} to {shown}", origin=origin)
