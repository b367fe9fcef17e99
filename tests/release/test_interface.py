"""The commands, options, variables, codes, statuses, platforms and Python names of 0.1.0."""

import dataclasses
import inspect
import json
import shlex
import signal
import subprocess

import pytest

import accelpin
from tests.release import inputs, stored
from tests.release.inputs import MUSA

RELEASED = json.loads((stored.FIXTURES / "interface.json").read_text())
ARGUMENTS = {
    "install": "lib",
    "check": "empty.txt",
    "lock": "lib",
    "sync": "pylock.plain.toml",
    "download": "lib -d bundle",
    "explain": "lib",
    "inspect": "lib",
    "guard": "status",
    "cache": "dir",
    "completion": "bash",
}
# A valid value, by option or else by the name that --help gave to the value.
VALUES = {
    "--accel": "musa",
    "--sdk": "5.2.0",
    "--python": "env/bin/python",
    "--python-version": "3.11",
    "--implementation": "cp",
    "--exists-action": "w",
    "--output": "pylock.new.toml",
    "--report": "report.json",
    "--log": "log.txt",
    "--rules": "host.toml",
    "ABI": "cp311",
    "CODE=LEVEL": "no-row=error",
    "DIR": "directory",
    "FILE": "empty.txt",
    "HOST": "127.0.0.1",
    "KEY=VALUE": "key=value",
    "N": "1",
    "NAME": "lib",
    "NAMES": "lib",
    "NAME=WHERE": "musa=directory",
    "PARENT:NEED": "app:-lib",
    "PATH": "directory",
    "[PATH:]NAME": "group",
    "SECONDS": "10",
    "TAG": "manylinux_2_28_aarch64",
    "WHEN": "2026-01-01T00:00:00Z",
    "WHERE": "directory",
}


def spellings(world, flags, takes):
    """Yield each way to write an option. A switch has no value, so a missing one is an error."""
    values = {**VALUES, "URL": world.public.url}
    if takes is None:
        yield from flags.split()
        return
    if isinstance(takes, str):
        takes = [next(values[key] for key in (*flags.split(), takes) if key in values)]
    for flag in flags.split():
        separator = "=" if flag.startswith("--") else " "
        yield from (f"{flag}{separator}{shlex.quote(value)}" for value in takes)


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_accepts_its_options(world, name):
    """A damaged host rule file ends each run after its command line has been accepted."""
    world.write("host.toml", "damaged")
    world.write("empty.txt", "")
    world.write("directory/empty.txt", "")
    stored.copy(world, "locks/pylock.plain.toml")
    command = RELEASED["commands"][name]

    def is_accepted(options, action=None):
        arguments = action or ARGUMENTS.get(name, "")
        child = "-- true" if name == "run" else ""
        result = world.run(f"{name} {arguments} {options} {child}", status=None)
        return result.status == 0 or stored.codes(result.err) == ["invalid-rule"]

    def refused(options):
        """One run for many options is quick. Options may conflict, so each half is tried too."""
        if is_accepted(" ".join(options)):
            return []
        if len(options) == 1:
            return options
        half = len(options) // 2
        return [*refused(options[:half]), *refused(options[half:])]

    options = [s for item in command["options"].items() for s in spellings(world, *item)]
    assert refused(options) == []
    assert [action for action in command["actions"] if not is_accepted("", action)] == []
    assert not is_accepted("--no-such-option")


@pytest.mark.parametrize("words", ["--version", "-V", "--help", "install -h"])
def test_version_and_help(world, words):
    process = world.spawn(words, stdout=subprocess.PIPE, text=True)
    output = process.communicate()[0]

    assert process.returncode == 0
    assert ("install" if "-h" in words else f"accelpin {accelpin.__version__}") in output


def test_each_message_code_is_known(world):
    world.write("empty.txt", "")
    options = " ".join(f"--severity {code}=note" for code in RELEASED["codes"])

    world.run(f"check {MUSA} {options} empty.txt")
    world.run(f"check {MUSA} --severity no-such-code=note empty.txt", 2)


def test_each_platform_is_known(world):
    world.write("accelpin.toml", '[denied.mine]\nnames = ["lib"]\n')
    world.write("one.txt", "lib")
    options = " ".join(f"--accel {name}" for name in RELEASED["platforms"])

    findings = json.loads(world.run(f"check {options} --format json one.txt", 1).out)["findings"]

    denied_on = [finding["accel"] for finding in findings if finding["code"] == "denied-package"]
    assert sorted(denied_on) == RELEASED["platforms"]


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        ("nvidia-cublas", 1, "denied-package"),
        ("app", 1, "denied-dependency"),
        ("lib==9", 1, "no-solution"),
        ("torchvision", 1, "not-at-source"),
        ("--no-such-option", 2, "usage"),
        ("lib=", 2, "invalid-requirement"),
        ("-r absent.txt", 2, "unreadable-file"),
        ("--python absent lib", 2, "bad-target"),
        ("--offline lib", 3, "source-failed"),
    ],
)
def test_exit_statuses(world, arguments, status, code):
    inputs.serve(world)

    assert code in stored.codes(world.install(arguments, status).err)


def test_an_interrupt_exits_with_130(world):
    process = world.spawn(f"install {MUSA} lib", stderr=subprocess.DEVNULL)
    world.public.intercept = lambda request: process.send_signal(signal.SIGINT)

    assert process.wait() == 130


