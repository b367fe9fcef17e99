"""Reduce an index page to the files that are compatible with the target. No I/O.

Large projects list thousands of wheels for other machines. Those are dropped by their file names,
and the cache keeps only the rest.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from accelpin.index.links import HTML_ATTRIBUTES, filenames_in
from accelpin.index.parsed_page import ParsedPage, ProjectFiles
from accelpin.index.simple_api import NotAnIndex, PageLinks
from accelpin.index.skipped import NearestWheels, intended_project
from accelpin.models.filenames import split_valid_filename
from accelpin.models.urls import SafeUrl

__all__ = ["NotAnIndex", "PageParser", "has_files"]

_MAX_MISNAMED = 20


class _ProjectLinks:
    """What a page has listed for one project so far."""

    def __init__(self) -> None:
        self.entries: dict[str, list[str]] = defaultdict(list)  # compatible files, by version
        self.incompatible: dict[str, list[str]] = defaultdict(list)  # wheels' names, by version
        self.incompatible_tags: dict[str, None] = {}  # a set that keeps its order
        self.misnamed: list[str] = []  # file names


class PageParser:
    """Parses pages for one list of supported tags."""

    def __init__(self, tags: Sequence[str]) -> None:
        self._positions = {tag: position for position, tag in enumerate(tags)}
        self._priorities: dict[str, int | None] = {}
        # Maps what follows the version in an incompatible wheel's file name to the wheel's tags.
        self._incompatible_endings: dict[str, str] = {}
        self._nearest_wheels = NearestWheels(tags)
        self.fingerprint = hashlib.sha256(" ".join(tags).encode()).hexdigest()[:16]

    def tag_priority(self, compressed: str) -> int | None:
        """Return the best position of a wheel's tags among the target's; None if incompatible."""
        if compressed not in self._priorities:
            parts = (part.split(".") for part in compressed.lower().split("-"))
            tags = ("-".join(tag) for tag in product(*parts))
            positions = (self._positions[tag] for tag in tags if tag in self._positions)
            self._priorities[compressed] = min(positions, default=None)
        return self._priorities[compressed]

    def page(
        self,
        body: bytes,
        media_type: str,
        url: SafeUrl,
        project: str = "",
        on_newer_api: Callable[[str], None] | None = None,
    ) -> ParsedPage:
        """Parse a JSON or HTML page, or raise NotAnIndex. A flat page has no `project`."""
        # The parsers are imported here, because a run with a warm cache needs neither.
        if "json" in media_type.lower():
            from accelpin.index.json_page import read_json_page

            links = read_json_page(body, url.address)
            page = self._select(links, project)
        else:
            from accelpin.index.html_page import HtmlPage

            document = HtmlPage(body, media_type)
            links = document.links(url.address)
            page = self._select(links, project)
            if project and not any(map(has_files, page.values())):
                document.check_is_project_page(project)
        if links.newer_api and on_newer_api:
            on_newer_api(links.newer_api)
        return page

    def files(self, urls: Iterable[SafeUrl]) -> ParsedPage:
        """Make a page from the URLs of files, such as those in a directory."""
        hrefs = [f"{url.address}#{url.fragment}" for url in urls]

        def entry_at(position: int) -> str:
            return json.dumps({"url": hrefs[position], HTML_ATTRIBUTES: {}})

        return self._select(PageLinks("", hrefs, entry_at))

    def _select(self, links: PageLinks, page_project: str = "") -> ParsedPage:
        """Group the links by project and version, and keep the entries of compatible files."""
        projects: dict[str, _ProjectLinks] = defaultdict(_ProjectLinks)
        project = _ProjectLinks()
        previous_wheel_name = None  # not normalized; it belongs to `project`
        for position, filename in enumerate(filenames_in(links.hrefs)):
            # The fast path, for four links in five: an incompatible wheel with known tags.
            raw_name, _, rest = filename.partition("-")
            version, _, ending = rest.partition("-")
            if raw_name == previous_wheel_name and ending in self._incompatible_endings:
                project.incompatible[version].append(filename)
                project.incompatible_tags[self._incompatible_endings[ending]] = None
                continue

            parts = split_valid_filename(filename)
            if parts is None:
                if intended := intended_project(filename):
                    projects[page_project or intended].misnamed.append(filename)
                continue
            name, version, _, tags = parts
            if page_project and name != page_project:
                projects[page_project].misnamed.append(filename)
            project = projects[name]
            previous_wheel_name = raw_name if tags else None
            if tags and self.tag_priority(tags) is None:
                project.incompatible[version].append(filename)
                project.incompatible_tags[tags] = None
                self._incompatible_endings[ending] = tags
            else:
                project.entries[version].append(links.entry_at(position))

        return {
            name: ProjectFiles.of(
                base=links.base_url,
                entries=project.entries,
                incompatible_versions=project.incompatible,
                incompatible_tags=project.incompatible_tags,
                skipped=self._skipped(project),
            )
            for name, project in projects.items()
        }

    def _skipped(self, project: _ProjectLinks) -> list[str]:
        """Return the misnamed files, and some wheels of each version that has no usable file."""
        filenames = project.misnamed[-_MAX_MISNAMED:]
        for version, wheels in project.incompatible.items():
            if version not in project.entries:
                filenames += self._nearest_wheels.of(wheels)
        return list(dict.fromkeys(filenames))


def has_files(project: ProjectFiles) -> bool:
    """Return whether a page lists any file of a project under a valid name."""
    return bool(project.versions or project.incompatible_versions)
