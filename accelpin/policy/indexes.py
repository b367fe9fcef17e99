"""Which indexes and --find-links locations may serve the packages that have no source binding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from urllib.parse import unquote

from accelpin.models.findings import Code, Finding, Origin, error, note, warning
from accelpin.models.requirements import Option
from accelpin.models.rules import BuildKind
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.policy.rules import Policy

INDEX_OPTIONS = ("index-url", "extra-index-url", "find-links")
FIRST_INDEX = "first-index"  # the name of an option that stands for uv's way of searching


@frozen
class Indexes:
    """The result of pip's index options."""

    primary: Option | None = None  # None means pip's default index
    extra: tuple[Option, ...] = ()
    links: tuple[Option, ...] = ()
    disabled: bool = False
    first_only: bool = False  # a package comes only from the first index that has it
    # Each extra index that an --index-url has removed, with the origin of that --index-url.
    discarded: tuple[tuple[Option, Origin], ...] = field(default=(), compare=False)

    def then(self, options: Iterable[Option], resets: bool) -> Indexes:
        """Apply more options. With `resets`, as in a file, --index-url clears the extra indexes."""
        result = self
        for option in options:
            if option.name == "no-index":
                result = replace(result, disabled=True)
            elif option.name == FIRST_INDEX:
                result = replace(result, first_only=True)
            elif option.name == "find-links":
                result = replace(result, links=(*result.links, option))
            elif option.name == "extra-index-url":
                result = replace(result, extra=(*result.extra, option))
            elif option.name == "index-url" and resets:
                discarded = (*result.discarded, *((extra, option.origin) for extra in result.extra))
                result = replace(result, primary=option, extra=(), discarded=discarded)
            elif option.name == "index-url":
                result = replace(result, primary=option)
        return result

    @property
    def findings(self) -> tuple[Finding, ...]:
        """A warning for each discarded extra index that would otherwise have been used."""
        if self.disabled:
            return ()
        in_use = {option.value.rstrip("/") for option in (self.primary, *self.extra) if option}
        return tuple(
            warning(
                Code.INDEX_IGNORED,
                f"--index-url discards the extra index from {extra.origin}, as it does in pip",
                origin=origin,
                hint="put --extra-index-url after --index-url to keep it",
            )
            for extra, origin in self.discarded
            if extra.value.rstrip("/") not in in_use
        )


def filter_index_options(
    policy: Policy, options: Sequence[Option], strict: bool, explicit: bool = False
) -> tuple[list[Option], list[Finding]]:
    """Return the options to use, and a finding for each one that is left out.

    A vendor's index is never used for ordinary packages. Another platform's index is an error if
    `strict`, and a warning otherwise. An `explicit` --index-url, which does not come from a
    requirements file, stays even if a source was moved to the same URL: one mirror may serve both.
    """
    kept = []
    findings = []
    for option in options:
        finding = None
        if option.name in INDEX_OPTIONS:
            finding = _check_index(policy, option, strict=strict, explicit=explicit)
        if finding:
            findings.append(finding)
        elif option.inline:
            findings.append(_inline_option(option))
        else:
            kept.append(option)
    return kept, findings


def build_served(policy: Policy, url: SafeUrl) -> BuildKind | None:
    """Return the kind of build that the index at a URL is known to serve."""
    if url.is_local:
        return None  # a directory's name proves nothing, and each file in it is evaluated anyway
    host_and_path = unquote(url.address.partition("://")[2].partition("?")[0]).lower()
    return next((build for build in policy.rules.builds if host_and_path in build.indexes), None)


def _check_index(policy: Policy, option: Option, *, strict: bool, explicit: bool) -> Finding | None:
    url = SafeUrl.from_location(option.value)
    build = build_served(policy, url)
    if build and not policy.is_native(build):
        return _foreign_index(option, build, strict)
    if build is None:
        may_be_a_source = url.is_local or (explicit and option.name == "index-url")
        if may_be_a_source or not _is_source(policy, url):
            return None
    reason = "accelpin uses a vendor's index only for the vendor packages"
    return note(Code.INDEX_IGNORED, f"{_format(option)} is ignored: {reason}", origin=option.origin)


def _is_source(policy: Policy, url: SafeUrl) -> bool:
    address = url.address.rstrip("/")
    return any(
        SafeUrl.from_location(source.url).address.rstrip("/") == address
        for source in policy.rules.sources
        if source.url
    )


def _foreign_index(option: Option, build: BuildKind, strict: bool) -> Finding:
    message = f"{_format(option)} serves {build.title} builds, which are not for this platform"
    if not strict:
        return warning(Code.INDEX_IGNORED, f"{message}; it is ignored", origin=option.origin)
    hint = "remove it: accelpin gets the vendor packages from this platform's own source"
    return error(Code.FOREIGN_INDEX, message, origin=option.origin, hint=hint)


def _inline_option(option: Option) -> Finding:
    message = f"{_format(option)} has no effect on a requirement's line; pip ignores it silently"
    hint = "put it on a line of its own, or use --source for a vendor package"
    return warning(Code.AMBIGUOUS_LINE, message, origin=option.origin, hint=hint)


def _format(option: Option) -> str:
    return f"--{option.name} {option.value}".strip()
