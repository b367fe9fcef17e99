"""The keys of a rule file, each with the function that reads its value."""

from __future__ import annotations

from collections.abc import Mapping

from accelpin.config import readers as read
from accelpin.config.option_table import LINK_MODES
from accelpin.config.readers import Reader as Reader
from accelpin.config.readers import name_patterns as name_patterns
from accelpin.config.readers import override as override
from accelpin.config.readers import table as table
from accelpin.models import rules as model
from accelpin.models.findings import Code, Severity
from accelpin.models.values import frozen

_SEVERITIES = [severity.value for severity in Severity]
# The keys of every rule that is about package names.
_NAMED: dict[str, Reader] = {"names": name_patterns, "reason": read.text, "build": read.text}
_CONDA: dict[str, Reader] = {
    "renames": read.mapping(read.text, read.package_name),
    **dict.fromkeys(("same", "own", "needs-torch", "channels"), read.words),
}
# The keys that any rule may have.
GROUNDS: dict[str, Reader] = {
    "evidence": read.text,
    "date": read.date,
    "locked": read.flag,
    "enabled": read.flag,
}


@frozen
class RuleKind:
    """One kind of table in a rule file: its class, and the reader of each key."""

    make: type[model.Rule]
    fields: Mapping[str, Reader]
    required: tuple[str, ...] = ()
    single: bool = False  # [stack], not [stack.ID]


KINDS = {
    "stack": RuleKind(
        model.StackRule,
        {
            "title": read.text,
            "native": read.texts,
            "anchor": read.package_name,
            "plugins": read.many(read.package_name),
            "exact": read.many(read.package_name),
            "companions": read.mapping(read.package_name, read.many(read.requirement_text)),
            "default-sdk": read.text,
            "porting": read.text,
            "extends": read.text,
            "imitates": read.texts,
            "anchor-label": read.regex,
            "nearest-sdk": read.flag,
            "device": read.mapping(read.text, read.text),
        },
        single=True,
    ),
    "detect": RuleKind(
        model.DetectRule,
        {
            "paths": read.texts,
            "variables": read.texts,
            "programs": read.texts,
            "pci-vendors": read.texts,
            "roots": read.texts,
            "pci-cards": read.texts,
            "overrules": read.texts,
            "packages": name_patterns,
            "fallback": read.flag,
        },
        single=True,
    ),
    "conda": RuleKind(model.CondaRule, _CONDA, single=True),
    "conda-names": RuleKind(model.CondaRule, _CONDA),
    "kernels": RuleKind(
        model.KernelRule,
        {
            "names": read.many(read.package_name),
            "extra-prefix": read.text,
            "variable": read.text,
            "path": read.text,
            "pattern": read.regex,
            "model": read.text,
        },
        required=("names", "extra-prefix"),
        single=True,
    ),
    "os-packages": RuleKind(
        model.OsPackageRule, {**_NAMED, "labels": read.patterns}, required=("reason",)
    ),
    "sdk-version": RuleKind(
        model.VersionRule,
        {
            "path": read.text,
            "variable": read.text,
            "command": read.texts,
            "pattern": read.regex,
            "at-least": read.mapping(read.number, read.text),
        },
        required=("pattern",),
    ),
    "sources": RuleKind(
        model.SourceRule,
        {"url": read.text, "by-sdk": read.mapping(read.text, read.text), "files": read.patterns},
        required=("url",),
    ),
    "pinned": RuleKind(
        model.SourceBinding,
        {
            **_NAMED,
            "source": read.text,
            "labels": read.patterns,
            "unlabelled": read.flag_or_marker,
            "sdk-label": read.regex,
            "by-anchor": read.mapping(read.series, read.member_versions),
            "advice": read.text,
        },
        required=("names", "source"),
    ),
    "denied": RuleKind(
        model.DenyRule,
        {
            **_NAMED,
            "lacks": read.text,
            "advice": read.text,
            "extras": name_patterns,
            "known-names": name_patterns,
            "instead": read.requirement_text,
            "same-versions": read.flag,
            "build-with": read.text,
            "repositories": read.mapping(read.text, read.package_name),
        },
        required=("names",),
    ),
    "allowed": RuleKind(model.AllowRule, {**_NAMED, "contents": read.flag}, required=("names",)),
    "optional": RuleKind(
        model.OptionalRule, {**_NAMED, "parents": name_patterns}, required=("names", "parents")
    ),
    "overrides": RuleKind(
        model.OverrideRule,
        {**_NAMED, "parents": name_patterns, "use": read.requirement_text},
        required=("names", "parents"),
    ),
    "libraries": RuleKind(
        model.LibraryRule, {"title": read.text, "names": read.patterns}, required=("title", "names")
    ),
    "provides": RuleKind(
        model.ProvidesRule,
        {"by": read.many(read.package_name), "public": read.flag},
        required=("by",),
    ),
    "protected": RuleKind(model.NameRule, _NAMED, required=("names",)),
    "advice": RuleKind(model.NameRule, _NAMED, required=("names", "reason")),
    "system": RuleKind(
        model.SystemRule, {**_NAMED, "library": read.text, "fix": read.text}, required=("names",)
    ),
    "checks": RuleKind(
        model.CheckRule,
        {
            "cause": read.text,
            "fix": read.text,
            "variable": read.text,
            "devices": read.text,
            "library": read.text,
            "holds": read.text,
            "preload": read.text,
            "lists": read.texts,
            "paths": read.texts,
            "command": read.texts,
            "loads": read.texts,
            "severity": read.one_of(_SEVERITIES),
            "least": read.of_type(int, "a number"),
            "one-sdk": read.patterns,
        },
        required=("cause", "fix"),
    ),
    "probes": RuleKind(
        model.ProbeRule, {"code": read.text, "on-request": read.flag}, required=("code",)
    ),
    "failures": RuleKind(
        model.FailureRule,
        {"text": read.patterns, "cause": read.text, "fix": read.text, "requires": read.requirement},
        required=("text", "cause", "fix"),
    ),
    "shims": RuleKind(
        model.ShimRule,
        {
            "reason": read.text,
            "advice": read.text,
            "adds-modules": read.added_modules,
            "adds-names": read.mapping(read.module_name, read.targets_by_name),
            "import-module": read.module_name,
            "after-import": read.module_name,
            "wait-for": read.many(read.identifier),
            "requires": read.many(read.requirement),
        },
        required=("reason",),
    ),
    "builds": RuleKind(
        model.BuildKind,
        {
            "labels": read.patterns,
            "public-labels": read.patterns,
            "files": read.patterns,
            "indexes": read.patterns,
            "build-backends": read.patterns,
            "build-errors": read.patterns,
            "conda-packages": read.patterns,
            "conda-builds": read.patterns,
            "conda-channels": read.patterns,
            "backends": read.texts,
            "libraries": read.texts,
            "sections": read.texts,
            "intruder": read.flag,
            "title": read.text,
            "portable": read.flag,
            "backend-folder": read.text,
        },
        required=("title",),
    ),
    "rows": RuleKind(
        model.Row,
        {
            "sdk": read.texts,
            "python": read.texts,
            "members": read.mapping(read.package_name, read.member_versions),
            "limits": read.many(read.requirement),
            "preferred": read.flag,
            "verified": read.flag,
        },
        required=("members",),
    ),
    "bounds": RuleKind(
        model.BoundRule,
        {
            **_NAMED,
            "versions": read.specifier,
            "limits": read.many(read.requirement),
            "requires": read.many(read.requirement),
            "requires-python": read.specifier,
            "compiled-before": read.date,
        },
        required=("names", "reason"),
    ),
    "alternatives": RuleKind(
        model.AlternativeRule,
        {**_NAMED, "instead": read.requirement_text, "lacks": read.text},
        required=("names", "instead"),
    ),
    "build-failures": RuleKind(
        model.BuildFailureRule,
        {
            "text": read.patterns,
            "cause": read.text,
            "fix": read.text,
            "retry": read.many(read.requirement),
        },
        required=("text", "cause"),
    ),
}

