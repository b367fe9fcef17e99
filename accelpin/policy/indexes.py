"""Which indexes and link pages may serve the packages that no rule pins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from urllib.parse import unquote

from accelpin.models.findings import Code, Finding, error, note, warning
from accelpin.models.requirements import Option
from accelpin.models.rules import BuildKind
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.policy.rules import Policy

INDEX_OPTIONS = ("index-url", "extra-index-url", "find-links")


@frozen
class Indexes:
    """The outcome of pip's index options. No `primary` means pip's default."""

    primary: Option | None = None
    extra: tuple[Option, ...] = ()
    links: tuple[Option, ...] = ()
    disabled: bool = False
    findings: tuple[Finding, ...] = field(default=(), compare=False)

    def then(self, options: Iterable[Option], resets: bool) -> Indexes:
        """Apply more options. In a file, --index-url also `resets` the extra indexes."""
        result = self
        for option in options:
            if option.name == "no-index":
                result = replace(result, disabled=True)
            elif option.name == "find-links":
                result = replace(result, links=(*result.links, option))
            elif option.name == "extra-index-url":
                result = replace(result, extra=(*result.extra, option))
            elif option.name == "index-url":
                result = replace(result._reset(option) if resets else result, primary=option)
        return result

    def _reset(self, option: Option) -> Indexes:
        lost = [
            warning(
                Code.INDEX_IGNORED,
                f"--index-url discards the extra index from {extra.origin}, as it does in pip",
                origin=option.origin,
                hint="put --extra-index-url after --index-url to keep it",
            )
            for extra in self.extra
        ]
        return replace(self, extra=(), findings=(*self.findings, *lost))


def screen(
    policy: Policy, options: Sequence[Option], strict: bool, explicit: bool = False
) -> tuple[list[Option], list[Finding]]:
    """Take out the index options that name a vendor's source.

    A foreign one is an error if `strict`, and otherwise ignored. An `explicit` --index-url stays
    even if a source was moved to the same address: one mirror may well serve both.
    """
    kept, findings = [], []
    for option in options:
        finding = _judge(policy, option, strict, explicit)
        if finding:
            findings.append(finding)
        if not option.inline and (finding is None or finding.code is Code.SOURCE_MOVED):
            kept.append(option)
    return kept, findings


def _judge(policy: Policy, option: Option, strict: bool, explicit: bool) -> Finding | None:
    what, origin = f"--{option.name} {option.value}".strip(), option.origin
    if option.name in INDEX_OPTIONS:
        url = SafeUrl.from_location(option.value)
        build = build_served(policy, url)
        if build and not policy.is_native(build):
            message = f"{what} serves {build.title} builds, which are not for this platform"
            if not strict:
                return warning(Code.INDEX_IGNORED, f"{message}; it is ignored", origin=origin)
            hint = "remove it: accelpin takes the stack from this platform's own source"
            return error(Code.FOREIGN_INDEX, message, origin=origin, hint=hint)
        moved = next((s.id for s in policy.rules.sources if s.url and _same(s.url, url)), None)
        if moved and not build and option.name == "index-url" and explicit:
            message = f"the public index is also the source {moved}, so it serves every package"
            return warning(Code.SOURCE_MOVED, message, origin=origin)
        if build or (moved and not url.is_local):
            message = f"{what} changes nothing: a vendor's source serves only pinned packages"
            return note(Code.INDEX_IGNORED, message, origin=origin)
    if option.inline:
        message = f"{what} has no effect on a requirement's line; pip drops it silently"
        hint = "put it on a line of its own, or use --source for a pinned package"
        return warning(Code.AMBIGUOUS_LINE, message, origin=origin, hint=hint)
    return None


def _same(location: str, url: SafeUrl) -> bool:
    return SafeUrl.from_location(location).address.rstrip("/") == url.address.rstrip("/")


def build_served(policy: Policy, url: SafeUrl) -> BuildKind | None:
    """Return the kind of build that an address is known for."""
    if url.is_local:
        return None  # a folder's name proves nothing, and each file in it is judged anyway
    address = unquote(url.address.partition("://")[2].partition("?")[0]).lower()
    return next((build for build in policy.rules.builds if address in build.indexes), None)
