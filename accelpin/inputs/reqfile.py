"""Collecting a `Request` from requirements files, their includes, and arguments.

A line that cannot be read becomes a finding, and reading goes on.
"""

from __future__ import annotations

import locale
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urljoin

from packaging.markers import Marker
from packaging.utils import NormalizedName

from accelpin.inputs.lines import VARIABLE, Line, logical_lines
from accelpin.inputs.notations import diagnose_characters
from accelpin.inputs.options import (
    ParsedOptions,
    parse_hash,
    parse_options,
    parse_setting,
    split_line,
)
from accelpin.inputs.specs import intended_requirement, parse_requirement
from accelpin.inputs.text import MAX_BYTES
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Origin, error, warning
from accelpin.models.projects import NO_PROJECT, ProjectSettings, ProjectSource
from accelpin.models.requirements import (
    CondaLine,
    MalformedRequirement,
    Option,
    Request,
    RequirementLine,
)
from accelpin.models.text import decode_requirements
from accelpin.models.urls import SafeUrl, is_url
from accelpin.models.values import frozen

MAX_LINES = 100_000
MAX_DEPTH = 100
_MAX_TOTAL_LINES = 10 * MAX_LINES
_LINES_PER_INCLUDE = 10  # what opening a file adds to the total, so that empty files count too

Fetch = Callable[[SafeUrl, int], bytes]  # returns at most one byte more than the given limit
_Marked = TypeVar("_Marked", RequirementLine, ProjectSource)
_OTHER_SUFFIXES = (".toml", ".lock", ".yml", ".yaml")
_INCLUDE_OPTIONS = ("requirement", "constraint")
_PER_REQUIREMENT_OPTIONS = ("editable", "hash", "config-settings")


@frozen
class _File:
    """The file that a line is in."""

    location: str  # a path or URL; what the line names is relative to it
    has_constraints: bool
    directory: str = ""  # where the paths of its requirements start, if not the working directory


