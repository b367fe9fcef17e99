"""Choose the public indexes from pip's settings, the user's options and requirements files."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from accelpin.cache.store import Cache
from accelpin.environment.pip_config import default_index
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC, IndexLayout, IndexLocation, Source
from accelpin.models.findings import Code, Finding, error
from accelpin.models.requirements import Option
from accelpin.models.urls import SafeUrl, is_url
from accelpin.models.values import frozen
from accelpin.policy.indexes import Indexes, filter_index_options
from accelpin.policy.rules import Policy


@frozen
class PublicSources:
    """Where the packages that no rule binds to a source come from."""

    public: Source
    primary: Source  # for a package bound to `public`; a requirements file cannot change it
    no_index: bool
    findings: tuple[Finding, ...]
    given: tuple[Option, ...]  # the indexes in use that do not come from pip's settings


def with_index_urls(
    policy: Policy, command_line: Sequence[Option], of_layers: Sequence[Option]
) -> list[Option]:
    """Return the command line's options with the --index-url that applies. The last one wins.

    One that accelpin leaves out, such as PyTorch's CUDA index, must not cancel the user's mirror.
    So the result also has the earlier ones, back to the last that can be used.
    """
    given = [option for option in command_line if option.name == "index-url"]
    index_urls = list(of_layers)
    index_urls[-1:-1] = given[:-1]  # the highest layer has only the command line's last one
    selected: list[Option] = []
    for option in reversed(index_urls):
        selected.insert(0, option)
        usable, _ = filter_index_options(policy, [option], strict=True, explicit=True)
        if usable:
            break
    return [*(option for option in command_line if option.name != "index-url"), *selected]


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
    from_settings, settings_findings = _screen_pip_settings(policy, configured)
    from_user, user_findings = filter_index_options(policy, given, strict=True, explicit=True)
    from_files, file_findings = filter_index_options(policy, in_files, strict=True)
    before_files = Indexes().then([*from_settings, *from_user], resets=False)
    final = before_files.then(from_files, resets=True)

    indexes = []
    primary = []
    if not final.disabled:
        indexes = _in_search_order(final, _main_index(final, cache, environ), configured)
        primary.append(_main_index(before_files, cache, environ))
    links = [_location(option, IndexLayout.LINKS, extra=True) for option in final.links]
    public = [*links, *indexes] if final.first_only else [*indexes, *links]
    in_use = (final.primary, *final.extra, *final.links)
    return PublicSources(
        public=Source(PUBLIC, tuple(dict.fromkeys(public))),
        primary=Source(PUBLIC, tuple(primary)),
        no_index=final.disabled,
        findings=(*settings_findings, *user_findings, *file_findings, *final.findings),
        given=tuple(option for option in in_use if option and option not in configured),
    )


def _in_search_order(
    indexes: Indexes, main: IndexLocation, configured: Sequence[Option]
) -> list[IndexLocation]:
    """pip merges all indexes. uv asks the extra ones first, and stops where it finds a package."""
    if not indexes.first_only:
        return [main, *(_location(o, IndexLayout.INDEX, extra=True) for o in indexes.extra)]
    locations = []
    for option in sorted(indexes.extra, key=lambda option: option in configured):
        location = _location(option, IndexLayout.INDEX, extra=True)
        locations.append(replace(location, exclusive=True))
    return [*locations, main]


def _screen_pip_settings(
    policy: Policy, configured: Sequence[Option]
) -> tuple[list[Option], list[Finding]]:
    """An ignored extra index would be reported on every run, so that takes --verbose.

    `doctor` reports it too. An ignored index-url is always shown: another index is used instead.
    """
    kept = []
    findings = []
    for option in configured:
        usable, found = filter_index_options(policy, [option], strict=False, explicit=True)
        kept += usable
        findings += [replace(finding, is_repeat=option.name != "index-url") for finding in found]
    return kept, findings


def _main_index(indexes: Indexes, cache: Cache, environ: Mapping[str, str]) -> IndexLocation:
    if indexes.primary:
        return _location(indexes.primary, IndexLayout.INDEX, extra=False)
    return IndexLocation(SafeUrl.parse(pips_default_index(cache, environ)), IndexLayout.INDEX)


def _location(option: Option, layout: IndexLayout, extra: bool) -> IndexLocation:
    url = SafeUrl.from_location(option.value)
    if is_url(option.value):
        is_valid = url.scheme in ("http", "https", "file")
    else:
        is_valid = bool(option.value) and (layout is IndexLayout.LINKS or url.path.is_dir())
    if not is_valid:
        message = f"--{option.name} {option.value!r} is neither a URL nor a directory"
        hint = "start the URL with https://, or check the path"
        raise UsageError(error(Code.INVALID_OPTION, message, origin=option.origin, hint=hint))
    return IndexLocation(url, layout, extra)


def pips_default_index(cache: Cache, environ: Mapping[str, str]) -> str:
    """Asking pip starts a process, so the answer is cached until pip changes."""
    spec = importlib.util.find_spec("pip")
    key = f"{spec.origin} {os.stat(spec.origin).st_mtime_ns}" if spec and spec.origin else ""
    url: str | None = cache.load("pip", key)
    if url is None:
        url = default_index(environ)
        cache.store("pip", key, url)
    return url
