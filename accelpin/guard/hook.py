"""Make `pip install` run accelpin instead. `accelpin guard off` removes this file.

The target interpreter imports this at every start-up. So it uses only the standard library and
Python 3.8 syntax, and imports nothing slow until pip loads its install command.
"""

import os
import sys

# The names of environment variables.
SWITCH = "ACCELPIN_GUARD"  # "off" lets pip run as usual
SETTINGS = "ACCELPIN_GUARD_SETTINGS"  # replaces guard.json under `accelpin run`
HANDOVER = "ACCELPIN_HANDOVER"  # the arguments, which may contain a password that `ps` would show

FORMAT = 1  # of guard.json
_PIP_INSTALL_MODULE = "pip._internal.commands.install"
# The options that uv accepts before its subcommand, and that take a value.
_UV_OPTIONS_WITH_VALUE = (
    "--allow-insecure-host",
    "--cache-dir",
    "--cert",
    "--color",
    "--config-file",
    "--directory",
    "--preview-features",
    "--project",
    "--python-preference",
    "--trusted-host",
)


def _read_settings() -> "dict[str, list[str]]":
    import json

    if SETTINGS in os.environ:
        return dict(json.loads(os.environ[SETTINGS]))
    with open(os.path.join(os.path.dirname(__file__), ".accelpin", "guard.json"), "rb") as stream:
        return dict(json.load(stream))


def hand_over(name: str, arguments: "list[str]") -> int:
    """Run an accelpin command with the guard's options and these arguments. Return its status."""
    import json
    import subprocess

    try:
        settings = _read_settings()
        command = settings["command"]
        options = settings["options"]
        for path in command:
            os.stat(path)
    except (OSError, ValueError, KeyError) as exc:
        pth_file = os.path.join(os.path.dirname(__file__), "accelpin-guard.pth")
        sys.stderr.write(
            f"error: accelpin guards this environment, but cannot be run: {exc}\n"
            "  hint: reinstall accelpin and run `accelpin guard on`; or delete\n"
            f"  {pth_file} to turn the guard off; or set {SWITCH}=off for one command\n"
        )
        return 3
    environ = {**os.environ, HANDOVER: json.dumps([name, *options, *arguments])}
    sys.stdout.flush()
    # An argument may name an open file, as `-r <(COMMAND)` does.
    process = subprocess.Popen(command, env=environ, close_fds=False)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:
            continue  # accelpin has received the interrupt too, and needs time to roll back


def _end_of_options(arguments: "list[str]") -> int:
    return arguments.index("--") if "--" in arguments else len(arguments)


def _wants_help(arguments: "list[str]") -> bool:
    options = arguments[: _end_of_options(arguments)]
    return "-h" in options or "--help" in options


def _patch_install_command(module: object) -> None:
    command = vars(module)["InstallCommand"]
    original_main = command.main

    def main(self: object, arguments: "list[str]") -> int:
        end = _end_of_options(arguments)
        # Commands such as `pip wheel` run `pip install` to fill their own build environment.
        is_build_environment = any("pip-build-env-" in argument for argument in arguments)
        if _wants_help(arguments) or is_build_environment or os.environ.get(SWITCH) == "off":
            return int(original_main(self, arguments))
        return hand_over(
            "install", [*arguments[:end], "--python", sys.executable, *arguments[end:]]
        )

    command.main = main


class _Finder:
    """Waits for the import of pip's install command, which happens however pip was started."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != _PIP_INSTALL_MODULE:
            return None
        from importlib.util import find_spec

        finders: list[object] = vars(sys)["meta_path"]
        finders.remove(self)  # so that the other finders answer
        try:
            spec = find_spec(name)
        finally:
            finders.insert(0, self)
        if spec:
            vars(spec)["loader"] = _Loader(spec.loader)
        return spec


class _Loader:
    """Runs pip's module from its real loader, which reads a file or a zip, and then patches it."""

    def __init__(self, real_loader: object) -> None:
        self._real_loader = real_loader

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        code = getattr(self._real_loader, "get_code")(_PIP_INSTALL_MODULE)  # noqa: B009
        exec(code, vars(module))
        _patch_install_command(module)


def uv(real_uv: str, arguments: "list[str]") -> int:
    """Run accelpin for `uv pip install`, and the real uv for any other command."""
    if uv_install_arguments(arguments) is None or os.environ.get(SWITCH) == "off":
        os.execv(real_uv, [real_uv, *arguments])
    return hand_over("run", ["--", "uv", *arguments])


def uv_install_arguments(arguments: "list[str]") -> "list[str] | None":
    """Return uv's arguments without `pip install`, or None if they are for another command."""
    subcommand = ["pip", "install"]
    others = []
    is_value = False
    for argument in arguments:
        if not subcommand or is_value or argument.startswith("-"):
            others.append(argument)
            is_value = argument in _UV_OPTIONS_WITH_VALUE
        elif argument != subcommand.pop(0):
            return None
    return None if subcommand or _wants_help(others) else others


if __name__ == "_accelpin_guard":
    vars(sys)["meta_path"].insert(0, _Finder())
