"""Index pages for several targets in one run: each page is fetched and parsed only once."""

# msgspec evaluates the annotations, so they must be valid expressions in Python 3.9.
from collections.abc import Sequence
from typing import NamedTuple, Optional

import msgspec
from packaging.utils import NormalizedName

from accelpin.concurrency import Once
from accelpin.index.links import filename_in
from accelpin.index.listings import Listings
from accelpin.index.pages import PageParser
from accelpin.index.parsed_page import ParsedPage, ProjectFiles
from accelpin.index.skipped import NearestWheels
from accelpin.models.files import IndexLocation
from accelpin.network.client import NetworkClient


class _Link(msgspec.Struct, gc=False):
    url: str


class _Release(NamedTuple):
    """The files of one version, in the order of its line."""

    filenames: list[str]
    tags: list[str]  # empty for an sdist


_LINKS = msgspec.json.Decoder(list[_Link])
_ENTRIES = msgspec.json.Decoder(list[msgspec.Raw])
_Project = tuple[ProjectFiles, list[_Release]]


class SharedPages(Listings):
    """Keeps the files that fit any of the targets."""

    def __init__(self, client: NetworkClient, tags: Sequence[str]) -> None:
        super().__init__(client, PageParser(tags))
        self._projects: Once[Optional[_Project]] = Once()

    def project(self, name: NormalizedName, location: IndexLocation) -> Optional[_Project]:
        """Return what one location lists for a project, or None if it does not have it."""

        def read() -> Optional[_Project]:
            files = self._page(name, location).get(name)
            return (files, [_release(line) for line in files.lines]) if files else None

        return self._projects.get((name, location), read)


class TargetListings(Listings):
    """The listings of one target, which it takes from the shared pages."""

    def __init__(
        self,
        client: NetworkClient,
        tags: Sequence[str],
        *,
        public: Sequence[IndexLocation],
        pages: SharedPages,
    ) -> None:
        super().__init__(client, PageParser(tags), public)
        self._pages = pages
        self._nearest_wheels = NearestWheels(tags)

    def _page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        project = self._pages.project(name, location)
        return {name: self._narrowed(*project)} if project else {}

    def _narrowed(self, files: ProjectFiles, releases: Sequence[_Release]) -> ProjectFiles:
        """Move the wheels that only other targets can use to the incompatible ones."""
        all_tags = {tags for release in releases for tags in release.tags if tags}
        unfit = {tags for tags in all_tags if self._parser.tag_priority(tags) is None}
        if not unfit:
            return files
        lines = []
        versions = []
        incompatible_versions = list(files.incompatible_versions)
        skipped = list(files.skipped)
        for line, version, release in zip(files.lines, files.versions, releases):
            if not unfit.isdisjoint(release.tags):
                incompatible_versions.append(version)
                if unfit.issuperset(release.tags):
                    skipped += self._nearest_wheels.of(release.filenames)
                    continue
                entries = zip(_ENTRIES.decode(line), release.tags)
                fitting = b",".join(entry for entry, tags in entries if tags not in unfit)
                line = f"[{fitting.decode()}]"
            lines.append(line)
            versions.append(version)
        return files._replace(
            lines=lines,
            versions=versions,
            incompatible_versions=incompatible_versions,
            incompatible_tags=[*files.incompatible_tags, *sorted(unfit)],
            skipped=skipped,
        )


def _release(line: str) -> _Release:
    try:
        filenames = [filename_in(link.url) for link in _LINKS.decode(line)]
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _Release([], [])  # the line stays, and is reported if the resolver reaches it
    tags = [
        "-".join(filename.removesuffix(".whl").split("-")[-3:]) if filename.endswith(".whl") else ""
        for filename in filenames
    ]
    return _Release(filenames, tags)
