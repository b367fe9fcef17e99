"""`accelpin inspect`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name, parse_wheel_filename

from accelpin.cli.call import Call
from accelpin.cli.context import Context
from accelpin.cli.job import Job
from accelpin.environment.installed import InstalledFiles, wheel_tags
from accelpin.index.links import hash_in
from accelpin.index.metadata import damaged
from accelpin.models.errors import InvalidMetadataError, PolicyError, UsageError
from accelpin.models.files import Contents, CoreMetadata, Library
from accelpin.models.findings import Code, error, join_first, suggest
from accelpin.models.metadata import parse_metadata
from accelpin.models.requirements import Request
from accelpin.models.urls import SafeUrl, is_url, redact
from accelpin.policy import evidence as evidence_rules
from accelpin.policy.rules import Policy
from accelpin.reporting.install_report import as_json
from accelpin.wheel.archive import InvalidArchiveError, open_wheel

JSON_FORMAT = 1


def run(call: Call) -> int:
    if not call.arguments:
        hint = "give a wheel's path or URL, or an installed package's name"
        raise UsageError(error(Code.USAGE, "there is nothing to inspect", hint=hint))
    context = Job(call, ()).context
    with call.console.busy("Inspecting"):
        reports = [_inspect(context, text) for text in call.arguments]
    if call.given.last("format") == "json":
        call.console.document(as_json({"version": JSON_FORMAT, "wheels": reports}))
    else:
        call.console.data(line for report in reports for line in _lines(report))
    return PolicyError.status if any(report["verdict"] == "refused" for report in reports) else 0


def _inspect(context: Context, text: str) -> dict[str, Any]:
    if not (is_url(text) or text.endswith(".whl") or os.sep in text):
        installed = context.environment.installed
        package = installed.get(canonicalize_name(text))
        if package is None:
            hint = (
                suggest(text, installed) if 0 < len(installed) < 9 else "give a wheel's path or URL"
            )
            raise UsageError(error(Code.USAGE, f"{text} is not installed in the target", hint=hint))
        disk, location = InstalledFiles(), str(package.info.parent)
        facts = package.metadata, disk.contents(package), disk.libraries(package)
        return _report(context, location, wheel_tags(package), *facts)
    url = SafeUrl.from_location(text)
    try:
        name, version, _, tags = parse_wheel_filename(url.filename)
    except ValueError as exc:
        raise UsageError(error(Code.USAGE, f"{url.display}: {exc}", hint="name a wheel")) from None
    if url.is_local and not url.path.is_file():
        raise UsageError(
            error(Code.MISSING_PATH, f"{url.display} does not exist", hint="check the path")
        )
    download = context.warehouse(Request()).downloads.get(url, hash_in(url.fragment))
    try:
        with open_wheel(download.path) as wheel:
            metadata = parse_metadata(wheel.headers(name))
            metadata = replace(metadata, version=version) if version.local else metadata
            facts = metadata, wheel.contents(), wheel.libraries(context.scratch)
    except (InvalidArchiveError, InvalidMetadataError) as exc:
        raise damaged(url, exc) from None
    return _report(context, url.display, sorted(map(str, tags)), *facts)


def _report(
    context: Context,
    location: str,
    tags: Sequence[str],
    metadata: CoreMetadata,
    contents: Contents,
    libraries: Sequence[Library],
) -> dict[str, Any]:
    policy = context.policy
    signs = evidence_rules.identify(policy, contents)
    build = policy.build_of(metadata.version.local) or (signs.build if signs else None)
    evidence = list(_evidence(policy, metadata, contents, libraries))
    outcome = (
        "refused" if any(firm for firm, _ in evidence) else "warning" if evidence else "accepted"
    )
    return {
        "name": metadata.name,
        "version": str(metadata.version),
        "place": redact(location),
        "tags": list(tags),
        "fits": not tags or not set(tags).isdisjoint(context.target.tags),
        "build": build.title if build else None,
        "libraries": len(libraries),
        "links": evidence_rules.families(policy, libraries),
        "accel": policy.platform,
        "verdict": outcome,
        "evidence": [text for _, text in evidence],
    }


def _evidence(
    policy: Policy, metadata: CoreMetadata, contents: Contents, libraries: Sequence[Library]
) -> Iterator[tuple[bool, str]]:
    """Yield what each tier has against a wheel, and whether that refuses it."""
    name, version = metadata.name, metadata.version
    own = policy.build_of(version.local)
    if (denial := policy.denial(name)) and not (own and policy.is_native(own) and not own.portable):
        yield True, f"name: denied by {denial}: {denial.reason}"
    if build := policy.foreign_label(name, version.local):
        yield True, f"label: +{version.local} is that of a {build.title} build"
    needed = (canonicalize_name(dependency.name) for dependency in policy.dependencies(metadata))
    if denied := [n for n in needed if policy.denial(n) and not policy.optional(name, n)]:
        yield True, f"metadata: it requires {join_first(denied, 3)}"
    if found := evidence_rules.of_wheel(policy, name, version, contents, lambda: libraries):
        doubt = "" if found.conclusive else ", probably optional"
        yield found.conclusive, f"files: {found.build.title} code{doubt}: {found.reason}"


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['name']} {report['version']} ({report['place']})"
    fit = "" if report["fits"] else " (not the target)"
    yield f"  for: {', '.join(report['tags']) or 'no tags are recorded'}{fit}"
    yield f"  build: {report['build'] or 'no label or mark of a platform'}"
    linked = (
        ""
        if report["links"] or not report["libraries"]
        else "; none links to a GPU or BLAS library"
    )
    yield f"  shared libraries: {report['libraries']}{linked}"
    yield from (f"  {title}: {', '.join(names)}" for title, names in report["links"].items())
    yield f"  verdict on {report['accel']}: {report['verdict']}"
    yield from (f"    {line}" for line in report["evidence"])
