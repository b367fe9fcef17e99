"""The requirements and options that the user has given."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from datetime import datetime, timedelta, timezone

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Finding, Origin, Severity, error
from accelpin.models.projects import NO_PROJECT, ProjectSettings
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

SKIPPED = "skipped"

Hash = tuple[str, str]  # algorithm and hex digest
BuildSettings = tuple[tuple[str, str], ...]  # a key may repeat

# The values of `RequirementLine.relaxed` after --adapt has loosened a line.
RELAXED_UPWARD = 1  # `==2.1` has become `>=2.1`
RELAXED_FULLY = 2  # only the user's own minimum is left


@frozen
class RequirementLine:
    """One requirement. A directory or an archive may have no name until it is read."""

    name: NormalizedName | None
    text: str  # as written, variables unexpanded
    origin: Origin
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    extras: frozenset[str] = frozenset()
    marker: Marker | None = None
    url: SafeUrl | None = None
    editable: bool = False
    hashes: frozenset[Hash] = frozenset()
    build_settings: BuildSettings = ()
    # Poetry's `A || B`: a version must match `specifier`, and one of these too.
    alternatives: tuple[SpecifierSet, ...] = ()
    is_virtual: bool = False  # a directory of which only the dependencies are installed
    # Set by --adapt:
    guessed: bool = False  # converted from another name or format, so the version may not exist
    is_locked: bool = False  # a package of a lock, which the user cannot loosen by hand
    relaxed: int = 0  # or RELAXED_UPWARD, or RELAXED_FULLY
    minimum: SpecifierSet | None = None  # the user's own lower bound, once the line is relaxed

    def admits(self, version: Version | None) -> bool:
        """Say whether a locked version meets this. A source tree may have no version."""
        if version is None or self.url:
            return True
        alternatives = self.alternatives or (self.specifier,)
        return any(item.contains(version, prereleases=True) for item in alternatives)


def missing_path(line: RequirementLine) -> Finding | None:
    """Return an error if a line names a local path that does not exist."""
    if not (line.url and line.url.is_local) or os.path.exists(line.url.path):
        return None
    hint = "check the path"
    if line.name and "@" in line.text:
        hint = f"if the line comes from `pip freeze` on another machine, write just {line.name}"
    message = f"{line.url.display} does not exist"
    return error(Code.MISSING_PATH, message, origin=line.origin, package=line.name, hint=hint)


@frozen
class Option:
    """One use of a pip option, by its long name. Their order matters, as in pip."""

    name: str
    value: str
    origin: Origin
    inline: bool = False  # on a requirement's own line, where it has no effect


@frozen
class CondaLine:
    """A package or a channel in conda's notation."""

    name: str  # empty for a channel
    text: str
    origin: Origin
    version: str = ""
    build: str = ""
    channel: str = ""
    marker: Marker | None = None  # from a selector


@frozen
class MalformedRequirement:
    """A line that pip cannot read, although its meaning is clear."""

    text: str
    origin: Origin
    meant: RequirementLine | CondaLine
    finding: Finding  # the error that was reported for it


@frozen
class Change:
    """What --adapt does to one line."""

    origin: Origin
    package: str | None
    old: str
    new: str | None  # None skips the line
    why: str
    lacks: str = ""
    is_line: bool = True  # if not, it concerns one of the line's dependencies
    # Set if it removes a package's source from uv's or Poetry's table:
    source_of: str | None = None
    index_name: str | None = None

    def is_about(self, finding: Finding) -> bool:
        """Whether a finding is about this requirement, and not another on the same line."""
        written_name = canonicalize_name(re.split(r"[^\w.-]", self.old)[0])
        return finding.package in (None, self.package, written_name)

    @property
    def finding(self) -> Finding:
        """The warning that reports this change."""
        return Finding(
            Severity.WARNING,
            Code.ADAPTED,
            f"{self.old} -> {self.new or SKIPPED}",
            details=(self.why,),
            origin=self.origin,
            package=self.package,
            hint=self.lacks or None,
            change=self,
        )


