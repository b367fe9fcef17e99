"""Parsing one requirement: a name, a URL, a path, a repository or an editable."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from urllib.parse import urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidName, canonicalize_name, parse_wheel_filename

from accelpin.inputs.notations import diagnose_characters, diagnose_syntax, parse_conda
from accelpin.models.errors import UsageError
from accelpin.models.filenames import TOO_MANY_DIGITS
from accelpin.models.files import SDIST_SUFFIXES
from accelpin.models.findings import Code, Origin, error
from accelpin.models.requirements import CondaLine, RequirementLine
from accelpin.models.urls import SafeUrl, is_url

_PATH_AND_EXTRAS = re.compile(r"(?P<path>.+?)(?:\[(?P<extras>[^\]]*)\])?", re.DOTALL)
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_VCS_PREFIXES = ("git+", "hg+", "svn+", "bzr+")


class _ParseError(Exception):
    """Why a requirement is invalid. `parse_requirement` adds its text and its origin."""

    def __init__(
        self,
        cause: str,
        hint: str = "write it as NAME, NAME>=1.0, NAME @ URL or ./PATH",
        code: Code = Code.INVALID_REQUIREMENT,
    ) -> None:
        self.cause = cause
        self.hint = hint
        self.code = code


def parse_requirement(
    text: str, written: str, origin: Origin, editable: bool = False, directory: str = ""
) -> RequirementLine:
    """Parse a requirement. `written` is its text with variables unexpanded. Raises UsageError.

    A relative path starts at `directory`, which is the working directory by default.
    """
    try:
        blank = RequirementLine(None, written, origin, editable=editable)
        line = _parse(text.strip(), blank, directory)
        if editable:
            _check_editable(line)
    except _ParseError as exc:
        reason = diagnose_characters(written) or exc
        message = f"cannot read the requirement {written!r}"
        finding = error(exc.code, message, reason.cause, origin=origin, hint=reason.hint)
        raise UsageError(finding) from None
    return line


def intended_requirement(written: str, origin: Origin) -> RequirementLine | CondaLine | None:
    """Return what an unreadable line was meant to be, if that is clear."""
    diagnosis = diagnose_characters(written) or diagnose_syntax(written)
    if diagnosis is None or diagnosis.spelling is None:
        return None
    if diagnosis.is_conda:
        return parse_conda(written, origin)
    try:
        return parse_requirement(diagnosis.spelling, diagnosis.spelling, origin)
    except UsageError:
        return None


def _check_editable(line: RequirementLine) -> None:
    if line.url and line.url.scheme.startswith(_VCS_PREFIXES):
        if not line.name:
            raise _ParseError("an editable repository needs a name", 'write -e "NAME @ URL"')
    elif not (line.url and line.url.is_local):
        raise _ParseError("only a directory or a repository can be editable", "remove the -e")


def _parse(text: str, line: RequirementLine, directory: str) -> RequirementLine:
    """Return `line` with the fields that the text gives."""
    if "\0" in text:
        raise _ParseError("the requirement contains a NUL character")
    if TOO_MANY_DIGITS.search(text):
        raise _ParseError("the requirement contains a number of more than 1,000 digits")
    separator = "; " if is_url(text) else ";"  # a URL may contain a semicolon
    body, _, marker = text.partition(separator)
    body = body.strip()
    if marker.strip():
        line = replace(line, marker=_parse_marker(marker.strip()))
    if is_url(body):
        return _with_url(line, _parse_url(body, directory))
    match = _PATH_AND_EXTRAS.fullmatch(body)
    if match and _is_path(match["path"], line.editable, directory):
        extras = (extra.strip() for extra in (match["extras"] or "").split(","))
        line = replace(line, extras=frozenset(extra for extra in extras if extra))
        return _with_url(line, SafeUrl.from_path(_join(directory, match["path"])))
    requirement = _parse_named(body)
    return replace(
        line,
        name=canonicalize_name(requirement.name),
        specifier=requirement.specifier,
        extras=frozenset(requirement.extras),
        url=_parse_url(requirement.url, directory) if requirement.url else None,
    )


def _parse_marker(text: str) -> Marker:
    try:
        return Marker(text)
    except (InvalidMarker, RecursionError, ValueError, SyntaxError) as exc:
        hint = 'values are quoted, as in python_version < "3.12"'
        raise _ParseError(f"the marker is invalid: {_first_line(exc)}", hint) from None


def _parse_named(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except (InvalidRequirement, ValueError) as exc:
        if diagnosis := diagnose_syntax(text):
            raise _ParseError(diagnosis.cause, diagnosis.hint) from None
        raise _ParseError(_first_line(exc)) from None
    if requirement.url and not is_url(requirement.url):
        raise _ParseError("what follows the @ is not a URL", "write a path alone, without NAME @")
    return requirement


def _parse_url(text: str, directory: str) -> SafeUrl:
    url = SafeUrl.parse(text)
    try:
        parts = urlsplit(url.address)
    except ValueError:
        raise _ParseError("the URL is malformed") from None
    if url.is_local and not parts.path.startswith("/"):  # relative, as in file:project
        return replace(SafeUrl.from_path(_join(directory, str(url.path))), fragment=url.fragment)
    return url


def _join(directory: str, path: str) -> str:
    return os.path.join(directory, os.path.expanduser(path))


def _is_path(text: str, editable: bool, directory: str) -> bool:
    """Say whether the text names a project directory or an archive, by pip's rules."""
    if "@" in text and not _looks_like_path(text.partition("@")[0]):
        return False  # NAME @ URL
    path = _join(directory, text)
    if (editable or _looks_like_path(text)) and os.path.isdir(path):
        if not any(os.path.isfile(os.path.join(path, name)) for name in _PROJECT_FILES):
            raise _ParseError(
                "the directory has neither pyproject.toml nor setup.py",
                "if it is a git submodule, check it out; "
                "for a directory of wheels use --find-links or --source",
                Code.MISSING_PATH,
            )
        return True
    if text.lower().endswith((".whl", *SDIST_SUFFIXES)):
        return True
    if not _looks_like_path(text):
        return False
    if os.path.isfile(path):
        raise _ParseError("the file is not a wheel or an archive", f"to read it, pass -r {text}")
    if re.fullmatch(r"[\w./~ -]+", text):  # other characters suggest a mistyped requirement
        hint = "paths are relative to the working directory, as in pip"
        if directory:
            hint = f"this path is relative to {directory}"
        raise _ParseError("there is no such path", hint, Code.MISSING_PATH)
    return False


def _looks_like_path(text: str) -> bool:
    return os.sep in text or text.startswith(".")


def _with_url(line: RequirementLine, url: SafeUrl) -> RequirementLine:
    """Set the URL, and the name and version if its file name or its `#egg=` gives them."""
    line = replace(line, url=url)
    if url.filename.endswith(".whl"):
        try:
            name, version, _, _ = parse_wheel_filename(url.filename)
        except ValueError as exc:
            hint = "rename it to NAME-VERSION-PYTHON-ABI-PLATFORM.whl"
            raise _ParseError(str(exc), hint) from None
        return replace(line, name=name, specifier=SpecifierSet(f"=={version}"))
    egg = url.parameter("egg")
    if not egg:
        return line
    try:
        return replace(line, name=canonicalize_name(egg, validate=True))
    except InvalidName:
        raise _ParseError("#egg= takes only a name", "write NAME[EXTRA] @ URL") from None


def _first_line(exc: BaseException) -> str:
    return str(exc).partition("\n")[0]
