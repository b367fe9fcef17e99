"""Keep what pip has made of a wheel, with its bytecode, and reuse it in another environment.

Three things in pip's result belong to one environment. The scripts name its interpreter, and are
rewritten here. `direct_url.json` and `REQUESTED` are left out: the transaction writes its own.
"""

from __future__ import annotations

import json
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from accelpin.cache.links import Linker, LinkMode
from accelpin.cache.store import Cache
from accelpin.cache.trees import DamagedTreeError, TreeCache
from accelpin.filesystem import write
from accelpin.install.destination import Destination
from accelpin.install.overlaps import StagedFile
from accelpin.install.prepare import PreparedWheel
from accelpin.install.records import WRITTEN_FOR_EACH_INSTALL, record_hash, rehash_files
from accelpin.install.unpack import UnpackedWheel, total_size
from accelpin.models.findings import Code, Finding, format_size, note, warning
from accelpin.wheel.archive import open_wheel

# pip starts a script through /bin/sh if its first line would be longer, on Linux or on macOS.
_SHEBANG_LIMITS = (127, 512)
_SPACE_FACTOR = 3  # the environment's copy, the cache's, and bytecode, all on one disk


class UnpackedCache:
    """The unpacked wheels that fit one destination. A failure of the cache is only reported."""

    def __init__(
        self,
        cache: Cache,
        *,
        link_mode: LinkMode | None,
        destination: Destination,
        pip_version: str,
        bytecode: bool,
        directory_mode: int,
    ) -> None:
        """`directory_mode` is that of a new directory, which shows the umask."""
        self._cache = cache
        self._is_mode_requested = link_mode is not None
        self._linker = Linker(link_mode or LinkMode.CLONE)
        self._trees = TreeCache(cache, self._linker)
        self._python = destination.target.python
        top = Path(os.path.commonpath(list(vars(destination.scheme).values())))
        # Within a staging tree: where the cached files start, and where the scripts are.
        self._top = _as_prefix(top.relative_to(destination.base))
        self._scripts = _as_prefix(destination.scheme.scripts.relative_to(destination.base))
        self._layout = [*_layout(destination, top), pip_version, bytecode, directory_mode]
        self._damage: list[Finding] = []
        self._store_failure: str | None = None

    def cancel(self) -> None:
        """Stop the threads that are copying files."""
        self._trees.cancel()

    def has(self, wheel: PreparedWheel) -> bool:
        """Whether `restore` is worth trying."""
        return wheel.is_cacheable and self._trees.has(self._key(wheel))

    def restore(self, wheel: PreparedWheel, tree: Path) -> UnpackedWheel | None:
        """Fill a new staging tree. Return None if the cached files are damaged.

        The scripts come without bytecode, because their text depends on the environment.
        """
        top = self._top
        try:
            stored = self._trees.restore(self._key(wheel), tree / top)
        except DamagedTreeError as exc:
            shutil.rmtree(tree, ignore_errors=True)
            message = (
                f"the cached files of {wheel.package} have changed, so it was unpacked again: "
                f"{exc.path}"
            )
            self._damage.append(note(Code.CACHE_UNUSABLE, message, package=wheel.package.name))
            return None
        files = {
            path: StagedFile(name, top + path, digest) for name, path, digest in stored["files"]
        }
        rewritten = {}
        for path in stored["scripts"] if stored["python"] != self._python else ():
            script = files[path]
            text = (tree / script.path).read_bytes()
            text = text.replace(os.fsencode(stored["python"]), os.fsencode(self._python), 1)
            write(tree / script.path, text)  # a new file, so a hard link's other names keep theirs
            files[path] = script._replace(hash=record_hash(text))
            rewritten[script.name] = text
        info = top + stored["info"]
        if rewritten:
            rehash_files(tree / info, rewritten)
        bytecode = {top + source: top + path for source, path in stored["bytecode"].items()}
        return UnpackedWheel(wheel, tree, info, list(files.values()), bytecode)

    def is_script(self, file: StagedFile) -> bool:
        """Whether a file is in the directory for scripts, whose bytecode is not cached."""
        return file.path.startswith(self._scripts)

    def check_space(self, wheels: Sequence[PreparedWheel]) -> None:
        """Store nothing if the cache might take the space that the environment needs."""
        needed = _SPACE_FACTOR * total_size(wheels)
        try:
            free = shutil.disk_usage(self._cache.directory).free
        except OSError as exc:
            self._store_failure = exc.strerror
            return
        if free < needed:
            self._store_failure = f"less than {format_size(needed)} is free"

    def store(self, unpacked: UnpackedWheel) -> None:
        """Keep a wheel's files as pip and the compiler have left them."""
        if not unpacked.wheel.is_cacheable or self._store_failure:
            return
        top = self._top
        left_out = {f"{unpacked.info}/{name}" for name in WRITTEN_FOR_EACH_INSTALL}
        files = [file for file in unpacked.files if file.path not in left_out]
        if not all(file.path.startswith(top) for file in files):
            return
        scripts = dict(self._written_scripts(unpacked))
        if not all(os.fsencode(self._python) in text for text in scripts.values()):
            return  # pip has named the interpreter in another way, which could not be replaced
        bytecode = {
            file.path.removeprefix(top): unpacked.bytecode[file.path].removeprefix(top)
            for file in files
            if file.path in unpacked.bytecode and not self.is_script(file)
        }
        description = {
            "python": self._python,
            "info": unpacked.info.removeprefix(top),
            "files": [(file.name, file.path.removeprefix(top), file.hash) for file in files],
            "scripts": [path.removeprefix(top) for path in scripts],
            "bytecode": bytecode,
        }
        paths = sorted({*(file.path.removeprefix(top) for file in files), *bytecode.values()})
        try:
            self._trees.store(self._key(unpacked.wheel), unpacked.tree / top, paths, description)
        except OSError as exc:
            self._store_failure = exc.strerror

    def findings(self, has_unpacked: bool) -> list[Finding]:
        """Report what went wrong. `has_unpacked` is whether there was anything to store."""
        findings = sorted(self._damage, key=lambda finding: finding.message)
        directory = self._cache.directory
        if self._store_failure and has_unpacked:
            message = f"cannot keep the unpacked wheels in {directory}: {self._store_failure}"
            hint = "run `accelpin cache prune`, or move the cache with --cache-dir"
            findings.append(warning(Code.CACHE_UNUSABLE, message, hint=hint))
        if self._is_mode_requested and self._linker.fallback_reason:
            message = (
                f"cannot {self._linker.mode.value} files from {directory}, so they were copied: "
                f"{self._linker.fallback_reason}"
            )
            hint = (
                "pass --link-mode copy, or put the cache and the environment "
                "on one file system that supports this mode"
            )
            findings.append(warning(Code.CACHE_UNUSABLE, message, hint=hint))
        return findings

    def _key(self, wheel: PreparedWheel) -> str:
        return json.dumps([wheel.wheel.sha256, wheel.package.name, *self._layout])

    def _written_scripts(self, unpacked: UnpackedWheel) -> Iterator[tuple[str, bytes]]:
        """Yield each script that pip has written or changed. Any other keeps its first line."""
        scripts = {}
        for file in filter(self.is_script, unpacked.files):
            with open(unpacked.tree / file.path, "rb") as stream:
                if stream.read(2) == b"#!":
                    scripts[file.path] = b"#!" + stream.read()
        if not scripts:
            return
        with open_wheel(unpacked.wheel.wheel.path) as archive:
            in_wheel = archive.sizes_and_checksums()
        for path, text in scripts.items():
            if (len(text), zlib.crc32(text)) not in in_wheel:
                yield path, text


def _as_prefix(directory: Path) -> str:
    return "".join(f"{part}/" for part in directory.parts)


def _layout(destination: Destination, top: Path) -> list[object]:
    """Return what pip's result depends on, other than the location of the environment."""
    target = destination.target
    shebang = b"#!%b\n" % os.fsencode(target.python)
    return [
        str(target.base_prefix),
        target.markers["implementation_version"],
        target.tags[0],
        target.is_virtual,
        [str(path.relative_to(top)) for path in vars(destination.scheme).values()],
        destination.alias is not None,
        destination.directory is not None,
        destination.prefix is not None,
        destination.uses_user_site,
        b" " in shebang,
        [len(shebang) > limit for limit in _SHEBANG_LIMITS],
        destination.environ.get("ENSUREPIP_OPTIONS"),  # decides the names of pip's own scripts
        bool(destination.environ.get("SOURCE_DATE_EPOCH")),  # bytecode then has a hash, not a time
    ]
