"""Ask keyring for credentials, in the ways that pip's --keyring-provider names."""

from __future__ import annotations

import json
import shutil
import subprocess
from typing import NamedTuple

from accelpin.network.settings import NetworkSettings

_USAGE_ERROR = 2
_NOT_INSTALLED = 3
# pip imports keyring in the environment that it installs into, where the backends are too.
_ASK_MODULE = f"""
import sys
sys.path = [path for path in sys.path if path]  # not the working directory
import json
answer = sys.stdout
sys.stdout = sys.stderr
try:
    import keyring
except ImportError:
    sys.exit({_NOT_INSTALLED})
found = keyring.get_credential(*json.load(sys.stdin))
if found is None:
    sys.exit(1)
json.dump(dict(username=found.username, password=found.password), answer)
"""


class UserAndPassword(NamedTuple):
    """Credentials for HTTP's basic authentication. None means that no password was given."""

    user: str
    password: str | None


def ask_keyring(
    settings: NetworkSettings, service: str, user: str | None
) -> UserAndPassword | None:
    """Return the credentials for a service, which is a URL or a host, if keyring has any."""
    if settings.keyring_provider != "subprocess" and settings.python:
        command = [settings.python, "-B", "-c", _ASK_MODULE]
        status, output = _run(settings, command, stdin=json.dumps([service, user]))
        if status != _NOT_INSTALLED:
            return _parse(output) if status == 0 else None
    program = shutil.which("keyring", path=settings.environ.get("PATH"))
    return _ask_program(settings, program, service=service, user=user) if program else None


def _ask_program(
    settings: NetworkSettings, program: str, *, service: str, user: str | None
) -> UserAndPassword | None:
    query = ["get", service, user] if user else ["get", service]
    status, output = _run(settings, [program, "--mode=creds", "--output=json", *query])
    if status == 0 and (found := _parse(output)):
        return found
    if user is None or status not in (0, _USAGE_ERROR):
        return None
    # Before version 25.2.1, the command can only print the password of a given user.
    status, output = _run(settings, [program, *query])
    return UserAndPassword(user, output.rstrip("\r\n")) if status == 0 else None


def _run(settings: NetworkSettings, command: list[str], stdin: str = "") -> tuple[int, str]:
    """Return the exit status and the output. The process gets none of the run's secrets."""
    environ = {
        name: value for name, value in settings.environ.items() if not settings.is_secret(value)
    }
    environ["PYTHONIOENCODING"] = "utf-8"
    try:
        result = subprocess.run(command, input=stdin.encode(), capture_output=True, env=environ)
    except (OSError, ValueError):  # a script whose interpreter is gone, or a NUL in an argument
        return 1, ""
    return result.returncode, result.stdout.decode(errors="replace")


def _parse(output: str) -> UserAndPassword | None:
    try:
        answer = json.loads(output)
        return UserAndPassword(answer["username"] or "", answer["password"])
    except (ValueError, KeyError, TypeError):
        return None
