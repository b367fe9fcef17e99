"""What a command of conda, mamba or micromamba would install."""

from __future__ import annotations

import re
from collections.abc import Iterable

from accelpin.inputs.formats.base import Part
from accelpin.inputs.notations import parse_conda
from accelpin.inputs.shell.install_command import InstallCommand
from accelpin.inputs.shell.installers import Action
from accelpin.inputs.shell.words import Word
from accelpin.models.requirements import CondaLine


def conda_part(install: InstallCommand) -> Part:
    """Return the packages and the channels of a command."""
    if install.invocation.action is Action.CONDA_CONFIG:
        _add_setting(install)
    else:
        _add_packages(install)
    return Part(install.reader)


def _add_packages(install: InstallCommand) -> None:
    _add_channels(install, install.invocation.values("channel"))
    for word in install.invocation.values("file"):
        _add_file(install, word)
    for word in install.invocation.operands:
        origin = install.origin(word)
        line = parse_conda(word.text, origin) if word.is_known else None
        name = re.match(r"[\w.:-]+(?=[=<>])", word.text)
        if line is None and name:
            line = parse_conda(name[0], origin)
        if line:
            install.reader.add(line)
        elif not word.is_known:
            install.report_unknown(word)
        elif word.text:
            install.report(word, "it is not in conda's notation", "write NAME=VERSION")


def _add_setting(install: InstallCommand) -> None:
    words = install.command.words
    for action, key, value in zip(words, words[1:], words[2:]):
        if action.text.lstrip("-") in ("add", "append", "prepend") and key.text == "channels":
            _add_channels(install, [value])


def _add_channels(install: InstallCommand, words: Iterable[Word]) -> None:
    for word in words:
        if word.is_known:
            install.reader.add(CondaLine("", word.text, install.origin(word), channel=word.text))
        else:
            install.report_unknown(word)


def _add_file(install: InstallCommand, word: Word) -> None:
    if word.text.endswith((".yml", ".yaml")):
        install.add_file(word)
    elif path := install.find_file(word):
        from accelpin.inputs.formats import conda_list  # few scripts need it

        conda_list.add_packages(install.reader, path)
