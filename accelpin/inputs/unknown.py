"""Requirements in a script or in setup.py, of which a part is known only when the code runs."""

from __future__ import annotations

import re

from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.specs import parse_requirement
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Finding, Origin, warning

UNKNOWN = "\ue000"  # a private-use character that stands for any text that is not known

_NAME_BEFORE_VERSION = re.compile(r"[\w.-]+(?:\[[\w, .-]*\])?(?=\s*[=<>!~@])")
_REPOSITORY_BEFORE_REVISION = re.compile(r"git\+\w+://[^/]+/[^@]+(?=@)")


def unchecked(subject: str, reason: str, *, origin: Origin, hint: str) -> Finding:
    """Return the warning for something that `check` could not read."""
    message = f"{subject} was not checked: {reason}".replace(UNKNOWN, "...")
    return warning(Code.UNCHECKED, message, origin=origin, hint=hint)


def add_known_part(reader: RequestReader, text: str, origin: Origin) -> bool:
    """Add the package or repository of a requirement whose version is unknown, if it has one."""
    if ";" in text:
        return False  # the marker may exclude this machine
    start = text.partition(UNKNOWN)[0]
    match = _NAME_BEFORE_VERSION.match(start) or _REPOSITORY_BEFORE_REVISION.match(start)
    if match is None or not is_requirement(match[0], origin):
        return False
    reader.add_argument(match[0], origin=origin)
    return True


def is_requirement(text: str, origin: Origin) -> bool:
    """Say whether pip can read a text as a requirement."""
    try:
        parse_requirement(text, text, origin)
    except UsageError:
        return False
    return True
