"""One requirement: a name, a URL, a path, a repository or an editable."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from urllib.parse import urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidName, canonicalize_name, parse_wheel_filename

from accelpin.inputs.notations import diagnose, explain_typo, parse_conda
from accelpin.models.errors import UsageError
from accelpin.models.filenames import ENDLESS_NUMBER
from accelpin.models.files import SDIST_SUFFIXES
from accelpin.models.findings import Code, Origin, error
from accelpin.models.requirements import MalformedRequirement, RequirementLine
from accelpin.models.urls import SafeUrl, is_url

_EXTRAS = re.compile(r"(.+?)(?:\[([^\]]*)\])?", re.DOTALL)
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_VCS = ("git+", "hg+", "svn+", "bzr+")


class _Invalid(Exception):
    def __init__(
        self, cause: str, hint: str | None = None, code: Code = Code.INVALID_REQUIREMENT
    ) -> None:
        self.cause, self.hint, self.code = cause, hint, code


def parse_requirement(
    text: str, written: str, origin: Origin, editable: bool = False
) -> RequirementLine:
    """Parse a requirement. `written` is its text before variables were expanded."""
    try:
        wanted = _parse(text.strip(), RequirementLine(None, written, origin, editable=editable))
        if editable and not (wanted.url and (wanted.url.is_local or is_vcs(wanted.url))):
            raise _Invalid("it is neither a folder nor a repository", "remove the -e")
        if editable and wanted.url and is_vcs(wanted.url) and not wanted.name:
            raise _Invalid("an editable repository needs a name", 'write -e "NAME @ URL"')
    except _Invalid as exc:
        cause, hint, *_ = explain_typo(written) or (exc.cause, exc.hint)
        finding = error(
            exc.code,
            f"cannot read the requirement {written!r}",
            cause,
            origin=origin,
            hint=hint or "write it as NAME, NAME>=1.0, NAME @ URL or ./PATH",
        )
        raise UsageError(finding) from None
    return wanted


def is_vcs(url: SafeUrl) -> bool:
    return url.scheme.startswith(_VCS)


def _parse(text: str, wanted: RequirementLine) -> RequirementLine:
    if "\0" in text:
        raise _Invalid("it holds a NUL character")
    if ENDLESS_NUMBER.search(text):
        raise _Invalid("it holds a number of more than 1,000 digits")
    body, _, marker = text.partition("; " if is_url(text) else ";")
    body = body.strip()
    try:
        wanted = replace(wanted, marker=Marker(marker.strip()) if marker.strip() else None)
    except (InvalidMarker, RecursionError, ValueError, SyntaxError) as exc:
        hint = 'values are quoted, as in python_version < "3.12"'
        raise _Invalid(f"its marker is invalid: {_first_line(exc)}", hint) from None
    if is_url(body):
        return _at(_url(body), wanted)
    match = _EXTRAS.fullmatch(body)
    if match and _is_path(match[1], wanted.editable):
        extras = frozenset(filter(None, (extra.strip() for extra in (match[2] or "").split(","))))
        return _at(SafeUrl.from_path(match[1]), replace(wanted, extras=extras))
    try:
        requirement = Requirement(body)
    except (InvalidRequirement, ValueError) as exc:
        known = diagnose(body)
        raise _Invalid(*known[:2]) if known else _Invalid(_first_line(exc)) from None
    if requirement.url and not is_url(requirement.url):
        raise _Invalid("what follows the @ is not a URL", "give a path alone, without NAME @")
    return replace(
        wanted,
        name=canonicalize_name(requirement.name),
        specifier=requirement.specifier,
        extras=frozenset(requirement.extras),
        url=_url(requirement.url) if requirement.url else None,
    )


def _url(text: str) -> SafeUrl:
    url = SafeUrl.parse(text)
    try:
        parts = urlsplit(url.address)
    except ValueError:
        raise _Invalid("its URL is malformed") from None
    if url.is_local and not parts.path.startswith("/"):
        return replace(SafeUrl.from_path(url.path), fragment=url.fragment)
    return url


def _is_path(text: str, editable: bool) -> bool:
    if "@" in text and not _looks_like_path(text.partition("@")[0]):
        return False
    path = os.path.expanduser(text)
    if (editable or _looks_like_path(text)) and os.path.isdir(path):
        if not any(os.path.isfile(os.path.join(path, name)) for name in _PROJECT_FILES):
            raise _Invalid(
                "that folder has neither pyproject.toml nor setup.py",
                "check out its submodule; for a folder of wheels use --find-links or --source",
                Code.MISSING_PATH,
            )
        return True
    if text.lower().endswith((".whl", *SDIST_SUFFIXES)):
        return True
    if _looks_like_path(text):
        if os.path.isfile(path):
            raise _Invalid("that file is no wheel or archive", f"to read it, pass -r {text}")
        hint = "paths start at the working folder, as in pip"
        if re.fullmatch(r"[\w./~ -]+", text):
            raise _Invalid("there is no such path", hint, Code.MISSING_PATH)
    return False


def _looks_like_path(text: str) -> bool:
    return os.sep in text or text.startswith(".")


def _at(url: SafeUrl, wanted: RequirementLine) -> RequirementLine:
    """Fill in what a bare URL or path tells about the project."""
    wanted = replace(wanted, url=url)
    if url.filename.endswith(".whl"):
        try:
            name, version, _, _ = parse_wheel_filename(url.filename)
        except ValueError as exc:
            hint = "rename it to NAME-VERSION-PYTHON-ABI-PLATFORM.whl"
            raise _Invalid(str(exc), hint) from None
        return replace(wanted, name=name, specifier=SpecifierSet(f"=={version}"))
    egg = url.parameter("egg")
    try:
        return replace(wanted, name=canonicalize_name(egg, validate=True)) if egg else wanted
    except InvalidName:
        raise _Invalid("#egg= takes a bare name", "write NAME[EXTRA] @ URL") from None


def _first_line(problem: BaseException) -> str:
    return str(problem).partition("\n")[0]


def meaning_of(written: str, origin: Origin) -> MalformedRequirement | None:
    """Return what an unreadable line plainly means."""
    found = explain_typo(written) or diagnose(written)
    if found is None or found.spelling is None:
        return None
    try:
        meant = (
            parse_conda(written, origin)
            if found.is_conda
            else parse_requirement(found.spelling, found.spelling, origin)
        )
    except UsageError:
        return None
    return MalformedRequirement(written, origin, meant) if meant else None
