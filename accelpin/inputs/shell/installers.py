"""The command lines of pip, uv, conda and others: which ones install something, and what."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from itertools import dropwhile

from accelpin.inputs.shell.words import Word, suffix
from accelpin.models.values import entity


class Action(Enum):
    PIP_INSTALL = "pip install"  # also uv's
    PIP_SYNC = "uv pip sync"
    PROJECT_ADD = "uv add"  # also Poetry's, PDM's and Pipenv's
    UV_RUN = "uv run --with"
    PIP_CONFIG = "pip config"
    SETUP_PY = "setup.py install"
    CONDA_INSTALL = "conda install"  # also create, and mamba's and micromamba's
    CONDA_CONFIG = "conda config"
    GIT_CLONE = "git clone"


@entity
class Syntax:
    """The options of one program, by their long names."""

    with_value: frozenset[str]
    flags: frozenset[str] | None  # None if every other option is taken for a flag
    short: Mapping[str, str]


@entity
class Invocation:
    """A command line that installs packages, or that matters for a later one."""

    action: Action
    program: Word
    options: tuple[tuple[str, Word], ...]  # each long name with its value, or with the flag itself
    operands: tuple[Word, ...]
    ambiguous: tuple[Word, ...]  # each may be an operand, or the value of an unknown option

    def values(self, *names: str) -> list[Word]:
        """Return the values of some options, in order."""
        return [value for name, value in self.options if name in names]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _short_names(text: str) -> dict[str, str]:
    return {pair[0]: pair[2:] for pair in text.split()}


# Those of `pip install` and `uv pip install`, with the ones that old scripts still have.
PIP = Syntax(
    with_value=_names("""
        abi all-releases allow-insecure-host build-constraint build-constraints build-option
        cache-dir cert client-cert color config-file config-setting config-settings
        config-settings-package constraint constraints default-index default-timeout directory
        editable exclude-newer exclude-newer-package excludes exists-action extra extra-index-url
        find-links fork-strategy global-option group implementation index index-strategy index-url
        install-option keyring-provider link-mode local-log log log-file no-binary
        no-build-isolation-package no-editable-package no-sources-package only-binary only-final
        output-format override overrides platform prefix prerelease prerelease-package progress-bar
        project proxy pypi-url python python-platform python-version refresh-package
        reinstall-package report requirement requirements requirements-from-script resolution
        resume-retries retries root root-user-action source source-dir source-directory src target
        timeout torch-backend trusted-host upgrade-group upgrade-package upgrade-strategy
        uploaded-prior-to use-deprecated use-feature
    """),
    flags=_names("""
        all-extras break-system-packages check check-build-dependencies compile compile-bytecode
        debug disable-pip-version-check dry-run exact force-reinstall help ignore-installed
        ignore-requires-python isolated managed-python native-tls no-break-system-packages no-build
        no-build-isolation no-cache no-cache-dir no-clean no-color no-compile no-config
        no-dependencies no-deps no-editable no-index no-input no-managed-python no-progress
        no-proxy-env no-python-downloads no-python-version-warning no-require-hashes no-sources
        no-use-pep517 no-user no-verify-hashes no-warn-conflicts no-warn-script-location offline
        only-dependencies only-deps pre prefer-binary quiet refresh reinstall require-build-hashes
        require-hashes require-venv require-virtualenv strict system system-certs upgrade use-pep517
        user verbose
    """),
    short=_short_names("""
        r=requirement c=constraint e=editable i=index-url f=find-links t=target C=config-settings
        b=build-constraints P=upgrade-package p=python U=upgrade I=ignore-installed v=verbose
        q=quiet h=help n=no-cache
    """),
)
_PIP_DOWNLOAD = replace(  # also `pip wheel`
    PIP,
    with_value=PIP.with_value | {"dest", "destination-directory", "wheel-dir"},
    short={**PIP.short, "d": "dest", "w": "wheel-dir"},
)
_UV_PROJECT = Syntax(
    with_value=(PIP.with_value - {"editable"})
    | _names("""
        bounds branch env-file marker no-extra no-group only-group optional package rev script tag
        with with-editable with-requirements
    """),
    flags=None,
    short=_short_names("""
        r=requirements c=constraints i=index-url f=find-links C=config-settings P=upgrade-package
        p=python m=marker w=with
    """),
)
_UV_RUN = replace(_UV_PROJECT, short={**_UV_PROJECT.short, "m": "module"})
_OTHER_MANAGERS = Syntax(
    with_value=_names("""
        categories directory extra-pip-args extras group index lockfile markers
        platform project pypi-mirror python requirements source venv
    """),
    flags=None,
    short=_short_names("G=group E=extras C=directory P=project L=lockfile r=requirements i=index"),
)
_CONDA = Syntax(
    with_value=_names("""
        channel channel-priority clone file name platform prefix rc-file repodata-fn revision
        root-prefix solver ssl-verify subdir
    """),
    flags=None,
    short=_short_names("c=channel n=name p=prefix f=file r=root-prefix"),
)
_GIT = Syntax(
    with_value=_names("branch config depth filter jobs origin reference shallow-since template"),
    flags=None,
    short=_short_names("b=branch c=config j=jobs o=origin"),
)
_PIP_PROGRAM = re.compile(r"(?:-m|\W)?pip[\d.]*\W?")
# A program's name (\W is for an unknown part), its options, and each subcommand's action.
_PROGRAMS = (
    (
        _PIP_PROGRAM,
        PIP,
        {"install": Action.PIP_INSTALL, "sync": Action.PIP_SYNC, "config set": Action.PIP_CONFIG},
    ),
    (
        re.compile(r"\W?(?:conda|mamba|micromamba)"),
        _CONDA,
        {
            **dict.fromkeys(
                ("install", "create", "env create", "env update"), Action.CONDA_INSTALL
            ),
            "config": Action.CONDA_CONFIG,
        },
    ),
    (_PIP_PROGRAM, _PIP_DOWNLOAD, dict.fromkeys(("download", "wheel"), Action.PIP_INSTALL)),
    (re.compile(r"uv"), _UV_PROJECT, {"add": Action.PROJECT_ADD}),
    (re.compile(r"poetry|pdm"), _OTHER_MANAGERS, {"add": Action.PROJECT_ADD}),
    (re.compile(r"pipenv"), _OTHER_MANAGERS, {"install": Action.PROJECT_ADD}),
    (re.compile(r"git"), _GIT, {"clone": Action.GIT_CLONE}),
)
_PROGRAM_IN_VARIABLE = re.compile(r"pip(?!e)|conda|mamba", re.IGNORECASE)


def parse_invocation(words: Sequence[Word]) -> Invocation | None:
    """Find an installer in a command. Any program may come before it, such as sudo or python -m."""
    for position, word in enumerate(words):
        name = word.program
        if len(name) == 1 and not word.is_known:  # such as $PIP or "$(which conda)"
            guesses = _PROGRAM_IN_VARIABLE.findall(word.written)
            name = guesses[-1].lower() if guesses else name
        if name == "setup.py" and any(w.text in ("install", "develop") for w in words[position:]):
            return Invocation(Action.SETUP_PY, word, options=(), operands=(), ambiguous=())
        for pattern, syntax, actions in _PROGRAMS:
            if pattern.fullmatch(name):
                options, operands, ambiguous = _parse_arguments(words[position + 1 :], syntax)
                for subcommand, action in actions.items():
                    rest = _after(subcommand, operands, ambiguous)
                    if rest is not None:
                        others = [w for w in ambiguous if w.text != subcommand]
                        return Invocation(action, word, tuple(options), tuple(rest), tuple(others))
    return None


def parse_uv_run(words: Sequence[Word]) -> Invocation | None:
    """Find what `uv run` installs for its command. That command may be an installer too."""
    for position, word in enumerate(words):
        if word.program != "uv":
            continue
        rest = list(dropwhile(lambda other: other.text.startswith("-"), words[position + 1 :]))
        if rest and rest[0].text == "run":
            options, _, _ = _parse_arguments(rest[1:], _UV_RUN, until_operand=True)
            if any(name.startswith("with") for name, _ in options):
                return Invocation(Action.UV_RUN, word, tuple(options), operands=(), ambiguous=())
    return None


def _after(subcommand: str, operands: list[Word], ambiguous: list[Word]) -> list[Word] | None:
    """Return the operands of a subcommand, or None if the command line has another one."""
    if ambiguous and ambiguous[0].text == subcommand:
        return operands
    expected = subcommand.split()
    for start, word in enumerate(operands):
        if word.is_known:  # an unknown word before the subcommand holds options
            end = start + len(expected)
            return operands[end:] if [w.text for w in operands[start:end]] == expected else None
    return None


def _parse_arguments(
    words: Sequence[Word], syntax: Syntax, until_operand: bool = False
) -> tuple[list[tuple[str, Word]], list[Word], list[Word]]:
    options: list[tuple[str, Word]] = []
    operands: list[Word] = []
    ambiguous: list[Word] = []
    follows_unknown_option = False
    remaining = iter(words)
    for word in remaining:
        if until_operand and (word.text == "--" or not word.text.startswith("-")):
            break
        if word.text == "--":
            operands += remaining
        elif not word.text.startswith("-"):
            (ambiguous if follows_unknown_option else operands).append(word)
            follows_unknown_option = False
        else:
            is_long = word.text.startswith("--")
            name, value = _long_option(word, syntax) if is_long else _short_option(word, syntax)
            if name in syntax.with_value:
                value = value or next(remaining, None)
            elif syntax.flags is not None and name not in syntax.flags:
                follows_unknown_option = value is None
                continue
            else:
                value = word
            follows_unknown_option = False
            if value:
                options.append((name, value))
    return options, operands, ambiguous


def _long_option(word: Word, syntax: Syntax) -> tuple[str, Word | None]:
    """As in pip, the beginning of a name stands for that name."""
    given, equals, _ = word.text[2:].partition("=")
    known = syntax.with_value | (syntax.flags or frozenset())
    name = given
    if given not in known and syntax.flags is not None:
        matches = sorted(option for option in known if option.startswith(given))
        if matches and all(match.startswith(matches[0]) for match in matches):
            name = matches[0]
    return name, suffix(word, len(given) + 3) if equals else None


def _short_option(word: Word, syntax: Syntax) -> tuple[str, Word | None]:
    """Flags may come first in the same word, as in -qr FILE."""
    name = ""
    for end, letter in enumerate(word.text[1:], start=2):
        name = syntax.short.get(letter, "")
        if name in syntax.with_value:
            start = end + 1 if word.text[end : end + 1] == "=" else end
            return name, suffix(word, start) if word.text[start:] else None
    return name, None
