"""Requirements files with their includes → a Request. A bad line is a finding, not the end."""

from __future__ import annotations

import locale
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from urllib.parse import urljoin

from accelpin.inputs.lines import VARIABLE, Line, decode, logical_lines
from accelpin.inputs.notations import explain_typo
from accelpin.inputs.options import parse_hash, parse_options, parse_setting, split_line
from accelpin.inputs.specs import meaning_of, parse_requirement
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Origin, error, warning
from accelpin.models.requirements import (
    CondaLine,
    MalformedRequirement,
    Option,
    Request,
    RequirementLine,
)
from accelpin.models.urls import SafeUrl, is_url

MAX_BYTES = 10_000_000
MAX_LINES = 100_000
MAX_DEPTH = 100

Fetch = Callable[[SafeUrl, int], bytes]  # returns at most one byte more than the given limit
_INCLUDES = ("requirement", "constraint")
_PER_REQUIREMENT = ("editable", "hash", "config-settings")


class RequestReader:
    """Collects requirements from files and arguments, in order."""

    def __init__(
        self, variables: Mapping[str, str], fetch: Fetch | None, locale_encoding: str | None = None
    ) -> None:
        """Without `fetch`, a remote file is passed over with a warning."""
        self._variables = variables
        self._fetch = fetch
        self._encoding = locale_encoding or locale.getpreferredencoding(False)
        self._wanted: list[RequirementLine] = []
        self._constraints: list[RequirementLine] = []
        self._options: list[Option] = []
        self._findings: list[Finding] = []
        self._open: list[tuple[str, Origin]] = []  # each file being read, and who included it
        self._lines_read = 0
        self._conda: list[CondaLine] = []
        self._malformed: list[MalformedRequirement] = []
        self._others: list[Option] = []
        self._in_urls: dict[str, str] = {}
        self.texts: dict[str, list[str]] = {}  # the lines of each file that was read

    def request(self) -> Request:
        return Request(
            tuple(self._wanted),
            tuple(self._constraints),
            tuple(self._options),
            tuple(self._findings),
            tuple(self._conda),
            tuple(self._malformed),
            tuple(self._others),
            self._in_urls,
        )

    def add(self, *items: Finding | CondaLine | Option) -> None:
        """Add what the reader of another format has found."""
        self._findings += (item for item in items if isinstance(item, Finding))
        self._conda += (item for item in items if isinstance(item, CondaLine))
        self._others += (item for item in items if isinstance(item, Option))

    def add_line(self, text: str, origin: Origin) -> None:
        """Add a line in pip's syntax that stands in a file of another format."""
        for line in logical_lines([text], self._variables):
            self._line(line, origin, origin.file, constraints=False)

    def add_argument(
        self, text: str, editable: bool = False, origin: Origin = COMMAND_LINE
    ) -> None:
        """Add one requirement, without options, comments or variables."""
        if not editable and text.endswith(".txt") and os.path.isfile(text):
            message, hint = f"{text} is a file, not a requirement", f"pass -r {text}"
            self._fail(Code.INVALID_REQUIREMENT, message, origin, hint)
            return
        try:
            self._wanted.append(parse_requirement(text, text, origin, editable))
        except UsageError as exc:
            self._findings += exc.findings
            self._malformed += filter(None, [meaning_of(text, origin)])

    def add_file(self, name: str, constraints: bool = False, origin: Origin = COMMAND_LINE) -> None:
        """Read a file, given by path or URL, and all that it includes."""
        url = SafeUrl.from_location(name) if "\0" not in name else SafeUrl.from_path("?")
        identity = os.path.realpath(url.path) if url.is_local else url.address
        shown = url.display if is_url(name) else name
        if any(identity == opened for opened, _ in self._open):
            chain = [f"included by {by}" for _, by in self._open[1:]]
            message = f"{shown} includes itself"
            self._fail(Code.INCLUDE_CYCLE, message, origin, "remove this line", *chain)
        elif len(self._open) > MAX_DEPTH:
            self._too_big(f"includes go more than {MAX_DEPTH} deep", origin)
        elif (physical := self._read(url, shown, origin)) is not None:
            self.texts[shown] = physical
            self._open.append((identity, origin))
            for line in logical_lines(physical, self._variables):
                self._line(line, Origin(shown, line.number), name, constraints)
            self._open.pop()

    def _read(self, url: SafeUrl, shown: str, origin: Origin) -> list[str] | None:
        try:
            if url.is_local:
                with url.path.open("rb") as stream:
                    data = stream.read(MAX_BYTES + 1)
            elif self._fetch:
                data = self._fetch(url, MAX_BYTES)
            else:
                message, hint = f"{shown} is not read offline", "pass --resolve, or keep a copy"
                self._findings.append(warning(Code.UNCHECKED, message, origin=origin, hint=hint))
                return None
        except OSError as exc:
            hint = "check the path" + ("; it starts at the including file" if origin.line else "")
            message = f"cannot read {shown}: {exc.strerror}"
            self._fail(Code.UNREADABLE_FILE, message, origin, hint)
            return None
        if len(data) > MAX_BYTES:
            self._too_big(f"{shown} is larger than {MAX_BYTES // 1_000_000} MB", origin)
            return None
        physical = decode(data, self._encoding).splitlines()
        if len(physical) > MAX_LINES:
            self._too_big(f"{shown} has more than {MAX_LINES:,} lines", origin)
            return None
        # Files that each include the next one twice would otherwise never end.
        self._lines_read += len(physical) + 10
        if self._lines_read > 10 * MAX_LINES:
            self._too_big(f"the includes add up to more than {10 * MAX_LINES:,} lines", origin)
            raise UsageError(*self._findings[-1:])
        return physical

    def _line(self, line: Line, origin: Origin, file: str, constraints: bool) -> None:
        body, tail = split_line(line.text)
        written = split_line(line.written)[0].strip() or line.written
        if line.text != line.written and "://" in line.text:
            names = VARIABLE.findall(line.written)
            self._in_urls.update({n: self._variables[n] for n in names if self._variables.get(n)})
        if line.comment_continues:
            self._odd("this comment ends in a backslash, so pip would lose the next line", origin)
        try:
            options, words = parse_options(tail) if tail else ([], [])
            editables = [value for name, value in options if name == "editable"]
            if body.strip() or editables:
                wanted = parse_requirement(body.strip() or editables[0], written, origin, not body)
                self._requirement(wanted, options, words, constraints)
            else:
                self._option_line(options, words, origin, file, constraints)
        except UsageError as exc:
            self._findings += exc.findings
            if not tail and not constraints:
                self._malformed += filter(None, [meaning_of(line.written, origin)])
        except ValueError as exc:
            cause, hint, *_ = explain_typo(line.written) or (
                str(exc),
                "correct or remove the option; some of pip's belong on the command line only",
            )
            self._fail(Code.INVALID_OPTION, f"cannot read {line.written!r}", origin, hint, cause)

    def _requirement(
        self,
        wanted: RequirementLine,
        options: list[tuple[str, str]],
        words: list[str],
        constraint: bool,
    ) -> None:
        if options:
            wanted = replace(
                wanted,
                hashes=frozenset(parse_hash(v) for name, v in options if name == "hash"),
                build_settings=tuple(
                    parse_setting(v) for n, v in options if n == "config-settings"
                ),
            )
        self._options += [
            Option(name, value, wanted.origin, inline=True)
            for name, value in options
            if name not in _PER_REQUIREMENT
        ]
        if words:
            self._odd(f"{' '.join(words)!r} after the options is ignored", wanted.origin)
        if constraint and (wanted.extras or wanted.editable or not wanted.name):
            message = f"the constraint {wanted.text!r} must be a name, without extras or -e"
            self._fail(Code.INVALID_REQUIREMENT, message, wanted.origin, "write NAME==VERSION")
        else:
            (self._constraints if constraint else self._wanted).append(wanted)

    def _option_line(
        self,
        options: list[tuple[str, str]],
        words: list[str],
        origin: Origin,
        file: str,
        constraints: bool,
    ) -> None:
        names = [name for name, _ in options]
        if (len(names) > 1 and set(names) & set(_INCLUDES)) or names.count("find-links") > 1:
            self._odd("pip would read only one option of this line; accelpin reads all", origin)
        for name, value in options:
            if name in _INCLUDES:
                self.add_file(beside(file, value), name == "constraint", origin)
            elif name in _PER_REQUIREMENT:
                self._odd(f"--{name} is ignored: its line has no requirement", origin)
            elif name == "find-links" and os.path.exists(directory := beside(file, value)):
                self._options.append(Option(name, os.path.abspath(directory), origin))
            else:
                self._options.append(Option(name, value, origin))
        if words:
            self._odd(f"pip would lose {' '.join(words)!r} here; accelpin reads it", origin)
        for word in words:
            self._requirement(parse_requirement(word, word, origin), [], [], constraints)

    def _odd(self, message: str, origin: Origin) -> None:
        hint = "give each requirement and each option a line of its own"
        self._findings.append(warning(Code.AMBIGUOUS_LINE, message, origin=origin, hint=hint))

    def _too_big(self, message: str, origin: Origin) -> None:
        hint = "that is accelpin's limit; check that this is a requirements file"
        self._fail(Code.LIMIT_EXCEEDED, message, origin, hint)

    def _fail(self, code: Code, message: str, origin: Origin, hint: str, *details: str) -> None:
        self._findings.append(error(code, message, *details, origin=origin, hint=hint))


def beside(file: str, name: str) -> str:
    """Resolve a name against the file that holds it."""
    if is_url(name):
        return name
    if is_url(file):
        return urljoin(file, name)
    return os.path.normpath(os.path.join(os.path.dirname(file), name))
