"""What a source lists for a project. A source is an index, a flat page of links or a directory."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.concurrency import Once
from accelpin.index.pages import PageParser, has_files
from accelpin.index.parsed_page import ParsedPage, listing_of
from accelpin.index.remote_pages import PageNotFound, RemotePages
from accelpin.index.simple_api import NotAnIndex, newer_api_warning, unreadable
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
from accelpin.network.settings import origin_of


class Listings:
    """Finds the page for a project in each location of a source, once in a run."""

    def __init__(
        self, client: NetworkClient, parser: PageParser, public: Sequence[IndexLocation] = ()
    ) -> None:
        self._public = public
        self._client = client
        self._parser = parser
        self._remote_pages = RemotePages(client, parser)
        self._listings: Once[Listing] = Once()
        self._flat_pages: Once[ParsedPage] = Once()
        self._forbidden: Once[bool] = Once()
        self._checked: Once[None] = Once()

    def of(self, name: NormalizedName, source: Source) -> Listing:
        """Return a project's files. A source that cannot be read is an error, never empty."""

        def read() -> Listing:
            pages = []
            for location in source.locations:
                page = self._page(name, location)
                if source.name != PUBLIC and self._redirects_to_public(name, location, page):
                    continue
                pages.append(page)
                if location.exclusive and name in page:
                    break
            return listing_of(name, source.name, pages, tag_priority=self._parser.tag_priority)

        return self._listings.get((name, source), read)

    def _redirects_to_public(
        self, name: NormalizedName, location: IndexLocation, page: ParsedPage
    ) -> bool:
        """Servers such as pypiserver redirect to the public index for a name that they lack."""
        if name not in page:
            return False
        final_url = SafeUrl(page[name].base).bare
        for index in self._public:
            if index.url.bare.contains(final_url) and not index.url.bare.contains(location.url):
                message = f"{location.url} redirects to the public index for {name}; it is ignored"
                hint = f"if the public {name} is intended, pass --source {name}={PUBLIC}"
                self._client.report(warning(Code.INDEX_IGNORED, message, hint=hint))
                return True
        return False

    def _page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        self._client.remember(location.url)
        if location.url.filename.endswith((".whl", *SDIST_SUFFIXES)):
            return self._parser.files([location.url])
        if location.url.is_local:
            return self._local_page(name, location)
        return self._remote_page(name, location)

    def _remote_page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        self._checked.get(location.url, lambda: self._warn_if_insecure(location.url))
        is_find_links = location.layout is IndexLayout.LINKS
        try:
            if is_find_links or location.url.filename.endswith((".html", ".htm")):
                return self._flat_page(location.url)
            return self._project_page(name, location)
        except PageNotFound as exc:
            if exc.status != 404 and not location.extra:
                raise exc.failure from None
            if exc.status == 403 and exc.sent_credentials and self._refuses_credentials(location):
                hint = "the server did not accept the credentials, for any package; check them"
                raise OperationError(replace(exc.failure.findings[0], hint=hint)) from None
            if location.extra and (exc.status != 404 or is_find_links):
                self._warn(
                    f"{location.url} answered {exc.status}; "
                    "assuming that it does not have the package"
                )
            return {}

    def _refuses_credentials(self, location: IndexLocation) -> bool:
        """403 means a wrong password to pypiserver, and an unknown package to an object store.

        Only the former also denies access to the list of projects.
        """
        if location.layout is IndexLayout.LINKS:
            return True
        path, separator, query = location.url.address.partition("?")
        root = replace(location.url, address=f"{path.rstrip('/')}/{separator}{query}")
        return self._forbidden.get(root, lambda: self._remote_pages.is_forbidden(root))

    def _warn_if_insecure(self, url: SafeUrl) -> None:
        """pip ignores such an index, and may then take a public package for a private one."""
        with suppress(ValueError):  # the request reports a malformed URL
            origin = origin_of(url)
            if not self._client.network.is_secure(origin):
                message = f"{url} is read over plain HTTP, so others on the network can alter it"
                hint = f"use https://, or pass --trusted-host {origin.host}, which pip requires"
                self._client.report(warning(Code.INSECURE_SOURCE, message, hint=hint))

    def _project_page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        """Read the project's page. If the layout is unknown, also try the URL as a flat page."""
        try:
            return self._remote_pages.get(location.url, name)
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
            hint = "check the path"
            raise unreadable(location.url, exc.strerror or str(exc), hint) from None

    def _search_path(self, name: NormalizedName, path: Path, layout: IndexLayout) -> ParsedPage:
        """Look for the project's files in `path`, or in its subdirectory for the project."""
        if layout is IndexLayout.INDEX:
            os.stat(path)  # a missing index is an error, but a missing project is not
            return self._read_path(path / name) if (path / name).is_dir() else {}
        flat_page = self._flat_pages.get(path, lambda: self._read_path(path))
        is_listed = name in flat_page and has_files(flat_page[name])
        if is_listed or layout is IndexLayout.LINKS or not path.is_dir():
            return flat_page
        for child in path.iterdir():
            if canonicalize_name(child.name) == name and child.is_dir():
                return self._read_path(child)
        return flat_page

    def _read_path(self, path: Path) -> ParsedPage:
        """Read an HTML file, or a directory's index.html, or else the files in the directory."""
        if not path.is_dir():
            return self._read_html_file(path)
        if (path / "index.html").is_file():
            page = self._read_html_file(path / "index.html")
            if any(map(has_files, page.values())):
                return page
        filenames = sorted(os.listdir(path))
        return self._parser.files(SafeUrl.from_path(path / filename) for filename in filenames)

    def _read_html_file(self, path: Path) -> ParsedPage:
        url = SafeUrl.from_path(path)

        def warn(version: str) -> None:
            self._client.report(newer_api_warning(url, version))

        try:
            return self._parser.page(path.read_bytes(), "text/html", url, on_newer_api=warn)
        except NotAnIndex as exc:
            raise exc.as_error(url) from None

    def _warn(self, message: str) -> None:
        self._client.report(warning(Code.INDEX_IGNORED, message))
