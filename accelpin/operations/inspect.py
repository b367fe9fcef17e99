"""Inspect: what a wheel or an installed package is built for, and whether the rules allow it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name, parse_wheel_filename

from accelpin.config.options import Options
from accelpin.environment.installed import InstalledFiles, wheel_tags
from accelpin.index.links import hash_in
from accelpin.index.metadata import damaged
from accelpin.models.distribution import Distribution
from accelpin.models.errors import InvalidMetadataError, UsageError, usage_error
from accelpin.models.findings import Code, error, suggest
from accelpin.models.urls import SafeUrl, is_url
from accelpin.network.download import Downloads
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.evidence import families, identify
from accelpin.policy.inspection import Inspection
from accelpin.policy.provenance import installed_distribution
from accelpin.repository import open_client
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, open_session
from accelpin.wheel.archive import InvalidArchiveError
from accelpin.wheel.distribution import open_distribution

_FEW_PACKAGES = 8  # an error lists the installed packages up to this number


def inspect(runtime: Runtime, options: Options, subjects: Sequence[str]) -> list[Inspection]:
    """Each subject is the path or URL of a wheel, or the name of an installed package."""
    with open_session(runtime, options, Access.READ) as session:
        downloads = Downloads(open_client(session))
        inspections = []
        with runtime.reporter.activity("Inspecting"):
            for text in subjects:
                if is_url(text) or text.endswith(".whl") or os.sep in text:
                    inspections.append(_inspect_wheel(session, downloads, text))
                else:
                    inspections.append(_inspect_installed(session, text))
        return inspections


def _inspect_installed(session: Session, name: str) -> Inspection:
    installed = session.environment.installed
    package = installed.get(canonicalize_name(name))
    if package is None:
        hint = "give the path or URL of a wheel"
        if 0 < len(installed) <= _FEW_PACKAGES:
            hint = suggest(name, installed)
        raise usage_error(f"{name} is not installed in the target", hint)
    distribution = installed_distribution(package, InstalledFiles())
    return _inspect(session, distribution, str(package.info.parent), wheel_tags(package))


def _inspect_wheel(session: Session, downloads: Downloads, location: str) -> Inspection:
    url = SafeUrl.from_location(location)
    try:
        _, _, _, tags = parse_wheel_filename(url.filename)
    except ValueError as exc:
        raise usage_error(f"{url.display}: {exc}", "name a wheel") from None
    if url.is_local and not url.path.is_file():
        message = f"{url.display} does not exist"
        raise UsageError(error(Code.MISSING_PATH, message, hint="check the path"))
    download = downloads.get(url, hash_in(url.fragment))
    try:
        with open_distribution(download.path) as distribution:
            return _inspect(session, distribution, url.display, sorted(map(str, tags)))
    except (InvalidArchiveError, InvalidMetadataError) as exc:
        raise damaged(url, exc) from None


def _inspect(
    session: Session, distribution: Distribution, location: str, tags: Sequence[str]
) -> Inspection:
    assert distribution.metadata and distribution.contents and distribution.libraries
    policy = session.policy
    metadata = distribution.metadata
    version = (
        distribution.version if distribution.version and distribution.label else metadata.version
    )
    build = policy.build_of(version.local)
    if build is None and (evidence := identify(policy, distribution.contents())):
        build = evidence.build
    evaluator = Evaluator.for_sdk(policy, session.platform.sdk, session.environment)
    objections = evaluator.objections(
        replace(distribution, dependencies=policy.dependencies(metadata))
    )
    libraries = distribution.libraries()
    return Inspection(
        name=metadata.name,
        version=version,
        location=location,
        tags=tuple(tags),
        is_compatible=not tags or not set(tags).isdisjoint(session.target.tags),
        build=build,
        library_count=len(libraries),
        links=families(policy, libraries),
        platform=policy.platform,
        objections=tuple(objections),
    )
