"""What a repository reads indexes with. The targets of one run share these."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from accelpin.concurrency import Workers
from accelpin.index.listings import Listings
from accelpin.index.metadata import WheelReader
from accelpin.index.pages import PageParser
from accelpin.models.files import CoreMetadata, IndexLocation
from accelpin.network.client import NetworkClient
from accelpin.network.download import Downloads

if TYPE_CHECKING:
    from accelpin.index.shared import SharedPages

PREFETCH_THREADS = 32

Tags = tuple[str, ...]


class IndexReaders:
    """One client, with the pages, metadata and files that have been read through it."""

    def __init__(self, client: NetworkClient, targets: Sequence[Tags] = ()) -> None:
        """`targets` has the tags of each target that will ask for listings, if that is known."""
        self.client = client
        self.downloads = Downloads(client)
        self.wheels = WheelReader(client, self.downloads)
        self.sdist_metadata: dict[Hashable, CoreMetadata] = {}
        self.workers = Workers(0)
        # While the cache answers, prefetching has no waiting time to fill.
        client.on_connect(partial(self.workers.grow, PREFETCH_THREADS))
        self._targets = set(targets)
        self._pages: SharedPages | None = None
        self._listings: dict[Hashable, Listings] = {}

    def listings(self, tags: Tags, public: tuple[IndexLocation, ...]) -> Listings:
        """Return the listings for the target with these tags."""
        if (tags, public) not in self._listings:
            self._listings[tags, public] = self._new_listings(tags, public)
        return self._listings[tags, public]

    def close(self) -> None:
        self.workers.close()

    def _new_listings(self, tags: Tags, public: Sequence[IndexLocation]) -> Listings:
        if len(self._targets) < 2 or tags not in self._targets:
            return Listings(self.client, PageParser(tags), public)
        from accelpin.index.shared import SharedPages, TargetListings  # slow to import

        if self._pages is None:
            self._pages = SharedPages(self.client, sorted(set().union(*self._targets)))
        return TargetListings(self.client, tags, public=public, pages=self._pages)


class SharedReaders:
    """The readers of a run that resolves one request for several targets."""

    def __init__(self, targets: Sequence[Tags]) -> None:
        self._targets = targets
        self._readers: dict[Hashable, IndexReaders] = {}

    def get(self, settings: Hashable, open_client: Callable[[], NetworkClient]) -> IndexReaders:
        """Return the readers for one set of network settings and credentials."""
        if settings not in self._readers:
            self._readers[settings] = IndexReaders(open_client(), self._targets)
        return self._readers[settings]
