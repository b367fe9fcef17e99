"""What a command of pip, uv or a project manager would install."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import replace

from accelpin.inputs import formats
from accelpin.inputs.formats.base import Part
from accelpin.inputs.shell.install_command import GIVE_A_VALUE, InstallCommand
from accelpin.inputs.shell.installers import Action
from accelpin.inputs.shell.paths import PROJECT_FILES, START
from accelpin.inputs.shell.words import Word
from accelpin.inputs.unknown import UNKNOWN, add_known_part, is_requirement
from accelpin.models.errors import UsageError
from accelpin.models.files import SDIST_SUFFIXES
from accelpin.models.findings import Code, Origin, warning
from accelpin.models.requirements import Option
from accelpin.models.urls import is_url

# Each of pip's options for indexes, with the options and variables that mean the same.
_INDEX_OPTIONS = {
    "index-url": ("index-url", "pypi-url", "default-index"),
    "extra-index-url": ("extra-index-url", "index"),
    "find-links": ("find-links",),
}
_CONSTRAINT_OPTIONS = ("constraint", "constraints", "override", "overrides")
# In these commands, --group and --editable say how the operands are added.
_OF_PROJECTS = (Action.PROJECT_ADD, Action.UV_RUN)
_NOT_FOLLOWED = ("requirements-from-script", "torch-backend", "directory", "project")
_UNKNOWN_CREDENTIALS = re.compile(rf"(?<=://)[^/]*{UNKNOWN}[^/]*@")
_BETWEEN_REQUIREMENTS = re.compile(r",(?=\s*[A-Za-z])(?![^\[]*\])")  # as in a>1,<2,b[x,y]
_POETRY_CONSTRAINT = re.compile(r"([\w.-]+(?:\[[^\]]*\])?)\s*(?:@|(?=\^|~[^=]|=[^=]))=?([^/]*)")
_PATH_AND_EXTRAS = re.compile(r"(.*?)(\[[^\]]*\])?", re.DOTALL)
_EGG_WITH_EXTRAS = re.compile(r"(?P<url>[^#]+)#egg=(?P<name>[\w.-]+\[[^\]]*\])")  # uv reads it
_WHEEL_WITH_KNOWN_BUILD = re.compile(r"[\w.]+-\d[\w.!]*(?:\+[a-z]+\d|-)[^*?]*\.whl")


def pip_part(install: InstallCommand) -> Part:
    """Return the requirements and the options of a command of pip, uv or setup.py."""
    return _PartBuilder(install).build()


class _PartBuilder:
    def __init__(self, install: InstallCommand) -> None:
        self._install = install
        self._reader = install.reader
        self._options: list[Option] = []
        self._created_later: set[Origin] = set()

    def build(self) -> Part:
        invocation = self._install.invocation
        if invocation.action is Action.PIP_CONFIG:
            self._add_pip_setting()
        elif invocation.action is Action.SETUP_PY:
            directory = posixpath.dirname(invocation.program.text) or "."
            self._add_path(replace(invocation.program, text=directory))
        else:
            self._add_pip_install()
        return Part(
            self._reader, options=tuple(self._options), created_later=frozenset(self._created_later)
        )

    def _add_pip_install(self) -> None:
        invocation = self._install.invocation
        for name, spellings in _INDEX_OPTIONS.items():
            values = self._settings(spellings)
            for value in values[-1:] if name == "index-url" else values:
                self._add_index(name, value)
        for name in ("no-deps", "no-index", "pre"):
            self._options += (
                Option(name, "", self._install.origin(w)) for w in invocation.values(name)
            )
        for word in self._settings(_CONSTRAINT_OPTIONS):
            if path := self._install.find_file(word):
                self._reader.add_file(path, constraints=True, origin=self._install.origin(word))
        for word in invocation.values("requirement", "requirements", "with-requirements"):
            self._install.add_file(word)
        if invocation.action not in _OF_PROJECTS:
            for word in invocation.values("group"):
                self._add_group(word)
        editable = "with-editable" if invocation.action in _OF_PROJECTS else "editable"
        for word in invocation.values(editable):
            self._add_requirement(word, editable=True)
        for word in invocation.values("with"):
            for text in _BETWEEN_REQUIREMENTS.split(word.text):
                self._add_requirement(replace(word, text=text))
        for word in invocation.operands:
            if invocation.action is Action.PIP_SYNC:
                self._install.add_file(word)
            elif word.text.strip():
                is_poetry = invocation.program.program == "poetry"
                self._add_requirement(_in_pip_syntax(word) if is_poetry else word)
        self._report_the_rest()

    def _report_the_rest(self) -> None:
        invocation = self._install.invocation
        for word in invocation.ambiguous:
            reason = "it follows an option that accelpin does not know, and may be its value"
            self._install.report(
                word, reason, "write it before that option, or write --option=value"
            )
        for name, word in invocation.options:
            if name in _NOT_FOLLOWED and word.text != "auto":
                subject = replace(word, written=f"--{name} {word.text}")
                self._install.report(
                    subject, "accelpin does not follow this option", "check it by hand"
                )
        if any(word.program == "xargs" for word in self._install.command.words):
            subject = replace(invocation.program, written="the input of xargs")
            self._install.report(subject, "it is known only when the script runs", "use -r FILE")
        for word in self._install.command.lost_bounds:
            message = f"the shell takes the bound in {word.text} for a redirection"
            hint = f'write "{word.text}" in quotes'
            origin = self._install.origin(word)
            self._reader.add(warning(Code.AMBIGUOUS_LINE, message, origin=origin, hint=hint))

    def _settings(self, spellings: tuple[str, ...]) -> list[Word]:
        """Return the values of an option: those from PIP_* and UV_* variables come first."""
        is_uv = any(word.program == "uv" for word in self._install.command.words)
        prefix = "UV_" if is_uv else "PIP_"
        values = []
        for name in spellings:
            if word := self._install.command.environment.get(
                prefix + name.upper().replace("-", "_")
            ):
                values += [replace(word, text=text) for text in word.text.split()]
        return values + self._install.invocation.values(*spellings)

    def _add_pip_setting(self) -> None:
        operands = self._install.invocation.operands
        name = operands[0].text.rpartition(".")[2].replace("_", "-") if operands else ""
        if name in _INDEX_OPTIONS:
            for word in operands[1:]:
                for text in word.text.split():
                    self._add_index(name, replace(word, text=text))

    def _add_index(self, name: str, word: Word) -> None:
        location = re.sub(r"^[\w-]+=(?=\w+://)", "", word.text)  # uv's NAME=URL
        # Unknown credentials do not change what an index serves.
        location = _UNKNOWN_CREDENTIALS.sub("", location)
        if UNKNOWN in location:
            self._install.report_unknown(word)
        elif is_url(location):
            self._options.append(Option(name, location, self._install.origin(word)))
        elif location and (directory := self._install.find(location, os.path.exists)):
            self._options.append(
                Option(name, os.path.abspath(directory), self._install.origin(word))
            )

    def _add_group(self, word: Word) -> None:
        file, _, group = word.text.rpartition(":")
        path = self._install.find_file(replace(word, text=file or "pyproject.toml"))
        if path is None:
            return
        try:
            formats.add_group(self._reader, f"{path}:{group}")
        except UsageError as exc:
            self._install.report(word, exc.findings[0].message, f"run `accelpin check {path}`")

    def _add_requirement(self, word: Word, editable: bool = False) -> None:
        text = _UNKNOWN_CREDENTIALS.sub("", word.text.strip())
        if egg := _EGG_WITH_EXTRAS.fullmatch(text):
            text = f"{egg['name']} @ {egg['url']}"
        origin = self._install.origin(word)
        is_named = re.match(r"[\w.-]+(?:\[[^\]]*\])?\s*[@;=<>!~]", text)
        looks_like_path = editable or _is_archive(text) or text.startswith(".") or "/" in text
        if looks_like_path and not is_named and not is_url(text):
            self._add_path(word)
        elif UNKNOWN in text or START in text:
            if add_known_part(self._reader, text.replace(START, UNKNOWN), origin):
                word = replace(word, written=f"the version in {word.written}")
            else:
                self._add_wheel_by_name(posixpath.basename(text), origin)
            self._install.report_unknown(word)
        elif re.search(r"[$`{]", word.written) and not is_requirement(text, origin):
            # The values of its variables may not occur together when the script runs.
            self._install.report(
                word, f"it may expand to {text!r}, which is no requirement", GIVE_A_VALUE
            )
        else:
            self._reader.add_argument(text, origin=origin)

    def _add_path(self, word: Word) -> None:
        match = _PATH_AND_EXTRAS.fullmatch(word.text)
        assert match
        path = match[1]
        extras = match[2] or ""
        origin = self._install.origin(word)
        filename = posixpath.basename(path)
        if repository := self._install.cloned_from(path):
            self._reader.add_argument(repository, origin=origin)
        elif UNKNOWN not in extras and (found := self._install.find(path, _is_installable)):
            self._reader.add_argument(f"./{found}{extras}", origin=origin)
        elif not self._add_wheel_by_name(filename, origin) or UNKNOWN in filename:
            self._install.report_missing(word)

    def _add_wheel_by_name(self, filename: str, origin: Origin) -> bool:
        """Add a wheel that exists only when the script runs, if its name says what it is."""
        if not _WHEEL_WITH_KNOWN_BUILD.fullmatch(filename):
            return False
        filename = filename.replace(UNKNOWN, "0")
        if not is_requirement(filename, origin):
            return False
        self._reader.add_argument(filename, origin=origin)
        self._created_later.add(origin)
        return True


def _in_pip_syntax(word: Word) -> Word:
    """Convert Poetry's NAME@CONSTRAINT, such as torch@^2.1 or torch@latest."""
    from accelpin.inputs.projects.poetry_constraints import parse_constraint

    match = _POETRY_CONSTRAINT.fullmatch(word.text)
    if match is None or not word.is_known:
        return word
    try:
        specifier = parse_constraint("*" if match[2] == "latest" else match[2]).specifier
    except ValueError:
        return word
    return replace(word, text=f"{match[1]}{specifier}")


def _is_installable(path: str) -> bool:
    if os.path.isdir(path):
        return any(os.path.isfile(f"{path}/{name}") for name in PROJECT_FILES)
    return _is_archive(path) and os.path.isfile(path)


def _is_archive(path: str) -> bool:
    return path.lower().endswith((".whl", *SDIST_SUFFIXES))
