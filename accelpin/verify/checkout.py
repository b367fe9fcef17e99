"""What git knows about a project's directory. Without git, each answer is empty."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from accelpin.models.values import entity


@entity
class Checkout:
    root: str
    environ: Mapping[str, str]
    scratch: Path

    def ignored(self) -> set[str]:
        """Return the files and directories that exist and are ignored."""
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        output = self._git(*listing)
        if output is None or output.startswith("./\0"):
            # An unpacked archive has no repository, or lies in a directory that one ignores.
            output = self._without_repository(*listing)
        names = filter(None, (output or "").split("\0"))
        return {os.path.join(self.root, name.rstrip("/")) for name in names}

    def would_ignore(self, path: str) -> bool:
        """Say whether the project's .gitignore files match a path, which need not exist."""
        return self._without_repository("check-ignore", "--", path) is not None

    def empty_submodules(self) -> list[str]:
        """Return the submodules that were not cloned, as paths below the root."""
        if not os.path.isfile(os.path.join(self.root, ".gitmodules")):
            return []
        query = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$")
        output = self._without_repository(*query)
        paths = [entry.partition("\n")[2] for entry in (output or "").split("\0") if entry]
        directories = {path: Path(self.root, path) for path in paths}
        return [p for p, found in directories.items() if found.is_dir() and not os.listdir(found)]

    def _without_repository(self, *arguments: str) -> str | None:
        empty = str(self.scratch / "empty.git")
        self._git("init", "--bare", "--template=", empty)
        return self._git("--git-dir", empty, "--work-tree", self.root, *arguments)

    def _git(self, *arguments: str) -> str | None:
        # A git hook sets GIT_DIR and others for its own repository.
        environ = {key: value for key, value in self.environ.items() if not key.startswith("GIT_")}
        try:
            result = subprocess.run(
                ["git", "-c", "core.fsmonitor=false", *arguments],
                cwd=self.root,
                env=environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError:
            return None
        return os.fsdecode(result.stdout) if result.returncode == 0 else None
