"""Provoke a message, do what its hint says, and check that the message is gone."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Optional


@dataclass
class Hint:
    """`offers` is a pattern whose group is taken from the real message.

    That text is a command, which runs before `command` runs again; or words that are added to
    `command`, in place of `replaces` if that is given.
    """

    command: str
    says: str
    offers: str
    replaces: str = ""
    fill: dict = field(default_factory=dict)  # a value for each placeholder, such as WHERE
    is_instead: bool = False  # the offered command takes the place of the first
    gives: str = ""  # in the output of the last run
    status: Optional[int] = 0  # of the last run
    # The machine before the first run:
    public: Sequence[str] = ()
    vendor: Sequence[str] = ()
    wheels: Sequence[str] = ()
    installed: Sequence[str] = ()
    files: dict = field(default_factory=dict)
    before: Sequence[str] = ()
    prepare: Callable = lambda world: None

    def follow(self, world):
        self._set_up(world)
        first = _run(world, self.command, None)
        assert self.says in first, first
        found = re.search(self.offers, first, re.MULTILINE)
        assert found, first
        offered = found[1]
        for placeholder, value in self.fill.items():
            assert placeholder in offered
            offered = offered.replace(placeholder, value)

        command = self.command
        if offered.startswith("accelpin ") and self.is_instead:
            command = offered.removeprefix("accelpin ")
        elif offered.startswith("accelpin "):
            _run_offered(world, offered.removeprefix("accelpin "))
        elif self.replaces:
            assert self.replaces in command
            command = command.replace(self.replaces, _quoted(offered))
        else:
            command += f" {_quoted(offered)}"
        last = _run(world, command, self.status)

        assert self.says not in last, last
        assert self.gives in last, last

    def _set_up(self, world):
        for index, texts in ((world.public, self.public), (world.vendor, self.vendor)):
            for text in texts:
                index.add(text)
        for text in self.wheels:
            world.wheel(text)
        world.have(*self.installed)
        for name, content in self.files.items():
            world.write(name, content)
        for command in self.before:
            _run(world, command, 0)
        self.prepare(world)


def _quoted(words):
    return shlex.join(shlex.split(words))


def _run_offered(world, command):
    is_confirmed = command.startswith("uninstall") or "--fix" in command.split()
    is_doctor = command.startswith("doctor")  # its status also counts the machine's checks
    needs_yes = is_confirmed and not command.startswith("check")
    _run(world, f"{command} --yes" if needs_yes else command, None if is_doctor else 0)


def _run(world, command, status):
    """Results have these words in place of what differs from run to run."""
    values = {"TMP": world.folder, "PUBLIC": world.public.url, "VENDOR": world.vendor.url}
    for word, value in values.items():
        command = command.replace(word, str(value))
    result = world.run(command, status)
    return result.out + result.err