class RequestReader:
    """Collects requirements from files and arguments, in order."""

    def __init__(
        self,
        variables: Mapping[str, str],
        fetch: Fetch | None,
        locale_encoding: str | None = None,
        directory: str = "",
    ) -> None:
        """Without `fetch`, a remote file is skipped with a warning.

        The paths in a file's requirements start at `directory`, if not at the working directory.
        """
        self._directory = directory
        self.texts: dict[str, list[str]] = {}  # the lines of each file that was read
        self.settings = NO_PROJECT  # of the projects that were read
        self.variables = variables
        self._fetch = fetch
        self._locale_encoding = locale_encoding or locale.getpreferredencoding(False)
        self._requirements: list[RequirementLine] = []
        self._constraints: list[RequirementLine] = []
        self._options: list[Option] = []
        self._findings: list[Finding] = []
        self._conda: list[CondaLine] = []
        self._malformed: list[MalformedRequirement] = []
        self._other_indexes: list[Option] = []
        self._url_variables: dict[str, str] = {}
        self._markers: list[Marker] = []
        self._open_files: dict[str, Origin] = {}  # each file being read, and the line including it
        self._total_lines = 0

    @property
    def requirements(self) -> Sequence[RequirementLine]:
        """The requirements that were added so far."""
        return self._requirements

    @property
    def markers(self) -> Sequence[Marker]:
        """The markers of the `under_marker` blocks that are active."""
        return self._markers

    def request(self) -> Request:
        """Return everything that was added, with the settings of the directories that it names."""
        urls = (item.url for items in (self._requirements, self.settings.sources) for item in items)
        if any(url and url.is_local and os.path.isdir(url.path) for url in urls):
            from accelpin.inputs.projects import directories  # most requests name none

            directories.add_settings(self)
        request = Request(
            requirements=tuple(self._requirements),
            constraints=tuple(self._constraints),
            options=tuple(self._options),
            findings=tuple(self._findings),
            conda=tuple(self._conda),
            malformed=tuple(self._malformed),
            other_indexes=tuple(self._other_indexes),
            variables=self._url_variables,
            project=self.settings,
        )
        if self.settings is NO_PROJECT:
            return request
        from accelpin.inputs.projects.overrides import with_overrides

        return with_overrides(request)

    @contextmanager
    def under_marker(self, marker: Marker | None) -> Iterator[None]:
        """Make the requirements that are added in this block apply only where a marker does."""
        outer = self._markers
        if marker is not None:
            self._markers = [*outer, marker]
        try:
            yield
        finally:
            self._markers = outer

    def add(self, *items: Finding | CondaLine | Option) -> None:
        """Add what another format has besides requirements. An option is another tool's index."""
        for item in items:
            if isinstance(item, Finding):
                self._findings.append(item)
            elif isinstance(item, CondaLine):
                self._conda.append(item)
            else:
                self._other_indexes.append(item)

    def add_line(self, text: str, origin: Origin, directory: str = "") -> None:
        """Add a line in pip's syntax from another format, as if pip ran in `directory`."""
        file = _File(origin.file, has_constraints=False, directory=directory)
        for line in logical_lines([text], self.variables):
            self._add_logical_line(line, origin, file)

    def add_argument(
        self, text: str, editable: bool = False, origin: Origin = COMMAND_LINE
    ) -> None:
        """Add one requirement that has no options, comments or variables."""
        if requirement := self.parse(text, origin, editable):
            self.add_requirement(requirement)

    def parse(self, text: str, origin: Origin, editable: bool = False) -> RequirementLine | None:
        """Parse one requirement. If it is invalid, add a finding and return None."""
        if not editable and text.endswith(".txt") and os.path.isfile(text):
            message = f"{text} is a file, not a requirement"
            self._error(Code.INVALID_REQUIREMENT, message, origin=origin, hint=f"pass -r {text}")
            return None
        try:
            return parse_requirement(text, text, origin, editable=editable)
        except UsageError as exc:
            self._findings += exc.findings
            self._add_malformed(text, origin, exc.findings[0])
            return None

    def add_requirement(self, line: RequirementLine) -> None:
        """Add a requirement that another format has parsed."""
        self._requirements.append(self._with_markers(line))

    def add_dependency(self, line: RequirementLine) -> None:
        """Add a directory as another project's dependency: of its settings, only sources count."""
        assert line.url
        source = ProjectSource(line.name or NormalizedName(""), line.origin, "", url=line.url)
        self.add_settings(ProjectSettings(sources=(source,)))
        self.add_requirement(line)

    def add_constraint(self, line: RequirementLine) -> None:
        """Add a project's constraint, once."""
        line = self._with_markers(line)
        if line not in self._constraints:
            self._constraints.append(line)

    def add_options(self, options: Iterable[Option]) -> None:
        """Add a project's settings for which pip has an option, once each."""
        self._options += [option for option in options if option not in self._options]

    def add_settings(self, settings: ProjectSettings) -> None:
        """Add a project's settings."""
        sources = tuple(map(self._with_markers, settings.sources))
        self.settings = self.settings.merged(replace(settings, sources=sources))

    def with_same_settings(self) -> RequestReader:
        """Return a reader for a project whose requirements come from its build."""
        other = RequestReader(self.variables, None, self._locale_encoding)
        other.settings = self.settings
        return other

    def take_settings(self, other: RequestReader) -> None:
        """Add another reader's settings, constraints and options, but not its requirements."""
        self.add_settings(other.settings)
        self.add_options(other._options)
        for line in other._constraints:
            self.add_constraint(line)

    def add_file(
        self,
        name: str,
        constraints: bool = False,
        origin: Origin = COMMAND_LINE,
        directory: str = "",
    ) -> None:
        """Read a requirements file, given by path or URL, and all that it includes."""
        # No path contains a NUL. With "?" it is reported as missing, where it would raise.
        url = SafeUrl.from_location("?" if "\0" in name else name)
        identity = os.path.realpath(url.path) if url.is_local else url.address
        shown = url.display if is_url(name) else name
        if identity in self._open_files:
            self._report_cycle(shown, origin)
            return
        if len(self._open_files) > MAX_DEPTH:
            self._report_limit(f"includes go more than {MAX_DEPTH} deep", origin)
            return
        if url.is_local and self._report_other_format(name, origin):
            return
        physical = self._read_lines(url, shown, origin)
        if physical is None:
            return
        self.texts[shown] = physical
        self._open_files[identity] = origin
        file = _File(name, has_constraints=constraints, directory=directory or self._directory)
        for line in logical_lines(physical, self.variables):
            self._add_logical_line(line, Origin(shown, line.number), file)
        del self._open_files[identity]

    def _report_other_format(self, path: str, origin: Origin) -> bool:
        """Report an included lock or project file once, instead of each of its lines."""
        if not path.lower().endswith(_OTHER_SUFFIXES) or not os.path.isfile(path):
            return False
        from accelpin.inputs.formats import detect_format  # that package imports this module

        if detect_format(path).name in ("requirements", "hashed-lock"):
            return False
        message = f"{path} is not a requirements file, so it cannot be included or used with -c"
        hint = f"pass -r {path} on the command line"
        self._error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint)
        return True

    def _read_bytes(self, url: SafeUrl, shown: str, origin: Origin) -> bytes | None:
        try:
            if url.is_local:
                with url.path.open("rb") as stream:
                    return stream.read(MAX_BYTES + 1)
            if self._fetch:
                return self._fetch(url, MAX_BYTES)
        except OSError as exc:
            message = f"cannot read {shown}: {exc.strerror}"
            hint = "check the path"
            if origin.line:
                hint += "; it is relative to the file that includes it"
            self._error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint)
            return None
        message = f"{shown} is not read offline"
        hint = "pass --resolve, or use a local copy"
        self._findings.append(warning(Code.UNCHECKED, message, origin=origin, hint=hint))
        return None

    def _read_lines(self, url: SafeUrl, shown: str, origin: Origin) -> list[str] | None:
        data = self._read_bytes(url, shown, origin)
        if data is None:
            return None
        if len(data) > MAX_BYTES:
            self._report_limit(f"{shown} is larger than {MAX_BYTES // 1_000_000} MB", origin)
            return None
        physical = decode_requirements(data, self._locale_encoding).splitlines()
        if len(physical) > MAX_LINES:
            self._report_limit(f"{shown} has more than {MAX_LINES:,} lines", origin)
            return None
        # Files that each include the next one twice would otherwise take exponential time.
        self._total_lines += len(physical) + _LINES_PER_INCLUDE
        if self._total_lines > _MAX_TOTAL_LINES:
            message = f"the includes add up to more than {_MAX_TOTAL_LINES:,} lines"
            self._report_limit(message, origin)
            raise UsageError(self._findings[-1])
        return physical

    def _add_logical_line(self, line: Line, origin: Origin, file: _File) -> None:
        if line.text != line.written and "://" in line.text:
            self._record_url_variables(line.written)
        if line.comment_continues:
            message = "this comment ends in a backslash, so pip would skip the next line"
            self._report_ambiguous(message, origin)
        requirement_text, option_text = split_line(line.text)
        try:
            parsed = parse_options(option_text)
            editables = parsed.values("editable")
            if requirement_text.strip() or editables:
                requirement = parse_requirement(
                    requirement_text.strip() or editables[0],
                    written=split_line(line.written)[0].strip() or line.written,
                    origin=origin,
                    editable=not requirement_text,
                    directory=file.directory,
                )
                self._add_requirement(self._apply_options(requirement, parsed), file)
            else:
                self._add_option_line(parsed, origin, file)
        except UsageError as exc:
            self._findings += exc.findings
            if not option_text and not file.has_constraints:
                self._add_malformed(line.written, origin, exc.findings[0])
        except ValueError as exc:
            self._report_invalid_option(line.written, str(exc), origin)

    def _record_url_variables(self, written: str) -> None:
        """A lock writes these variables back into its URLs, in place of their values."""
        for name in VARIABLE.findall(written):
            if value := self.variables.get(name):
                self._url_variables[name] = value

    def _apply_options(self, line: RequirementLine, parsed: ParsedOptions) -> RequirementLine:
        """Return a requirement with the hashes and settings on its line. Raises ValueError."""
        if parsed.options:
            line = replace(
                line,
                hashes=frozenset(map(parse_hash, parsed.values("hash"))),
                build_settings=tuple(map(parse_setting, parsed.values("config-settings"))),
            )
        for name, value in parsed.options:
            if name not in _PER_REQUIREMENT_OPTIONS:
                self._options.append(Option(name, value, line.origin, inline=True))
        if parsed.words:
            message = f"{' '.join(parsed.words)!r} after the options is ignored"
            self._report_ambiguous(message, line.origin)
        return line

    def _add_requirement(self, line: RequirementLine, file: _File) -> None:
        if not file.has_constraints:
            self._requirements.append(self._with_markers(line))
        elif line.name and not line.extras and not line.editable:
            self._constraints.append(self._with_markers(line))
        else:
            message = f"the constraint {line.text!r} must be a name, without extras or -e"
            hint = "write NAME==VERSION"
            self._error(Code.INVALID_REQUIREMENT, message, origin=line.origin, hint=hint)

    def _add_option_line(self, parsed: ParsedOptions, origin: Origin, file: _File) -> None:
        names = [name for name, _ in parsed.options]
        has_include = any(name in _INCLUDE_OPTIONS for name in names)
        if (has_include and len(names) > 1) or names.count("find-links") > 1:
            message = "pip would read only one option of this line; accelpin reads all"
            self._report_ambiguous(message, origin)
        for name, value in parsed.options:
            self._add_option(Option(name, value, origin), file)
        if parsed.words:
            message = f"pip would ignore {' '.join(parsed.words)!r} here; accelpin reads it"
            self._report_ambiguous(message, origin)
        for word in parsed.words:
            self._add_requirement(parse_requirement(word, word, origin), file)

    def _add_option(self, option: Option, file: _File) -> None:
        if option.name in _INCLUDE_OPTIONS:
            location = resolve_location(file.location, option.value)
            self.add_file(
                location,
                constraints=option.name == "constraint",
                origin=option.origin,
                directory=file.directory,
            )
            return
        if option.name in _PER_REQUIREMENT_OPTIONS:
            message = f"--{option.name} is ignored: its line has no requirement"
            self._report_ambiguous(message, option.origin)
            return
        if option.name == "find-links":
            directory = resolve_location(file.location, option.value)
            if os.path.exists(directory):
                option = replace(option, value=os.path.abspath(directory))
        self._options.append(option)

    def _add_malformed(self, written: str, origin: Origin, finding: Finding) -> None:
        """Record what an unreadable line was meant to be, if that is clear, for --adapt."""
        meant = intended_requirement(written, origin)
        if isinstance(meant, RequirementLine):
            meant = self._with_markers(meant)
        if meant:
            self._malformed.append(
                MalformedRequirement(text=written, origin=origin, meant=meant, finding=finding)
            )

    def _with_markers(self, line: _Marked) -> _Marked:
        for marker in self._markers:
            combined = marker & line.marker if line.marker else marker
            line = replace(line, marker=combined)
        return line

    def _report_cycle(self, shown: str, origin: Origin) -> None:
        includes = list(self._open_files.values())[1:]
        details = [f"included by {include}" for include in includes]
        message = f"{shown} includes itself"
        self._error(Code.INCLUDE_CYCLE, message, *details, origin=origin, hint="remove this line")

    def _report_invalid_option(self, written: str, cause: str, origin: Origin) -> None:
        hint = "correct or remove the option; some of pip's options are for the command line only"
        if diagnosis := diagnose_characters(written):
            cause = diagnosis.cause
            hint = diagnosis.hint
        message = f"cannot read {written!r}"
        self._error(Code.INVALID_OPTION, message, cause, origin=origin, hint=hint)

    def _report_ambiguous(self, message: str, origin: Origin) -> None:
        hint = "put each requirement and each option on its own line"
        self._findings.append(warning(Code.AMBIGUOUS_LINE, message, origin=origin, hint=hint))

    def _report_limit(self, message: str, origin: Origin) -> None:
        hint = "that is accelpin's limit; check that this is a requirements file"
        self._error(Code.LIMIT_EXCEEDED, message, origin=origin, hint=hint)

    def _error(self, code: Code, message: str, *details: str, origin: Origin, hint: str) -> None:
        self._findings.append(error(code, message, *details, origin=origin, hint=hint))


def resolve_location(file: str, name: str) -> str:
    """Resolve a path or URL relative to the file that names it."""
    if is_url(name):
        return name
    if is_url(file):
        return urljoin(file, name)
    return os.path.normpath(os.path.join(os.path.dirname(file), name))
