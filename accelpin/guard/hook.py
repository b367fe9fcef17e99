"""Hands `pip install` over to accelpin. `accelpin guard off` removes this file.

It runs in the target as Python starts: standard library only, Python 3.8 syntax, and no import
until pip loads its install command.
"""

import os
import sys

SWITCH = "ACCELPIN_GUARD"  # "off" lets pip through
SETTINGS = "ACCELPIN_GUARD_SETTINGS"  # in place of the file, under `accelpin run`
HANDOVER = "ACCELPIN_HANDOVER"  # the arguments, which may hold a password
FORMAT = 1
_COMMAND = "pip._internal.commands.install"
_UV_WORDS = {"-p": "--python", "--default-index": "--index-url", "--index": "--extra-index-url"}
_UV_WORDS.update({"--reinstall": "--force-reinstall", "--no-cache": "--no-cache-dir"})
_UV_IGNORED = {"--system": 0, "--no-progress": 0, "--no-config": 0, "--compile-bytecode": 0}
_UV_IGNORED.update({"--index-strategy": 1, "--torch-backend": 1, "--link-mode": 1})


def _settings() -> "dict[str, list[str]]":
    import json

    if SETTINGS in os.environ:
        return dict(json.loads(os.environ[SETTINGS]))
    with open(os.path.join(os.path.dirname(__file__), ".accelpin", "guard.json"), "rb") as stream:
        return dict(json.load(stream))


def hand_over(arguments: "list[str]") -> int:
    import json
    import subprocess

    try:
        settings = _settings()
        command, options = settings["command"], settings["options"]
        for path in command:
            os.stat(path)
    except (OSError, ValueError, KeyError) as exc:
        guard = os.path.join(os.path.dirname(__file__), "accelpin-guard.pth")
        sys.stderr.write(
            f"error: accelpin guards this environment, but cannot be run: {exc}\n"
            "  hint: install accelpin again and run `accelpin guard on`; or delete\n"
            f"  {guard} to end the guard; or set {SWITCH}=off for one command\n"
        )
        return 3
    environ = {**os.environ, HANDOVER: json.dumps(["install", *options, *arguments])}
    sys.stdout.flush()
    process = subprocess.Popen(command, env=environ)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:  # it has had that too, and needs a moment to take things back
            continue


def _guard(module: "object") -> None:
    command = vars(module)["InstallCommand"]
    original = command.main

    def main(self: "object", arguments: "list[str]") -> int:
        # `pip wheel` and its like fill a build environment with a pip of their own.
        own = any(a in ("-h", "--help") or "pip-build-env-" in a for a in arguments)
        if own or os.environ.get(SWITCH) == "off":
            return int(original(self, arguments))
        return hand_over([*arguments, "--python", sys.executable])

    command.main = main


class _Finder:
    """However pip was started, it imports this one module when it is about to install."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != _COMMAND:
            return None
        from importlib.util import find_spec

        finders: list[object] = vars(sys)["meta_path"]
        finders.remove(self)
        try:
            spec = find_spec(name)
        finally:
            finders.insert(0, self)
        if spec:
            vars(spec)["loader"] = _Loader(spec.loader)
        return spec


class _Loader:
    """pip's own loader, of a file or of a zip, and then the guard."""

    def __init__(self, real: object) -> None:
        self._real = real

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        exec(getattr(self._real, "get_code")(_COMMAND), vars(module))  # noqa: B009
        _guard(module)


def uv(real: str, arguments: "list[str]") -> int:
    """Stand in for uv. An option that accelpin does not know is refused, never passed by."""
    start = arguments.index("pip") if "pip" in arguments else 0
    is_install = (
        arguments[start : start + 2] == ["pip", "install"] and "run" not in arguments[:start]
    )
    if not is_install or os.environ.get(SWITCH) == "off":
        os.execv(real, [real, *arguments])
    words, translated = iter(arguments[:start] + arguments[start + 2 :]), []
    for word in words:
        name, equals, value = word.partition("=")
        if name not in _UV_IGNORED:
            translated.append(_UV_WORDS.get(name, name) + equals + value)
        elif _UV_IGNORED[name] and not equals:
            next(words, None)
    return hand_over(translated)


if __name__ == "_accelpin_guard":
    vars(sys)["meta_path"].insert(0, _Finder())
