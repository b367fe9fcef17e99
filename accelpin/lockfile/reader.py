"""Reading a lock: PEP 751's pylock.toml from any tool, or accelpin's hashed requirements."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from packaging import pylock
from packaging.markers import Marker
from packaging.tags import Tag
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.inputs.documents import Format, format_of, read_text
from accelpin.inputs.lines import VARIABLE, expand
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.filenames import best_hash, parse_version, split_filename
from accelpin.models.files import DIRECT, PUBLIC, FileKind
from accelpin.models.findings import Code, Origin, error
from accelpin.models.lock import (
    HEADER_MARK,
    LOCK_FORMAT,
    Lock,
    LockedPackage,
    LockMetadata,
    Rewrite,
)
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import Request, RequirementLine
from accelpin.models.target import TargetPython
from accelpin.models.toml import Toml
from accelpin.models.urls import SafeUrl, is_url

_AGAIN = "make it again with `accelpin lock -U`"


class LockFile:
    """A lock's terms are known at once; which packages it holds depends on the target."""

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        self.path, self._variables = path, variables
        self._directory = os.path.dirname(os.path.abspath(path))
        self._pylock: pylock.Pylock | None = None
        self.request = Request()  # the lines of a hashed file, for its index options
        if format_of(path) is Format.PYLOCK:
            self._toml = Toml(read_text(path), path, Code.INVALID_LOCK)
            self.lines = self._toml.text.split("\n")
        else:
            self._read_requirements()
        self._table = _own_table(self._toml.data)
        self.terms = self._terms() if self._table else None
        if format_of(path) is Format.PYLOCK:
            self._pylock = self._validate()

    def read(self, target: TargetPython | None) -> Lock:
        """Return the packages for a target, or without one, each entry with its first file."""
        try:
            if (
                target
                and self.terms
                and not marker_applies(Marker(self.terms.environment), target.markers)
            ):
                raise pylock.PylockSelectError(f"it is for {self.terms.environment}")
            packages = self._selected(self._pylock, target) if self._pylock else self._listed()
            return self._whole(Lock(self.path, self.terms, tuple(packages)))
        except pylock.PylockSelectError as exc:
            assert target
            message, hint = f"this lock does not fit {target.title}", "lock again for this target"
            origin = Origin(self.path)
            finding = error(Code.LOCK_MISMATCH, message, str(exc), origin=origin, hint=hint)
            raise PolicyError(finding) from None
        except (ValueError, TypeError, KeyError, AttributeError) as exc:
            raise self._invalid(f"it is damaged: {exc}", Origin(self.path)) from None

    def _whole(self, lock: Lock) -> Lock:
        """A lock that has lost its end would make `sync` remove packages."""
        counts, origin = Counter(entry.name for entry in lock.packages), Origin(self.path)
        for entry in (e for e in lock.packages[::-1] if lock.terms and counts[e.name] > 1):
            raise self._invalid(f"it lists {entry.name} twice", entry.origin)
        if self._toml.data.get("created-by") == "accelpin" and not lock.terms:
            raise self._invalid("its table tool.accelpin is missing", origin)
        if self._table.get("count", len(counts)) != len(counts):
            message = f"it has {len(counts)} packages, but its header says {self._table['count']}"
            raise self._invalid(message, origin)
        return lock

    def _read_requirements(self) -> None:
        reader = RequestReader(self._variables, None)
        reader.add_file(self.path)
        self.request, self.lines = reader.request(), reader.texts.get(self.path, [])
        if any(finding.is_error for finding in self.request.findings):
            raise UsageError(*self.request.findings)
        mark = HEADER_MARK.strip()
        header = (line[len(mark) :] if line.startswith(mark) else "" for line in self.lines)
        self._toml = Toml("\n".join(header), self.path, Code.INVALID_LOCK)

    def _validate(self) -> pylock.Pylock:
        try:
            return pylock.Pylock.from_dict(self._toml.data)
        except pylock.PylockValidationError as exc:
            words = re.findall(r"[^.\[\]]+", exc.context or "")
            path = tuple(int(word) if word.isdigit() else word for word in words)
            raise self._invalid(str(exc), self._toml.origin(path)) from None

    def _terms(self) -> LockMetadata:
        table, origin = self._table, self._toml.origin(("tool", "accelpin"))
        if table.get("format") != LOCK_FORMAT:
            message = f"its format is {table.get('format')!r}; this accelpin reads {LOCK_FORMAT}"
            raise self._invalid(message, origin, "upgrade accelpin")
        try:
            sources = {k: self._location(_text(v)) for k, v in table.get("sources", {}).items()}
            return LockMetadata(
                _text(table["accel"]),
                _text(table["environment"]),
                sdk=_text(table.get("sdk", "")) or None,
                row=_text(table.get("row", "")) or None,
                target={k: _texts(v) for k, v in table.get("target", {}).items()},
                sources=sources,
                allow=tuple(canonicalize_name(n, validate=True) for n in table.get("allow", ())),
                image={canonicalize_name(k): Version(v) for k, v in table.get("image", {}).items()},
                rewrites=tuple(
                    Rewrite(*_texts([r["code"], r["package"], r["message"]]))
                    for r in table.get("rewrites", ())
                ),
                needs_no_deps=bool(table.get("needs-no-deps")),
            )
        except (ValueError, TypeError, KeyError, AttributeError) as exc:
            raise self._invalid(f"tool.accelpin is damaged: {exc}", origin) from None

    def _location(self, text: str) -> str:
        text = expand(text, self._variables)
        return text if text == PUBLIC or is_url(text) else os.path.join(self._directory, text)

    def _selected(
        self, lock: pylock.Pylock, target: TargetPython | None
    ) -> Iterator[LockedPackage]:
        chosen: Any = (
            (p, p.vcs or p.directory or p.archive or next(iter(p.wheels or ()), p.sdist))
            for p in lock.packages
        )
        if target:
            markers: Any = dict(target.markers)
            tags = [Tag(*tag.split("-")) for tag in target.tags]
            chosen = lock.select(environment=markers, tags=tags)
        positions = {id(package): position for position, package in enumerate(lock.packages)}
        for package, file in chosen:
            origin = self._toml.origin(("packages", positions[id(package)], "name"))
            yield self._entry(package, file, origin, strict=target is not None)

    def _entry(
        self, package: pylock.Package, file: Any, origin: Origin, strict: bool
    ) -> LockedPackage:
        own = _own_table({"tool": package.tool})
        url, commit = self._url(file, origin, strict), None
        kind = FileKind.WHEEL if url.filename.endswith(".whl") else FileKind.SDIST
        if package.directory:
            kind = FileKind.DIRECTORY
        elif package.vcs:
            kind, commit = FileKind.GIT, package.vcs.commit_id
            address = f"{package.vcs.type}+{url.address}@{commit}"
            url = replace(url, address=address)
        hashes = frozenset(filter(None, [best_hash(getattr(file, "hashes", {}))]))
        if kind in (FileKind.WHEEL, FileKind.SDIST) and not hashes:
            raise self._invalid(f"{package.name} has no hash that can be checked", origin)
        return LockedPackage(
            package.name,
            package.version or _version_in(url),
            kind,
            url,
            _text(own.get("source", DIRECT if package.is_direct else "")) or None,
            hashes,
            origin,
            signed=bool(own.get("signed")),
            index=SafeUrl.from_location(self._location(package.index)) if package.index else None,
            size=getattr(file, "size", None),
            requires_python=str(package.requires_python or "") or None,
            editable=bool(package.directory and package.directory.editable),
            commit=commit,
            revision=package.vcs.requested_revision if package.vcs else None,
            requested=bool(own.get("requested", not own)),
            needed_by=_texts(own.get("needed-by", [])),
            build_settings=tuple((_text(k), _text(v)) for k, v in own.get("config-settings", ())),
        )

    def _url(self, file: Any, origin: Origin, strict: bool) -> SafeUrl:
        below = getattr(file, "subdirectory", None)
        fragment = f"subdirectory={quote(below)}" if below else ""
        if file.path:
            return replace(
                SafeUrl.from_path(os.path.join(self._directory, file.path)), fragment=fragment
            )
        text = expand(file.url, self._variables)
        if strict and (unset := VARIABLE.search(text)):
            raise self._invalid(f"the variable {unset[1]} is not set", origin, "set it")
        return replace(SafeUrl.from_location(self._location(text)), fragment=fragment)

    def _listed(self) -> Iterator[LockedPackage]:
        sources = self._table.get("origins", {})
        requested, signed = (_texts(self._table.get(key, [])) for key in ("requested", "signed"))
        for line in self.request.requirements:
            version = _version_in(line.url) if line.url else _pinned_version(line)
            name = line.name or _name_in(line)
            if not (line.hashes and name and (version or line.url)):
                message = f"{line.text} is not pinned with == and a hash, as a lock's lines are"
                raise self._invalid(message, line.origin)
            is_wheel = line.url is None or line.url.filename.endswith(".whl")
            yield LockedPackage(
                name,
                version,
                FileKind.WHEEL if is_wheel else FileKind.SDIST,
                line.url,
                _text(sources.get(name, PUBLIC)),
                line.hashes,
                line.origin,
                signed=name in signed,
                requested=name in requested,
                build_settings=line.build_settings,
            )

    def _invalid(self, message: str, origin: Origin, hint: str = _AGAIN) -> UsageError:
        return UsageError(error(Code.INVALID_LOCK, message, origin=origin, hint=hint))


def _own_table(data: Mapping[str, Any]) -> Mapping[str, Any]:
    tool = data.get("tool")
    table = tool.get("accelpin") if isinstance(tool, Mapping) else None
    return table if isinstance(table, Mapping) else {}


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a string")
    return value


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(map(_text, values if isinstance(values, list) else [values]))


def _pinned_version(line: RequirementLine) -> Version | None:
    exact = [c.version for c in line.specifier if c.operator == "==" and "*" not in c.version]
    return Version(exact[0]) if exact else None


def _version_in(url: SafeUrl) -> Version | None:
    parts = split_filename(url.filename)
    return parse_version(parts[1]) if parts else None


def _name_in(line: RequirementLine) -> NormalizedName | None:
    parts = split_filename(line.url.filename) if line.url else None
    return parts[0] if parts else None
