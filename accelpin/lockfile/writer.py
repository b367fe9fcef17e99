"""Writing a lock, as PEP 751's pylock.toml or as hashed requirements."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import tomli_w
from packaging.utils import InvalidSdistFilename, parse_sdist_filename

from accelpin.lockfile.urls import UrlFormatter
from accelpin.models.files import DIRECT, PUBLIC, FileKind
from accelpin.models.lock import HEADER_MARK, LOCK_FORMAT, Lock, LockedPackage, LockMetadata
from accelpin.models.requirements import Option
from accelpin.models.urls import SafeUrl

NO_DEPS = "pip and uv need --no-deps to install this lock: they know nothing of its rewrites"


def pylock_text(lock: Lock, locations: UrlFormatter) -> str:
    assert lock.terms
    document = {
        "lock-version": "1.0",
        "environments": [lock.terms.environment],
        "created-by": "accelpin",
    }
    # One by one, so that each is a table of its own however short it is.
    tables = (
        "\n[[packages]]\n"
        + tomli_w.dumps({"packages": _package(entry, locations)}).partition("\n")[2]
        for entry in lock.packages
    )
    empty = "" if lock.packages else "packages = []\n"
    own = tomli_w.dumps({"tool": {"accelpin": _terms(lock.terms, locations)}})
    return "".join((_preface(lock.terms), tomli_w.dumps(document), empty, *tables, "\n", own))


def hashed_text(lock: Lock, locations: UrlFormatter, indexes: Sequence[Option]) -> str:
    """`indexes` are those that pip must be told of to find the public files."""
    assert lock.terms
    entries = lock.packages
    own = _terms(lock.terms, locations) | _present(
        {
            "count": len(entries),
            "requested": [entry.name for entry in entries if entry.requested],
            "signed": [entry.name for entry in entries if entry.signed],
            "origins": {entry.name: entry.source for entry in entries if entry.source != PUBLIC},
        }
    )
    header = tomli_w.dumps({"tool": {"accelpin": own}}).split("\n")
    lines = [f"{HEADER_MARK}{line}" for line in header if line]
    urls = ((option.name, SafeUrl.from_location(option.value)) for option in indexes)
    options = [f"--{name} {locations.url(url)}" for name, url in urls if not url.is_local]
    lines += ["", *options, ""] if options else [""]
    lines += (line for entry in entries for line in _requirement(entry, locations))
    return _preface(lock.terms) + "".join(f"{line}\n" for line in lines)


def _preface(terms: LockMetadata) -> str:
    sdk = f", SDK {terms.sdk}" if terms.sdk else ""
    lines = [f"Made by accelpin for {terms.accel}{sdk}. Install it with `accelpin sync`."]
    lines += [f"{NO_DEPS}."] if terms.needs_no_deps else []
    return "".join(f"# {line}\n" for line in lines)


def _present(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}


def _terms(terms: LockMetadata, locations: UrlFormatter) -> dict[str, Any]:
    sources = {
        name: location
        if location == PUBLIC
        else locations.location(SafeUrl.from_location(location))
        for name, location in sorted(terms.sources.items())
    }
    return _present(
        {
            "format": LOCK_FORMAT,
            "accel": terms.accel,
            "sdk": terms.sdk,
            "row": terms.row,
            "environment": terms.environment,
            "needs-no-deps": terms.needs_no_deps,
            "allow": list(terms.allow),
            "target": {name: list(values) for name, values in sorted(terms.target.items())},
            "sources": sources,
            "image": {name: str(version) for name, version in sorted(terms.image.items())},
            "rewrites": [vars(rewrite) for rewrite in terms.rewrites],
        }
    )


def _package(entry: LockedPackage, locations: UrlFormatter) -> dict[str, Any]:
    assert entry.url
    url, below = entry.url, {"subdirectory": entry.url.parameter("subdirectory")}
    where = {"path": locations.path(url)} if url.is_local else {"url": locations.url(url)}
    facts = {"size": entry.size, "hashes": dict(sorted(entry.hashes))}
    file: dict[str, Any]
    if entry.kind is FileKind.DIRECTORY:
        file = {"directory": _present({**where, "editable": entry.editable, **below})}
    elif entry.kind is FileKind.GIT:
        repository = locations.url(url).removeprefix("git+").rpartition("@")[0]
        revisions = {"requested-revision": entry.revision, "commit-id": entry.commit}
        file = {"vcs": _present({"type": "git", "url": repository, **revisions, **below})}
    elif entry.source == DIRECT or not _has_standard_name(entry, url):
        file = {"archive": _present({**where, **facts, **below})}
    else:
        named = _present({"name": url.filename, **where, **facts})
        file = {"wheels": [named]} if entry.kind is FileKind.WHEEL else {"sdist": named}
    own = {
        "source": entry.source,
        "requested": entry.requested,
        "needed-by": list(entry.needed_by),
        "signed": entry.signed,
        "config-settings": [list(setting) for setting in entry.build_settings],
    }
    is_tree = entry.kind in (
        FileKind.DIRECTORY,
        FileKind.GIT,
    )  # PEP 751 forbids a version for those
    return _present(
        {
            "name": entry.name,
            "version": None if is_tree else str(entry.version),
            "requires-python": entry.requires_python,
            "index": locations.url(entry.index.bare) if entry.index else None,
            **file,
            "tool": {"accelpin": _present(own)},
        }
    )


def _has_standard_name(entry: LockedPackage, url: SafeUrl) -> bool:
    try:
        return entry.kind is FileKind.WHEEL or parse_sdist_filename(url.filename)[0] == entry.name
    except InvalidSdistFilename:
        return False


def _requirement(entry: LockedPackage, locations: UrlFormatter) -> Iterator[str]:
    """By URL unless pip would find the very file: it cannot tell one index's from another's."""
    url = entry.url
    assert url
    below = url.parameter("subdirectory")
    fragment = f"#subdirectory={below}" if below else ""
    relative = os.path.relpath(url.path, locations.project) if url.is_local else ".."
    if entry.by_name:
        line = f"{entry.name}=={entry.version}"
    elif (
        relative.startswith("..")
        or below
        or (entry.source == DIRECT and entry.kind is FileKind.SDIST)
        or set(relative) & set(" #;$")
    ):
        line = f"{entry.name} @ {locations.url(url)}{fragment}"
    else:
        line = f"./{relative}"  # pip starts at the working folder
    options = [f"--hash={name}:{digest}" for name, digest in sorted(entry.hashes)]
    options += [f"--config-settings={shlex.quote(f'{k}={v}')}" for k, v in entry.build_settings]
    yield " \\\n    ".join((line, *options))
    if entry.needed_by:
        yield f"    # via {', '.join(entry.needed_by)}"
