"""The public source of a run, from pip's settings, accelpin's, and the requirements files."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping, Sequence

from accelpin.cache.store import Cache
from accelpin.environment.pip_config import default_index
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC, IndexLayout, IndexLocation, Source
from accelpin.models.findings import Code, Finding, error
from accelpin.models.requirements import Option
from accelpin.models.urls import SafeUrl, is_url
from accelpin.models.values import frozen
from accelpin.policy.indexes import Indexes, screen
from accelpin.policy.rules import Policy


@frozen
class PublicSources:
    public: Source
    primary: Source  # what `public` means for a pinned name: no file can redirect it
    no_index: bool
    findings: tuple[Finding, ...]
    given: tuple[Option, ...]  # the indexes in use that do not come from pip's settings


def public_sources(
    policy: Policy,
    *,
    configured: Sequence[Option],
    given: Sequence[Option],
    in_files: Sequence[Option],
    cache: Cache,
    environ: Mapping[str, str],
) -> PublicSources:
    """Apply pip's settings, then the user's options, then the lines of requirements files."""
    from_settings, first = screen(policy, configured, strict=False, explicit=True)
    from_user, second = screen(policy, given, strict=True, explicit=True)
    from_files, third = screen(policy, in_files, strict=True)
    trusted = Indexes().then([*from_settings, *from_user], resets=False)
    chosen = trusted.then(from_files, resets=True)

    def main(indexes: Indexes) -> list[IndexLocation]:
        if chosen.disabled:
            return []
        if indexes.primary:
            return [_location(indexes.primary, IndexLayout.INDEX, extra=False)]
        return [IndexLocation(SafeUrl.parse(_default(cache, environ)), IndexLayout.INDEX)]

    extra = (
        []
        if chosen.disabled
        else [_location(o, IndexLayout.INDEX, extra=True) for o in chosen.extra]
    )
    links = [_location(option, IndexLayout.LINKS, extra=True) for option in chosen.links]
    return PublicSources(
        Source(PUBLIC, tuple(dict.fromkeys((*main(chosen), *extra, *links)))),
        Source(PUBLIC, tuple(main(trusted))),
        chosen.disabled,
        (*first, *second, *third, *chosen.findings),
        tuple(
            o for o in (chosen.primary, *chosen.extra, *chosen.links) if o and o not in configured
        ),
    )


def _location(option: Option, layout: IndexLayout, extra: bool) -> IndexLocation:
    url = SafeUrl.from_location(option.value)
    known = url.scheme in ("http", "https", "file") and bool(option.value)
    if not known or not (is_url(option.value) or layout is IndexLayout.LINKS or url.path.is_dir()):
        message = f"--{option.name} {option.value!r} is neither a URL nor a folder"
        hint = "begin it with https://, or check the path"
        raise UsageError(error(Code.INVALID_OPTION, message, origin=option.origin, hint=hint))
    return IndexLocation(url, layout, extra)


def _default(cache: Cache, environ: Mapping[str, str]) -> str:
    """Asking pip takes a process, so the answer is kept until pip changes."""
    spec = importlib.util.find_spec("pip")
    key = f"{spec.origin} {os.stat(spec.origin).st_mtime_ns}" if spec and spec.origin else ""
    url: str | None = cache.load("pip", key)
    if url is None:
        url = default_index(environ)
        cache.store("pip", key, url)
    return url
