"""Cache: where it is, what it holds, and pruning or emptying it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from accelpin.cache import store
from accelpin.cache.prune import prune
from accelpin.config.options import Options
from accelpin.config.settings import cache_directory, load_layers
from accelpin.models.values import entity
from accelpin.runtime import Runtime

DEFAULT_KEEP_DAYS = 30


@entity
class CacheUsage:
    directory: Path
    areas: Mapping[str, Sequence[int]]  # the size of each file

    @property
    def size(self) -> int:
        return sum(sum(sizes) for sizes in self.areas.values())


def locate_cache(runtime: Runtime, options: Options) -> Path:
    return cache_directory(load_layers(options.settings, runtime.environ))


def cache_usage(runtime: Runtime, options: Options) -> CacheUsage:
    directory = locate_cache(runtime, options)
    return CacheUsage(directory, store.usage(directory))


def prune_cache(runtime: Runtime, options: Options, keep_days: float | None) -> int:
    """Remove what has not been used for some days, and return its size."""
    before = cache_usage(runtime, options)
    prune(before.directory, DEFAULT_KEEP_DAYS if keep_days is None else keep_days)
    return max(0, before.size - cache_usage(runtime, options).size)


def clean_cache(runtime: Runtime, options: Options) -> CacheUsage:
    """Empty the cache, and return what it held."""
    usage = cache_usage(runtime, options)
    store.clean(usage.directory)
    return usage