@frozen
class Request:
    """Requirements, constraints and options, with the findings from reading them."""

    requirements: tuple[RequirementLine, ...] = ()
    constraints: tuple[RequirementLine, ...] = ()
    options: tuple[Option, ...] = ()
    findings: tuple[Finding, ...] = ()
    conda: tuple[CondaLine, ...] = ()
    malformed: tuple[MalformedRequirement, ...] = ()  # each also has a finding
    other_indexes: tuple[Option, ...] = ()  # of other tools; the option's name is the tool's
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # those used in URLs
    project: ProjectSettings = NO_PROJECT


@frozen
class FormatControl:
    """The names given to two opposite options, such as --no-binary and --only-binary."""

    first: frozenset[str] = frozenset()
    second: frozenset[str] = frozenset()

    @classmethod
    def from_options(cls, options: Iterable[Option], first: str, second: str) -> FormatControl:
        """Apply each use of the options named `first` and `second`, in order, as pip does."""
        first_names: set[str] = set()
        second_names: set[str] = set()
        for option in options:
            if option.inline:
                continue
            if option.name == first:
                _add_names(option.value, first_names, second_names)
            elif option.name == second:
                _add_names(option.value, second_names, first_names)
        return cls(frozenset(first_names), frozenset(second_names))

    def value_for(self, name: str) -> bool | None:
        """Return True if the first option applies to a name, False if the second, else None."""
        for key in (name, ":all:"):
            if key in self.first:
                return True
            if key in self.second:
                return False
        return None


def _add_names(value: str, target: set[str], opposite: set[str]) -> None:
    names = [name.strip() for name in value.split(",")]
    if ":all:" in names:
        opposite.clear()
        target.clear()
        target.add(":all:")
        names = names[names.index(":all:") + 1 :]
        if ":none:" not in names:
            return  # :all: includes the remaining names
    for name in names:
        if name == ":none:":
            target.clear()
        else:
            opposite.discard(canonicalize_name(name))
            target.add(canonicalize_name(name))


@frozen
class SelectionPreferences:
    """pip's options for choosing among versions and files."""

    source_only: FormatControl = FormatControl()  # --no-binary, --only-binary
    prereleases: FormatControl = FormatControl()  # --all-releases, --only-final
    prefer_binary: bool = False
    require_hashes: bool = False
    upgrade: bool = False
    eager: bool = False
    reinstall: bool = False
    no_deps: bool = False
    ignore_requires_python: bool = False
    only_deps: bool = False
    uploaded_before: datetime | None = None

    @classmethod
    def of(cls, request: Request) -> SelectionPreferences:
        """Read the preferences from a request's options."""
        options = []
        for option in request.options:
            if option.inline:
                continue
            if option.name == "pre":
                option = Option("all-releases", ":all:", option.origin)
            options.append(option)
        given = {option.name: option for option in options}  # the last use of each
        has_hashes = any(line.hashes for line in (*request.requirements, *request.constraints))
        implies_hashes = has_hashes and "no-require-hashes" not in given
        strategy = given.get("upgrade-strategy")
        cutoff = given.get("uploaded-prior-to")
        return cls(
            source_only=FormatControl.from_options(options, "no-binary", "only-binary"),
            prereleases=FormatControl.from_options(options, "all-releases", "only-final"),
            prefer_binary="prefer-binary" in given,
            require_hashes="require-hashes" in given or implies_hashes,
            upgrade="upgrade" in given,
            eager="upgrade" in given and strategy is not None and strategy.value == "eager",
            reinstall="force-reinstall" in given or "ignore-installed" in given,
            no_deps="no-deps" in given,
            ignore_requires_python="ignore-requires-python" in given,
            only_deps="only-deps" in given,
            uploaded_before=_parse_time(cutoff) if cutoff else None,
        )


def _parse_time(option: Option) -> datetime:
    """Read an ISO 8601 time, or a number of days ago such as P7D."""
    try:
        if match := re.fullmatch(r"P(\d{1,5})D", option.value, re.IGNORECASE):
            return datetime.now(timezone.utc) - timedelta(days=int(match[1]))
        return datetime.fromisoformat(option.value.replace("Z", "+00:00")).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        message = f"--{option.name} is {option.value!r}, which is not a time"
        hint = "write a time such as 2026-01-31T00:00:00Z, or P7D for seven days ago"
        raise UsageError(error(Code.USAGE, message, origin=option.origin, hint=hint)) from None
