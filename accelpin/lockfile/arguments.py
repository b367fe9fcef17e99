"""The arguments that a lock records, so that `accelpin lock` can repeat them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from accelpin.inputs.lines import expand
from accelpin.inputs.specs import parse_requirement
from accelpin.lockfile.urls import UrlFormatter, urls_in
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC
from accelpin.models.findings import COMMAND_LINE, Origin
from accelpin.models.requirements import Option
from accelpin.models.urls import SafeUrl, is_url

_FILES = ("requirement", "constraint", "build-constraint", "requirements-from-script", "rules")
LOCATION_OPTIONS = ("index-url", "extra-index-url", "find-links")
_SWITCHES = (
    "adapt",
    "check-build-dependencies",
    "ignore-requires-python",
    "no-build-isolation",
    "no-default-groups",
    "no-deps",
    "no-index",
    "no-install-project",
    "no-require-hashes",
    "only-deps",
    "pre",
    "prefer-binary",
    "require-hashes",
)
_TEXTS = (
    "all-releases",
    "allow",
    "as-of",
    "config-settings",
    "extra",
    "no-binary",
    "only-binary",
    "only-final",
    "override",
    "platform",
    "python-version",
    "sdk",
    "uploaded-prior-to",
)
# What decides the result. The options for the network, the cache and the output are left out.
RECORDED = frozenset(
    (*_FILES, *LOCATION_OPTIONS, *_SWITCHES, *_TEXTS, "editable", "group", "source")
)
_SINGLE_VALUED = ("--as-of", "--index-url", "--rules", "--uploaded-prior-to")


class ArgumentWriter:
    """Formats arguments with paths from the working directory, and without credentials."""

    def __init__(self, urls: UrlFormatter) -> None:
        self._urls = urls
        self.lost_secrets: list[str] = []  # the arguments that were recorded without theirs

    def words(self, options: Iterable[Option], requirements: Iterable[str]) -> tuple[str, ...]:
        """Return a command line. Of a repeated argument the last use stays, as that one wins."""
        words = [self._option(option) for option in options if option.name in RECORDED]
        words += (self._requirement(text, "a requirement") for text in requirements)
        last_uses = {_identity(word): word for word in words}
        kept = [word for word in words if last_uses[_identity(word)] == word]
        return tuple(reversed(dict.fromkeys(reversed(kept))))

    def _option(self, option: Option) -> str:
        flag = f"--{option.name}"
        value = option.value
        if option.name in _SWITCHES:
            return flag
        if option.name in _FILES:
            value = self._file(value, flag)
        elif option.name in LOCATION_OPTIONS:
            value = self._location(value, flag)
        elif option.name == "source":
            name, _, location = value.partition("=")
            value = f"{name}={self._location(location, f'{flag} {name}')}"
        elif option.name == "group" and ":" in value:
            path, _, group = value.rpartition(":")
            value = f"{self._file(path, flag)}:{group}"
        elif option.name == "editable":
            value = self._requirement(value, flag, editable=True)
        else:
            value = self._without_secrets(value, flag)
        return f"{flag}={value}"

    def _file(self, location: str, subject: str) -> str:
        url = SafeUrl.from_location(location)
        return self._urls.input_path(url.path) if url.is_local else self._url(url, subject)

    def _location(self, location: str, subject: str) -> str:
        if location == PUBLIC:
            return location
        url = SafeUrl.from_location(location)
        return self._explicit(url.path) if url.is_local else self._url(url, subject)

    def _requirement(self, text: str, subject: str, editable: bool = False) -> str:
        try:
            line = parse_requirement(text, text, COMMAND_LINE, editable=editable)
        except UsageError:  # a spelling that --adapt has corrected
            return self._without_secrets(text, subject)
        if not (line.url and line.url.is_local):
            return self._without_secrets(text, subject)
        extras = f"[{','.join(sorted(line.extras))}]" if line.extras else ""
        marker = f" ; {line.marker}" if line.marker else ""
        if line.url.fragment:  # only a URL can have one
            return f"file:{self._explicit(line.url.path)}#{line.url.fragment}{marker}"
        return f"{self._explicit(line.url.path)}{extras}{marker}"

    def _without_secrets(self, text: str, subject: str) -> str:
        if any(map(self._urls.loses_secret, urls_in(text))):
            self.lost_secrets.append(subject)
        return self._urls.text(text)

    def _url(self, url: SafeUrl, subject: str) -> str:
        if self._urls.loses_secret(url):
            self.lost_secrets.append(subject)
        return self._urls.with_fragment(url)

    def _explicit(self, path: Path) -> str:
        """Return a path that cannot be taken for a name."""
        text = self._urls.input_path(path)
        return text if text.partition("/")[0] in ("", ".", "..") else f"./{text}"


def _identity(word: str) -> str:
    """Return the part of a word that makes a later argument replace it."""
    flag, _, value = word.partition("=")
    if flag in ("--sdk", "--source"):
        return f"{flag}={value.partition('=')[0]}"
    return flag if flag in _SINGLE_VALUED else word


def can_be_repeated(options: Iterable[Option]) -> bool:
    """Whether every input file can be read a second time, which a pipe cannot."""
    for option in options:
        if option.name in _FILES and not is_url(option.value):
            path = os.path.abspath(os.path.expanduser(option.value))
            if path.startswith(("/dev/stdin", "/dev/fd/")) or _is_special(path):
                return False
    return True


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def with_variables(words: Iterable[str], variables: Mapping[str, str]) -> list[str]:
    """Fill in each ${VARIABLE} that was written into a recorded URL in place of its value."""
    return [expand(word, variables) if "://" in word else word for word in words]


def recorded_options(words: Sequence[str], origin: Origin) -> Iterator[Option]:
    """Yield the options among recorded words. Raises ValueError for one that is never recorded."""
    for word in words:
        if not word.startswith("-"):
            continue
        name, separator, value = word.removeprefix("--").partition("=")
        if name not in RECORDED or bool(separator) == (name in _SWITCHES):
            raise ValueError(f"{word} is not an argument that a lock records")
        yield Option(name, value, origin)


def recorded_requirements(words: Sequence[str]) -> list[str]:
    """Return the requirements among recorded words."""
    return [word for word in words if not word.startswith("-")]
