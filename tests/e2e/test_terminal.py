"""What only a terminal or a shell sees: colour, progress, help and completion."""

import contextlib
import os
import pty
import re
import shlex
import subprocess

import pytest

from accelpin.config.commands import COMMANDS
from tests.support.world import MUSA

COLOUR = re.compile(r"\x1b\[(?:\d;)?3[1-7]m")


def on_terminal(world, command):
    ours, theirs = pty.openpty()
    process, shown = world.spawn(command, stdout=theirs, stderr=theirs), b""
    os.close(theirs)
    with contextlib.suppress(OSError):  # how Linux says that the other side has closed
        while chunk := os.read(ours, 65536):
            shown += chunk
    os.close(ours)
    process.wait()
    return shown.decode()


@pytest.mark.parametrize(
    ("variables", "option", "coloured"),
    [({}, "", True), ({"NO_COLOR": "1"}, "", False), ({}, "--no-color", False)],
)
def test_colour_can_be_turned_off_and_progress_stays(musa, variables, option, coloured):
    musa.environ.update(TERM="xterm", **variables)

    shown = on_terminal(musa, f"install {MUSA} {option} torch")

    assert "Installing 2 packages" in shown and "Installed 2 packages" in shown
    assert re.search(r"Resolving: [1-9] packages? so far", shown)
    assert bool(COLOUR.search(shown)) == coloured


def test_a_dumb_terminal_gets_plain_text(musa):
    musa.environ["TERM"] = "dumb"

    shown = on_terminal(musa, f"install {MUSA} torch")

    assert "Installed 2 packages" in shown and "\x1b" not in shown


def completed(world, line):
    script = world.write("completion.bash", world.run("completion bash").out)
    words = " ".join(map(shlex.quote, line.split(" ")))
    ask = f"""source {script}; COMP_WORDS=({words}); COMP_CWORD={line.count(" ")}
    $(complete -p accelpin | sed 's/.*-F \\([^ ]*\\).*/\\1/'); echo "${{COMPREPLY[@]}}" """
    return subprocess.check_output(["bash", "-c", ask], text=True).split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("accelpin ins", ["install", "inspect"]),
        ("accelpin install --ad", ["--adapt"]),
        ("accelpin lock --accel mu", ["musa"]),
        ("accelpin check --format s", ["sarif"]),
        ("accelpin install -r requ", ["requirements.txt"]),
        ("accelpin guard o", ["on", "off"]),
    ],
)
def test_bash_completes(world, line, expected):
    world.write("requirements.txt", "")

    assert sorted(completed(world, line)) == sorted(expected)


def test_completion_needs_a_shell_that_it_knows(world):
    assert all("adapt" in world.run(f"completion {shell}").out for shell in ("zsh", "fish"))
    assert "choose from bash, zsh, fish" in world.run("completion cmd", 2).err


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples(world, name):
    shown = world.spawn(f"{name} --help", stdout=subprocess.PIPE, text=True).communicate()[0]

    assert f"examples:\n  accelpin {name}" in shown
