"""What the user asked for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from datetime import datetime, timedelta, timezone

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Finding, Origin, Severity, error
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

SKIPPED = "skipped"

Hash = tuple[str, str]  # algorithm and hex digest
BuildSettings = tuple[tuple[str, str], ...]  # a key may repeat


@frozen
class RequirementLine:
    """One requirement. A folder or an archive may have no name until it is read."""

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
    # Set by --adapt:
    guessed: bool = False  # made from another name or notation, so its version may not exist
    relaxed: int = 0  # 1 if its pin has become a minimum, 2 if it is gone
    minimum: SpecifierSet | None = None  # the user's own, once it is loosened


def missing_path(line: RequirementLine) -> Finding | None:
    """Word a line's path that does not exist."""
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


@frozen
class MalformedRequirement:
    """A line that pip cannot read, although its meaning is plain."""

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
    is_line: bool = True  # otherwise it concerns something that the line leads to

    def is_about(self, finding: Finding) -> bool:
        """Whether a finding on the same line concerns this entry, and not its neighbour."""
        written = canonicalize_name(re.split(r"[^\w.-]", self.old)[0])
        return finding.package in (None, self.package, written)

    @property
    def finding(self) -> Finding:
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
    """Requirements, constraints and options, with what was wrong or odd in them."""

    requirements: tuple[RequirementLine, ...] = ()
    constraints: tuple[RequirementLine, ...] = ()
    options: tuple[Option, ...] = ()
    findings: tuple[Finding, ...] = ()
    conda: tuple[CondaLine, ...] = ()
    malformed: tuple[MalformedRequirement, ...] = ()  # each is among the findings too
    other_indexes: tuple[Option, ...] = ()  # another tool's, each by that tool's name
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # those used in URLs


@frozen
class FormatControl:
    """Two exclusive sets of names, such as --no-binary and --only-binary."""

    first: frozenset[str] = frozenset()
    second: frozenset[str] = frozenset()

    @classmethod
    def fold(cls, options: Iterable[Option], first: str, second: str) -> FormatControl:
        sets: dict[str, set[str]] = {first: set(), second: set()}
        for option in options:
            if option.name not in sets or option.inline:
                continue
            mine, other = sets[option.name], sets[second if option.name == first else first]
            names = [name.strip() for name in option.value.split(",")]
            if ":all:" in names:
                other.clear()
                mine.clear()
                mine.add(":all:")
                names = names[names.index(":all:") + 1 :]
                names = names if ":none:" in names else []
            for name in names:
                if name == ":none:":
                    mine.clear()
                else:
                    other.discard(canonicalize_name(name))
                    mine.add(canonicalize_name(name))
        return cls(frozenset(sets[first]), frozenset(sets[second]))

    def side(self, name: str) -> bool | None:
        """True if the name is in the first set, False if in the second, else None."""
        for key in (name, ":all:"):
            if key in self.second or key in self.first:
                return key in self.first
        return None


@frozen
class SelectionPreferences:
    """pip's options for choosing among releases and files."""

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
        options = [
            Option("all-releases", ":all:", option.origin) if option.name == "pre" else option
            for option in request.options
            if not option.inline
        ]
        given = {option.name: option.value for option in options}
        hashed = any(line.hashes for line in (*request.requirements, *request.constraints))
        return cls(
            source_only=FormatControl.fold(options, "no-binary", "only-binary"),
            prereleases=FormatControl.fold(options, "all-releases", "only-final"),
            prefer_binary="prefer-binary" in given,
            require_hashes="require-hashes" in given
            or (hashed and "no-require-hashes" not in given),
            upgrade="upgrade" in given,
            eager="upgrade" in given and given.get("upgrade-strategy") == "eager",
            reinstall="force-reinstall" in given or "ignore-installed" in given,
            no_deps="no-deps" in given,
            ignore_requires_python="ignore-requires-python" in given,
            only_deps="only-deps" in given,
            uploaded_before=next(
                (_moment(o) for o in options[::-1] if o.name == "uploaded-prior-to"), None
            ),
        )


def _moment(option: Option) -> datetime:
    try:
        if days := re.fullmatch(r"P(\d{1,5})D", option.value, re.IGNORECASE):
            return datetime.now(timezone.utc) - timedelta(int(days[1]))
        return datetime.fromisoformat(option.value.replace("Z", "+00:00")).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        message, hint = f"--{option.name} is {option.value!r}", "write 2026-01-31T00:00:00Z, or P7D"
        raise UsageError(error(Code.USAGE, message, origin=option.origin, hint=hint)) from None
