"""Requirements that name a URL or a path: the rules hold for them too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, parse_wheel_filename

from accelpin.model.errors import BadInput
from accelpin.model.files import IndexFile
from accelpin.model.findings import Code, Finding, error
from accelpin.model.requirements import Wanted
from accelpin.model.target import Installed
from accelpin.model.urls import SafeUrl
from accelpin.policy.rewrite import Refusal
from accelpin.resolve.problem import Problem
from accelpin.resolve.shelf import Shelf


def name_all(problem: Problem, lines: Sequence[Wanted]) -> tuple[Wanted, ...]:
    """Learn the names of bare folders and archives, after checking that every path exists."""
    missing = [_missing(line, line.url) for line in lines if line.url and _is_gone(line.url)]
    if missing:
        raise BadInput(*missing)
    return tuple(
        line if line.name else replace(line, name=problem.catalog.locate(line).name)
        for line in lines
    )


def _is_gone(url: SafeUrl) -> bool:
    try:
        return url.is_local and not url.path.exists()
    except (OSError, ValueError):
        return True


def _missing(line: Wanted, url: SafeUrl) -> Finding:
    hint = "check the path"
    if line.name and "@" in line.text:
        hint = f"if the line comes from `pip freeze` on another machine, write just {line.name}"
    message = f"{url.shown} does not exist"
    return error(Code.MISSING_PATH, message, origin=line.origin, package=line.name, hint=hint)


def specifier_of(line: Wanted) -> SpecifierSet:
    """Return what a line says about the version, counting a wheel's file name."""
    if line.url and line.url.filename.endswith(".whl"):
        try:
            return SpecifierSet(f"=={parse_wheel_filename(line.url.filename)[1]}")
        except ValueError:
            pass  # the catalog words that
    return line.specifier


def is_from(installed: Installed, url: SafeUrl) -> bool:
    """Whether a package was installed from this very place."""
    recorded = (installed.direct_url or {}).get("url")
    return str(url) in (recorded, installed.receipt.url if installed.receipt else None)


def check_place(shelf: Shelf, name: NormalizedName, url: SafeUrl, own: bool) -> Refusal | None:
    """Refuse a location for a pinned or kept package. `own` means the user's line names it.

    A file on the user's disk is a place that the user names. A remote one must be the source's.
    """
    problem = shelf.problem
    if kept := problem.environment.kept(name):
        reason = f"it would replace the installed {kept}, which is part of the stack"
        return Refusal(Code.STACK_PROTECTED, reason, "if that is intended, pass --upgrade-stack")
    pin = problem.policy.pin(name)
    if pin is None or (own and url.is_local):
        return None
    source = shelf.source(name)
    if any(place.url.holds(url) for place in source.places):
        return None
    if not url.is_local and any(file.url.holds(url) for file in shelf.listing(name).files):
        return None
    way = f"--source {name}=URL" if url.filename.endswith(".whl") else "a local copy"
    return Refusal(
        Code.WRONG_SOURCE,
        f"{name} comes only from the source {source}, by {pin}",
        f"ask for plain {name}; if you trust that place, name it with {way}",
    )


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