# A value, a command, and its status without and with that value.
PLAN = f"install {MUSA} --dry-run"
VARIABLES = {
    "ACCELPIN_ACCEL": ("musa", "check musa.txt", 0, 1),
    "ACCELPIN_ADAPT": ("1", f"{PLAN} lib nvidia-cublas", 1, 0),
    "ACCELPIN_ALLOW": ("side nvidia-cublas", f"{PLAN} app", 1, 0),
    "ACCELPIN_EXCUSES": ("false", f"check {MUSA} excused.txt", 0, 1),
    "ACCELPIN_HOST_RULES": ("deny.toml", f"{PLAN} lib", 0, 1),
    "ACCELPIN_INDEX_URL": ("<vendor>/simple", f"{PLAN} lib", 0, 1),
    "ACCELPIN_OFFLINE": ("1", f"{PLAN} --no-cache-dir lib", 0, 3),
    "ACCELPIN_OVERRIDE": ("app:-nvidia-cublas", f"{PLAN} app", 1, 0),
    "ACCELPIN_PYTHON": ("absent", f"{PLAN} lib", 0, 2),
    "ACCELPIN_RULES": ("deny.toml", f"{PLAN} lib", 0, 1),
    "ACCELPIN_SDK": ("4.3.0", "sync --dry-run pylock.plain.toml", 0, 1),
    "ACCELPIN_SEVERITY": ("denied-package=note", f"check {MUSA} musa.txt", 1, 0),
    "ACCELPIN_SOURCE": ("musa=<public>/simple", f"{PLAN} torch", 0, 1),
}
TESTED_BELOW = {
    "ACCELPIN_CACHE_DIR",
    "ACCELPIN_GUARD",
    "ACCELPIN_GUARD_SETTINGS",
    "ACCELPIN_HANDOVER",  # by the stored guard, in test_environments.py
    "ACCELPIN_NO_CACHE_DIR",
    "ACCELPIN_NO_UNDO",
    "ACCELPIN_UPGRADE_STACK",
}


@pytest.mark.parametrize("name", sorted(set(RELEASED["variables"]) - TESTED_BELOW))
def test_a_variable_changes_the_result(world, name):
    inputs.serve(world)
    world.write("musa.txt", "bitsandbytes")
    world.write("excused.txt", "nvidia-cublas  # accelpin: ignore[denied-package]")
    world.write("deny.toml", '[denied.mine]\nnames = ["lib"]\n')
    stored.copy(world, "locks/pylock.plain.toml")
    value, command, status_without, status_with = VARIABLES[name]

    world.run(command, status_without)
    world.environ[name] = stored.fill(value, stored.places(world))
    world.run(command, status_with)


def test_the_variables_of_the_cache_and_of_undo(world):
    inputs.serve(world)
    cache = world.folder / "elsewhere"
    world.environ["ACCELPIN_CACHE_DIR"] = str(cache)
    assert world.run("cache dir").out.strip() == "TMP/elsewhere"

    world.environ.update(ACCELPIN_NO_CACHE_DIR="1", ACCELPIN_NO_UNDO="1")
    world.install("side")

    assert list(cache.rglob("*")) == []
    assert "cannot-undo" in stored.codes(world.run("undo", 1).err)


def test_the_variable_that_upgrades_the_stack(world):
    inputs.serve(world)
    world.have("triton 3.1.0")
    assert "stack-protected" in stored.codes(world.plan("triton==3.2.0", 1).err)

    world.environ["ACCELPIN_UPGRADE_STACK"] = "1"
    world.plan("triton==3.2.0")


def test_the_variables_of_the_guard(world):
    """The stored guard reads them, so `accelpin run` has to set them for it."""
    names = ("ACCELPIN_GUARD", "ACCELPIN_GUARD_SETTINGS")

    world.run(f"run {MUSA} -- sh -c 'printenv {' '.join(names)} > seen'")

    switch, settings = (world.folder / "seen").read_text().split("\n", 1)
    assert switch != "off"
    assert {"command", "options"} <= json.loads(settings).keys()

    inputs.serve(world)
    world.run(f"guard on {MUSA}")
    world.environ["ACCELPIN_GUARD"] = "off"
    assert world.pip("install", "--dry-run", "nvidia-cublas").returncode == 0


@pytest.mark.parametrize("name", RELEASED["python"])
def test_an_exported_name(name):
    """A new parameter or field needs a default, and must not move a positional one."""
    released, value = RELEASED["python"][name], getattr(accelpin, name)
    assert name in accelpin.__all__
    if "parameters" in released:
        current = {
            f"{parameter.kind.name} {parameter.replace(annotation=parameter.empty)}": parameter
            for parameter in inspect.signature(value).parameters.values()
        }
        positional = [text for text in released["parameters"] if "KEYWORD_ONLY" not in text]
        assert list(current)[: len(positional)] == positional
        assert set(released["parameters"]) <= current.keys()
        added = (current[text] for text in current.keys() - set(released["parameters"]))
        assert [parameter.name for parameter in added if parameter.default is parameter.empty] == []
    if "fields" in released:
        fields = [field.name for field in dataclasses.fields(value)]
        assert fields[: len(released["fields"])] == released["fields"]
        assert value.__dataclass_params__.frozen
