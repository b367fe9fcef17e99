"""Get a source project onto the disk: a folder, an archive or a git repository."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit, urlunsplit

from accelpin.build.project import Project, read_project, unpack
from accelpin.index.metadata import damaged
from accelpin.models.errors import OperationError, UsageError
from accelpin.models.files import FileKind
from accelpin.models.findings import Code, error
from accelpin.models.requirements import Hash
from accelpin.models.secrets import Secrets
from accelpin.models.urls import MASK, SafeUrl
from accelpin.models.values import frozen
from accelpin.network.download import Download, Downloads, mismatch
from accelpin.wheel.archive import InvalidArchiveError


@frozen
class SourceTree:
    project: Project
    archive: Download | None = None
    commit: str | None = None
    subdirectory: str | None = None


def kind_of(url: SafeUrl) -> FileKind:
    if url.scheme.startswith("git+"):
        return FileKind.GIT
    if url.scheme not in ("http", "https", "file"):
        message = f"cannot fetch {url}: only http, https, file and git+ URLs are supported"
        raise UsageError(
            error(Code.USAGE, message, hint="check it out yourself and give the folder")
        )
    if url.filename.endswith(".whl"):
        return FileKind.WHEEL
    return FileKind.DIRECTORY if url.is_local and url.path.is_dir() else FileKind.SDIST


def split_revision(url: SafeUrl) -> tuple[str, str | None]:
    """Split git+URL@REVISION into the repository, without a password, and the revision."""
    parts = urlsplit(url.address.removeprefix("git+"))
    path, mark, revision = parts.path.rpartition("@")
    user = (
        f"{url.userinfo}@"
        if url.userinfo and parts.scheme == "ssh" and ":" not in url.userinfo
        else ""
    )
    repository = parts._replace(netloc=user + parts.netloc, path=path if mark else parts.path)
    return urlunsplit(repository), unquote(revision) if mark else None


def check_hashes(url: SafeUrl, download: Download, hashes: frozenset[Hash], by: str) -> None:
    """Hold a file to the hashes that the user gave, if any."""
    digests = {(algorithm, download.digest(algorithm)) for algorithm in {a for a, _ in hashes}}
    if hashes and not digests & hashes:
        raise mismatch(url, hashes, download, by)


class SourceTrees:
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
        self._done: dict[SafeUrl, SourceTree] = {}
        self.commits: dict[tuple[str, str | None], str] = {}  # a lock's, by repository and revision

    def get(
        self,
        url: SafeUrl,
        stated: Hash | None,
        hashes: frozenset[Hash],
        keep_in: Path | None = None,
    ) -> SourceTree:
        """`hashes` are the user's, checked before any code can run. An editable is kept."""
        if url not in self._done:
            try:
                self._done[url] = self._fetch(url, stated, hashes, keep_in)
            except InvalidArchiveError as exc:
                raise damaged(url, exc) from None
        return self._done[url]

    def _fetch(
        self, url: SafeUrl, stated: Hash | None, hashes: frozenset[Hash], keep_in: Path | None
    ) -> SourceTree:
        kind, archive, commit = kind_of(url), None, None
        directory = (
            url.path if kind is FileKind.DIRECTORY else Path(tempfile.mkdtemp(dir=self._scratch))
        )
        if kind is FileKind.GIT:
            directory = keep_in or directory
            commit = self._clone(url, directory)
        elif kind is FileKind.SDIST:
            archive = self._downloads.get(url, stated)
            check_hashes(url, archive, hashes, "the requirement")
            directory = unpack(archive.path, directory)
        below = url.parameter("subdirectory")
        project = read_project(
            directory / below if below else directory, is_sdist=archive is not None
        )
        return SourceTree(project, archive, commit, below)

    def _clone(self, url: SafeUrl, directory: Path) -> str:
        repository, revision = split_revision(url)
        revision = self.commits.get((repository, revision), revision)
        if self._offline and not repository.startswith("file:"):
            message = f"--offline forbids cloning {url}"
            raise OperationError(
                error(Code.SOURCE_FAILED, message, hint="run it without --offline")
            )
        if revision and revision.startswith("-"):
            message = f"{url} names the invalid revision {revision!r}"
            raise UsageError(error(Code.INVALID_REQUIREMENT, message, hint="correct the URL"))
        environ = {**self._environ, "GIT_TERMINAL_PROMPT": "0"}
        has_secret = url.userinfo or not url.is_plain or self._secrets.occur_in(repository)
        if repository.startswith("http") and has_secret:
            # Through the environment, so that it is in no process list and no .git/config.
            scheme, _, rest = repository.partition("://")
            host, userinfo = rest.partition("/")[0], f"{url.userinfo}@" if url.userinfo else ""
            repository = self._secrets.redact(repository).replace(MASK, "hidden")
            swaps = {
                f"{scheme}://{userinfo}{host}/": f"{scheme}://{host}/",
                f"{scheme}://{userinfo}{rest}": repository,
            }
            first = int(environ.get("GIT_CONFIG_COUNT") or 0)
            for number, (real, shown) in enumerate(swaps.items(), start=first):
                environ[f"GIT_CONFIG_KEY_{number}"] = f"url.{real}.insteadOf"
                environ[f"GIT_CONFIG_VALUE_{number}"] = shown
            environ["GIT_CONFIG_COUNT"] = str(first + len(swaps))

        def git(*arguments: str, check: bool = True) -> str | None:
            return _git(url, ["-C", str(directory), *arguments], environ, check)

        directory.mkdir(parents=True, exist_ok=True)
        if not (directory / ".git").exists():
            git("clone", "--quiet", "--", repository, ".")
        if revision and git("checkout", "--quiet", revision, "--", check=False) is None:
            git("fetch", "--quiet", "origin", revision)
            git("checkout", "--quiet", "FETCH_HEAD")
        git("submodule", "update", "--quiet", "--init", "--recursive")
        return git("rev-parse", "HEAD") or ""


def _git(url: SafeUrl, arguments: list[str], environ: Mapping[str, str], check: bool) -> str | None:
    try:
        done = subprocess.run(
            ["git", *arguments], capture_output=True, stdin=subprocess.DEVNULL, env=environ
        )
    except OSError:
        message = f"cannot fetch {url}: git is not installed"
        raise OperationError(error(Code.SOURCE_FAILED, message, hint="install git")) from None
    if done.returncode and check:
        said = done.stderr.decode(errors="replace").splitlines()[-5:]
        hint = "check the address, the revision and your access"
        raise OperationError(error(Code.SOURCE_FAILED, f"git cannot fetch {url}", *said, hint=hint))
    return None if done.returncode else done.stdout.decode().strip()
