"""What a source lists for a project. A source is an index, a flat page of links or a directory."""

from __future__ import annotations

import os
from pathlib import Path

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.concurrency import Once
from accelpin.index.pages import PageParser
from accelpin.index.parsed_page import ParsedPage, listing_of
from accelpin.index.remote_pages import PageNotFound, RemotePages
from accelpin.index.simple_api import NotAnIndex, unreadable
from accelpin.models.errors import OperationError
from accelpin.models.files import (
    PUBLIC,
    SDIST_SUFFIXES,
    IndexLayout,
    IndexLocation,
    Listing,
    Source,
)
from accelpin.models.findings import Code, warning
from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient


class Listings:
    """Finds the page for a project in each location of a source, once in a run."""

    def __init__(self, client: NetworkClient, parser: PageParser) -> None:
        self._client = client
        self._parser = parser
        self._remote_pages = RemotePages(client, parser)
        self._listings: Once[Listing] = Once()
        self._flat_pages: Once[ParsedPage] = Once()

    def of(self, name: NormalizedName, source: Source) -> Listing:
        """Return a project's files. A source that cannot be read is an error, never empty."""

        def read() -> Listing:
            pages = []
            for location in source.locations:
                page = self._page(name, location)
                pages.append(page)
                if location.exclusive and name in page:
                    break
            return listing_of(name, source.name, pages, tag_priority=self._parser.tag_priority)

        return self._listings.get((name, source), read)

    def _page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        self._client.remember(location.url)
        if location.url.filename.endswith((".whl", *SDIST_SUFFIXES)):
            return self._parser.files([location.url])
        if location.url.is_local:
            return self._local_page(name, location)
        return self._remote_page(name, location)

    def _remote_page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        is_find_links = location.layout is IndexLayout.LINKS
        try:
            if is_find_links or location.url.filename.endswith((".html", ".htm")):
                return self._flat_page(location.url)
            return self._project_page(name, location)
        except PageNotFound as exc:
            if exc.status != 404 and not location.extra:
                raise exc.failure from None
            if location.extra and (exc.status != 404 or is_find_links):
                self._warn(
                    f"{location.url} answered {exc.status}; "
                    "assuming that it does not have the package"
                )
            return {}

    def _project_page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        """Read the project's page. If the layout is unknown, also try the URL as a flat page."""
        try:
            return self._remote_pages.get(location.url.join(name), name)
        except PageNotFound as not_found:
            if location.layout is not IndexLayout.EITHER:
                raise
            try:
                flat_page = self._flat_page(location.url)
            except (PageNotFound, OperationError):
                raise not_found from None
            if not flat_page:
                raise
            return flat_page

    def _flat_page(self, url: SafeUrl) -> ParsedPage:
        return self._flat_pages.get(url, lambda: self._remote_pages.get(url))

    def _local_page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        try:
            return self._search_path(name, location.url.path, location.layout)
        except OSError as exc:
            if location.extra and isinstance(exc, FileNotFoundError):
                self._warn(f"{location.url.path} does not exist; it is ignored, as in pip")
                return {}
            hint = f"specify a directory, a URL or the word {PUBLIC}"
            raise unreadable(location.url, exc.strerror or str(exc), hint) from None

    def _search_path(self, name: NormalizedName, path: Path, layout: IndexLayout) -> ParsedPage:
        """Look for the project's files in `path`, or in its subdirectory for the project."""
        if layout is IndexLayout.INDEX:
            os.stat(path)  # a missing index is an error, but a missing project is not
            return self._read_path(path / name) if (path / name).is_dir() else {}
        flat_page = self._flat_pages.get(path, lambda: self._read_path(path))
        if name in flat_page or layout is IndexLayout.LINKS or not path.is_dir():
            return flat_page
        for child in path.iterdir():
            if canonicalize_name(child.name) == name and child.is_dir():
                return self._read_path(child)
        return {}

    def _read_path(self, path: Path) -> ParsedPage:
        """Read an HTML file, or a directory's index.html, or else the files in the directory."""
        if not path.is_dir():
            return self._read_html_file(path)
        if (path / "index.html").is_file():
            page = self._read_html_file(path / "index.html")
            if page:
                return page
        filenames = sorted(os.listdir(path))
        return self._parser.files(SafeUrl.from_path(path / filename) for filename in filenames)

    def _read_html_file(self, path: Path) -> ParsedPage:
        url = SafeUrl.from_path(path)
        try:
            return self._parser.page(path.read_bytes(), "text/html", url)
        except NotAnIndex as exc:
            raise exc.as_error(url) from None

    def _warn(self, message: str) -> None:
        self._client.report(warning(Code.INDEX_IGNORED, message))