SWITCHES = ("upgrade-stack", "no-cache-dir", "offline", "excuses", "adapt", "no-undo")
_CODES = [code.value for code in Code]
SETTINGS: dict[str, Reader] = {
    "index-url": read.text,
    "python": read.text,
    "cache-dir": read.text,
    "link-mode": read.one_of(LINK_MODES),
    "rules": read.text,
    "as-of": read.as_of,
    **dict.fromkeys(SWITCHES, read.flag),
    "accel": read.many(read.platform),
    "sdk": read.sdks,
    "lock-platform": read.texts_by_platform,
    "lock-python-version": read.texts_by_platform,
    "override": read.many(override),
    "severity": read.mapping(read.one_of(_CODES), read.one_of([*_SEVERITIES, "off"])),
    "source": read.mapping(read.text, read.text),
    "exclude": read.texts,
    "exclude-extras": read.many(read.package_name),
    "allow": lambda value: name_patterns(value).items,
}
# A project's file may be untrusted, so it cannot set keys that run code or replace the stack.
NOT_FOR_PROJECTS = {
    "python",
    "upgrade-stack",
    "command",
    "code",
    "device",
    "rules",
    "adds-modules",
    "adds-names",
    "import-module",
}

TOP_LEVEL = {
    **SETTINGS,
    "platform": read.text,
    "platforms": table,
    "date": read.date,
    "locked": read.texts,
}
