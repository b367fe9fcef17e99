"""Fetch the source of a project: a directory, an archive or a git repository."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit, urlunsplit

from accelpin.index.metadata import damaged
from accelpin.models.errors import OperationError, UsageError, usage_error
from accelpin.models.files import FileKind
from accelpin.models.findings import Code, error
from accelpin.models.requirements import Hash
from accelpin.models.secrets import Secrets
from accelpin.models.urls import MASK, SafeUrl
from accelpin.models.values import frozen
from accelpin.network.download import Download, Downloads, mismatch
from accelpin.wheel.archive import InvalidArchiveError

if TYPE_CHECKING:
    from accelpin.build.project import Project

_GIT_ERROR_LINES = 5


@frozen
class SourceTree:
    """A project on disk, and the archive or the commit that it came from."""

    project: Project
    archive: Download | None = None
    commit: str | None = None
    subdirectory: str | None = None


def kind_of(url: SafeUrl) -> FileKind:
    """Return what a direct URL refers to. Raises UsageError for an unsupported scheme."""
    if url.scheme.startswith("git+"):
        return FileKind.GIT
    if url.scheme not in ("http", "https", "file"):
        message = f"cannot fetch {url}: only http, https, file and git+ URLs are supported"
        raise usage_error(message, "download the project yourself, and specify its directory")
    if url.filename.endswith(".whl"):
        return FileKind.WHEEL
    return FileKind.DIRECTORY if url.is_local and url.path.is_dir() else FileKind.SDIST


def split_revision(url: SafeUrl) -> tuple[str, str | None]:
    """Split git+URL@REVISION into the repository, without a password, and the revision."""
    parts = urlsplit(url.address.removeprefix("git+"))
    path = parts.path
    revision = None
    if "@" in path:
        path, _, quoted_revision = path.rpartition("@")
        revision = unquote(quoted_revision)
    netloc = parts.netloc
    if parts.scheme == "ssh" and url.userinfo and ":" not in url.userinfo:
        netloc = f"{url.userinfo}@{netloc}"  # a user name alone, such as git@, is not a secret
    return urlunsplit(parts._replace(netloc=netloc, path=path)), revision


def check_hashes(url: SafeUrl, download: Download, hashes: frozenset[Hash], by: str) -> None:
    """Fail unless a file matches one of `hashes`, if there are any. `by` says who gave them."""
    algorithms = {algorithm for algorithm, _ in hashes}
    actual = {(algorithm, download.digest(algorithm)) for algorithm in algorithms}
    if hashes and actual.isdisjoint(hashes):
        raise mismatch(url, hashes, download, by)


class SourceTrees:
    """Fetches each source tree once in a run."""

    def __init__(
        self,
        downloads: Downloads,
        environ: Mapping[str, str],
        scratch: Path,
        offline: bool,
        secrets: Secrets,
    ) -> None:
        self._downloads = downloads
        self._environ = environ
        self._scratch = scratch
        self._offline = offline
        self._secrets = secrets
        self._fetched: dict[SafeUrl, SourceTree] = {}
        # The commits that a lock specifies, by repository and revision.
        self.commits: dict[tuple[str, str | None], str] = {}

    def get(
        self,
        url: SafeUrl,
        stated: Hash | None,
        hashes: frozenset[Hash],
        keep_in: Path | None = None,
    ) -> SourceTree:
        """Return the source tree at a URL.

        An archive must match `stated`, its hash in the index or the URL, and one of the user's
        `hashes`, before any of its code runs. A repository is cloned into `keep_in`, if given.
        """
        if url not in self._fetched:
            try:
                self._fetched[url] = self._fetch(
                    url, expected=stated, hashes=hashes, keep_in=keep_in
                )
            except InvalidArchiveError as exc:
                raise damaged(url, exc) from None
        return self._fetched[url]

    def _fetch(
        self, url: SafeUrl, *, expected: Hash | None, hashes: frozenset[Hash], keep_in: Path | None
    ) -> SourceTree:
        from accelpin.build.project import read_project, unpack  # most runs have only wheels

        kind = kind_of(url)
        archive = None
        commit = None
        if kind is FileKind.DIRECTORY:
            directory = url.path
        else:
            directory = Path(tempfile.mkdtemp(dir=self._scratch))
        if kind is FileKind.GIT:
            directory = keep_in or directory
            commit = self._clone(url, directory)
        elif kind is FileKind.SDIST:
            archive = self._downloads.get(url, expected)
            check_hashes(url, archive, hashes, by="the requirement")
            directory = unpack(archive.path, directory)
        subdirectory = url.parameter("subdirectory")
        if subdirectory:
            directory = directory / subdirectory
        project = read_project(directory, is_sdist=archive is not None)
        return SourceTree(project, archive=archive, commit=commit, subdirectory=subdirectory)

    def _clone(self, url: SafeUrl, directory: Path) -> str:
        """Check out a repository with its submodules, and return the commit."""
        repository, revision = split_revision(url)
        revision = self.commits.get((repository, revision), revision)
        if self._offline and not repository.startswith("file:"):
            message = f"--offline forbids cloning {url}"
            raise OperationError(error(Code.SOURCE_FAILED, message, hint="retry without --offline"))
        if revision and revision.startswith("-"):
            message = f"{url} has the invalid revision {revision!r}"
            raise UsageError(error(Code.INVALID_REQUIREMENT, message, hint="fix the URL"))
        environ = {**self._environ, "GIT_TERMINAL_PROMPT": "0"}
        has_secret = url.userinfo or not url.is_plain or self._secrets.occur_in(repository)
        if repository.startswith("http") and has_secret:
            public_url = self._secrets.redact(repository).replace(MASK, "hidden")
            environ.update(self._url_rewrites(repository, url.userinfo, public_url))
            repository = public_url

        def git(*arguments: str, check: bool = True) -> str | None:
            return _run_git(["-C", str(directory), *arguments], environ, url=url, check=check)

        directory.mkdir(parents=True, exist_ok=True)
        if not (directory / ".git").exists():
            git("clone", "--quiet", "--", repository, ".")
        if revision and git("checkout", "--quiet", revision, "--", check=False) is None:
            git("fetch", "--quiet", "origin", revision)
            git("checkout", "--quiet", "FETCH_HEAD")
        git("submodule", "update", "--quiet", "--init", "--recursive")
        return git("rev-parse", "HEAD") or ""

    def _url_rewrites(
        self, repository: str, userinfo: str | None, public_url: str
    ) -> dict[str, str]:
        """Return the environment variables with which git adds the credentials to `public_url`.

        This keeps the credentials out of the process list and out of .git/config.
        """
        scheme, _, address = repository.partition("://")
        host = address.partition("/")[0]
        credentials = f"{userinfo}@" if userinfo else ""
        rewrites = {
            f"{scheme}://{credentials}{host}/": f"{scheme}://{host}/",  # for submodules
            f"{scheme}://{credentials}{address}": public_url,
        }
        first = int(self._environ.get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(first + len(rewrites))}
        for number, (real, public) in enumerate(rewrites.items(), start=first):
            variables[f"GIT_CONFIG_KEY_{number}"] = f"url.{real}.insteadOf"
            variables[f"GIT_CONFIG_VALUE_{number}"] = public
        return variables


def _run_git(
    arguments: list[str], environ: Mapping[str, str], *, url: SafeUrl, check: bool
) -> str | None:
    """Return git's output. If git fails, raise an error, or without `check` return None."""
    try:
        result = subprocess.run(
            ["git", *arguments], capture_output=True, stdin=subprocess.DEVNULL, env=environ
        )
    except OSError:
        message = f"cannot fetch {url}: git is not installed"
        raise OperationError(error(Code.SOURCE_FAILED, message, hint="install git")) from None
    if result.returncode == 0:
        return result.stdout.decode().strip()
    if not check:
        return None
    details = result.stderr.decode(errors="replace").splitlines()[-_GIT_ERROR_LINES:]
    hint = "check the URL, the revision and your credentials"
    raise OperationError(error(Code.SOURCE_FAILED, f"git cannot fetch {url}", *details, hint=hint))
