"""Secrets that a run has read from environment variables.

Some indexes take their token in the URL's path, where only the name of the ${VARIABLE} that it
came from shows that it is secret.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from accelpin.models.urls import MASK, redact

# A word of the name ends in one of these: GH_TOKEN and APIKEY match, KEYRING_VERSION does not.
_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASS|PASSWD|PASSWORD|PASSPHRASE|KEY|AUTH|AUTHORIZATION|CRED|CREDENTIAL|_PAT)"
    r"S?\d*(?:_|$)"
)
_VERSION = re.compile(r"\d+(?:\.\d+)+")
_SHORTEST_SECRET = 6


class Secrets:
    """The secret values of one run."""

    def __init__(self) -> None:
        self._values: tuple[str, ...] = ()  # replaced, not changed: other threads read it

    def add_variable(self, name: str, value: str) -> None:
        """Remember a variable's value if its name shows that it is secret."""
        if len(value) < _SHORTEST_SECRET or _VERSION.fullmatch(value) or value in self._values:
            return
        if _SECRET_NAME.search(name):
            self._values = (*self._values, value)

    def occur_in(self, text: str) -> bool:
        """Whether a text contains a secret value."""
        return any(value in text for value in self._values)

    def mask(self, text: str) -> str:
        """Replace each secret value in a text."""
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def redact(self, text: str) -> str:
        """Mask the secret values, and also the credentials and query values of every URL."""
        return redact(self.mask(text))


class Variables(Mapping[str, str]):
    """The variables that files may use as ${NAME}. Reading a secret one adds it to `secrets`."""

    def __init__(self, environ: Mapping[str, str], secrets: Secrets) -> None:
        self._environ = environ
        self._secrets = secrets

    def __getitem__(self, name: str) -> str:
        value = self._environ[name]
        self._secrets.add_variable(name, value)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._environ)

    def __len__(self) -> int:
        return len(self._environ)
