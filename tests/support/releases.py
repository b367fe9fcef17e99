"""A public index in memory with upload dates, sdists and wheels for other targets."""

from dataclasses import replace
from functools import cache

from accelpin.adapt.changes import Changes
from accelpin.adapt.resolving import adapt
from accelpin.config.library_rules import load_library_rules
from accelpin.models.files import PUBLIC, FileKind, IndexFile
from accelpin.models.urls import SafeUrl
from accelpin.resolution.resolver import resolve
from tests.support.memory import (
    MemoryRepository,
    built_in_policy,
    make_environment,
    make_problem,
    parse_package,
    read_request,
)

OTHER_TAG = "cp38-cp38-manylinux2014_x86_64"


class DatedRepository(MemoryRepository):
    """`read` holds each "NAME VERSION" whose metadata was read, and `built` those of sdists."""

    def __init__(self, *public, vendor=()):
        self.read = []
        self.built = []
        self._others = {}
        self._listings = {}
        super().__init__(vendor=vendor)
        for text in public:
            self.publish(text)

    def publish(self, text, requires_python=None, other_tag=OTHER_TAG):
        """Add "NAME VERSION [DATE] [FILES]: REQUIREMENTS".

        FILES is `wheel` (the default), or some of `sdist`, `binary` and `other`. A binary is a
        compiled wheel for the target, and `other` is a wheel for another target.
        """
        head, _, requirements = text.partition(":")
        name, version, *words = head.split()
        dates = [word for word in words if word[0].isdigit()]
        kinds = set(words) - set(dates) or {"wheel"}
        metadata = parse_package(f"{name} {version}:{requirements}")
        stem = f"{name.replace('-', '_')}-{version}"
        filenames = {
            "wheel": f"{stem}-py3-none-any.whl",
            "binary": f"{stem}-cp311-cp311-manylinux2014_x86_64.whl",
            "sdist": f"{stem}.tar.gz",
        }
        if "other" in kinds:
            self._others.setdefault(name, {})[version] = other_tag
        for kind in sorted(kinds - {"other"}):
            file = IndexFile(
                name=metadata.name,
                version=metadata.version,
                url=SafeUrl(f"https://public.invalid/{filenames[kind]}"),
                source=PUBLIC,
                kind=FileKind.SDIST if kind == "sdist" else FileKind.WHEEL,
                tag_priority=9 if kind == "sdist" else 0,
                requires_python=requires_python,
                uploaded=f"{dates[0]}T12:00:00" if dates else None,
            )
            self._files.setdefault((PUBLIC, metadata.name), []).append(file)
            self._metadata[file] = metadata

    def listing(self, name, source):
        if source.name != PUBLIC:
            return super().listing(name, source)
        if name not in self._listings:
            others = self._others.get(name, {})
            self._listings[name] = replace(
                super().listing(name, source),
                incompatible_versions=tuple(others),
                incompatible_tags=tuple(set(others.values())),
            )
        return self._listings[name]

    def metadata(self, file):
        self.read.append(f"{file.name} {file.version}")
        if file.kind is FileKind.SDIST:
            self.built.append(f"{file.name} {file.version}")
        return super().metadata(file)


@cache
def _library_rules():
    return load_library_rules(built_in_policy("musa").rules)


def problem_for(repository, *lines, installed=(), overrides=(), **fields):
    """Return a problem for MUSA, with the built-in rules about libraries."""
    policy = built_in_policy("musa", *overrides)
    defaults = {
        "environment": make_environment(policy, installed),
        "library_rules": _library_rules(),
    }
    return make_problem(repository, policy, read_request(lines), **{**defaults, **fields})


def resolved(repository, *lines, **fields):
    return resolve(problem_for(repository, *lines, **fields))


def adapted(repository, *lines, **fields):
    """Return the resolution, and what each requirement in the table of changes has become."""
    resolution, changes = adapt(problem_for(repository, *lines, **fields), Changes())
    by_bounds = [finding.change for finding in resolution.findings if finding.change]
    return resolution, {change.old: change.new for change in (*changes, *by_bounds)}


def messages(resolution, code):
    return [finding.message for finding in resolution.findings if finding.code is code]
