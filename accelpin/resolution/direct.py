"""Requirements that name a URL or a path: the rules hold for them too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.model.errors import BadInput
from accelpin.model.files import IndexFile
from accelpin.model.findings import Code
from accelpin.model.requirements import Wanted, missing_path
from accelpin.model.target import Installed
from accelpin.model.urls import SafeUrl
from accelpin.policy.rewrite import Refusal, foreign_address, wrong_source
from accelpin.resolution.problem import Problem
from accelpin.resolution.shelf import Shelf


def name_all(problem: Problem, lines: Sequence[Wanted]) -> tuple[Wanted, ...]:
    """Learn the names of bare folders and archives, after checking that every path exists."""
    missing = list(filter(None, map(missing_path, lines)))
    if missing:
        raise BadInput(*missing)
    return tuple(
        line if line.name else replace(line, name=problem.catalog.locate(line).name)
        for line in lines
    )


def is_from(installed: Installed, url: SafeUrl) -> bool:
    """Whether a package was installed from this very place."""
    recorded = (installed.direct_url or {}).get("url")
    return str(url) in (recorded, installed.receipt.url if installed.receipt else None)


def check_place(shelf: Shelf, name: NormalizedName, url: SafeUrl, own: bool) -> Refusal | None:
    """Refuse a location for a pinned or kept package. `own` means the user's line names it."""
    kept = shelf.problem.environment.kept(name)
    if kept:
        return protected(kept)
    return foreign_address(shelf.problem.policy, name, url) or check_source(shelf, name, url, own)


def protected(kept: Installed) -> Refusal:
    reason = f"it would replace the installed {kept}, which is part of the stack"
    return Refusal(Code.STACK_PROTECTED, reason, "if that is intended, pass --upgrade-stack")


def check_source(shelf: Shelf, name: NormalizedName, url: SafeUrl, own: bool) -> Refusal | None:
    """A local file is a place that the user names. A remote one must be the source's."""
    pin = shelf.problem.policy.pin(name)
    if pin is None or (own and url.is_local):
        return None
    source = shelf.source(name)
    if any(place.url.holds(url) for place in source.places):
        return None
    if not url.is_local and any(file.url.holds(url) for file in shelf.listing(name).files):
        return None
    return wrong_source(name, source, pin, url)


def check_file(shelf: Shelf, file: IndexFile) -> Refusal | None:
    """Refuse a located file that the shelf would not have offered."""
    sdk = shelf.lineup.other_sdk(file.name, file.version)
    if sdk and shelf.problem.policy.pin(file.name):
        reason = f"{file.filename} is for SDK {sdk}, not {shelf.lineup.sdk}"
        return Refusal(Code.FOREIGN_BUILD, reason, "use the build for this SDK, or check --sdk")
    if shelf.vet(file):
        return None
    rejection = shelf.rejected[file]
    pinned = shelf.problem.policy.pin(file.name)
    hint = f"ask for plain {file.name}" if pinned else "use another build of it"
    return Refusal(rejection.code, f"{file.filename} {rejection.reason}", hint)
