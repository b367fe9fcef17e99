"""List: the installed packages, each with the origin that a record of its install shows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.config.options import Options
from accelpin.environment.installed import scan
from accelpin.install.adaptations import Adaptation, read_adaptations
from accelpin.models.errors import UsageError
from accelpin.models.files import DIRECT
from accelpin.models.findings import Severity
from accelpin.models.inventory import Inventory, ListedPackage, PackageOrigin
from accelpin.models.metadata import fields_of, requirements_of
from accelpin.models.reporter import Reporter
from accelpin.models.rules import ShimRule
from accelpin.models.secrets import Secrets
from accelpin.models.target import InstalledPackage
from accelpin.models.urls import SafeUrl, is_url
from accelpin.runtime import Runtime
from accelpin.session import open_environment
from accelpin.shims import manifest

Installed = Mapping[NormalizedName, InstalledPackage]


def list_packages(runtime: Runtime, options: Options) -> Inventory:
    """Read the environment. This needs no platform and no network."""
    with open_environment(runtime, options, changing=False) as access:
        destination = access.destination
        directories = destination.sites if destination.is_elsewhere else destination.search_path
        installed = scan(directories)
        adaptations: dict[str, Adaptation] = {}
        for directory in reversed(directories):  # as for packages, the first directory wins
            adaptations.update(read_adaptations(directory))
        shims = _installed_shims(installed, runtime.reporter)

    # pip records a token in a URL's path as it is. The variable that had it may still be set.
    secrets = Secrets()
    for variable, value in runtime.environ.items():
        secrets.add_variable(variable, value)
    target = destination.target
    graph = _dependency_graph(installed, target.markers)
    packages = [
        _describe(package, graph[name], adaptations.get(name), secrets)
        for name, package in sorted(installed.items())
    ]
    skipped = {
        name: adaptation.changes
        for name, adaptation in sorted(adaptations.items())
        if adaptation.version is None and name not in installed
    }
    return Inventory(
        python=target.python,
        python_version=target.version,
        packages=tuple(packages),
        skipped=skipped,
        shims=shims,
    )


def _describe(
    package: InstalledPackage,
    dependencies: set[NormalizedName],
    adaptation: Adaptation | None,
    secrets: Secrets,
) -> ListedPackage:
    record = package.record
    previous = package.previous_record
    adapted: tuple[str, ...] = ()
    if adaptation and adaptation.version == str(package.version) and not previous:
        adapted = adaptation.changes
    for name, replacement in record.adapted.items() if record else ():
        outcome = f"replaced by {replacement}" if replacement else "dropped"
        adapted += (secrets.redact(f"its dependency on {name} is {outcome}"),)
    licenses = fields_of(package.metadata.headers).get("license-expression")
    return ListedPackage(
        name=package.name,
        version=package.version,
        location=str(package.location),
        installer=_installer(package),
        origin=_origin(package, secrets),
        requested=(package.info / "REQUESTED").exists(),
        dependencies=tuple(sorted(dependencies)),
        license=licenses[0] if licenses else None,
        accel=_text(record.accel) if record else None,
        adapted=adapted,
        replaced=_text(previous.version) if previous else None,
    )


def _installer(package: InstalledPackage) -> str | None:
    """INSTALLER says pip after accelpin's install, and often in a conda package too."""
    if package.record:
        return "accelpin"
    return "conda" if package.is_from_conda else package.installer or None


def _origin(package: InstalledPackage, secrets: Secrets) -> PackageOrigin:
    """pip and uv record no origin for a package from an index, and none is guessed."""
    record = package.record
    downloaded_from = _text(record.downloaded_from) if record else None
    if downloaded_from and not is_url(downloaded_from):
        downloaded_from = str(SafeUrl.from_path(downloaded_from))
    downloaded_from = _safe_url(downloaded_from, secrets)
    if record and not package.direct_url:
        sha256 = _text(record.sha256)
        return PackageOrigin(
            source=_text(record.source),
            url=_safe_url(record.url, secrets),
            hashes=(("sha256", sha256),) if sha256 else (),
            downloaded_from=downloaded_from,
        )
    # In a conda package, direct_url.json names a directory of the machine that built it.
    if package.direct_url and not package.is_from_conda:
        return replace(_direct_origin(package.direct_url, secrets), downloaded_from=downloaded_from)
    return PackageOrigin()


def _direct_origin(direct_url: Mapping[str, Any], secrets: Secrets) -> PackageOrigin:
    """Read direct_url.json (PEP 610). Any tool may have written it, so no type is assumed."""
    url = _safe_url(direct_url.get("url"), secrets)
    if url is None:
        return PackageOrigin()
    archive = _table(direct_url.get("archive_info"))
    repository = _table(direct_url.get("vcs_info"))
    algorithm, _, digest = str(archive.get("hash", "")).partition("=")  # the older form
    hashes = {algorithm: digest, **_table(archive.get("hashes"))}
    return PackageOrigin(
        source=DIRECT,
        url=url,
        hashes=tuple(sorted((name, value) for name, value in hashes.items() if _text(value))),
        commit=_text(repository.get("commit_id")),
        vcs=_text(repository.get("vcs")),
        editable=_table(direct_url.get("dir_info")).get("editable") is True,
    )


def _safe_url(value: object, secrets: Secrets) -> str | None:
    if not isinstance(value, str) or not is_url(value):
        return None
    address = SafeUrl.parse(value).bare.address
    try:
        urlsplit(address)
    except ValueError:
        return None
    return secrets.mask(address)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _dependency_graph(
    installed: Installed, markers: Mapping[str, str]
) -> dict[NormalizedName, set[NormalizedName]]:
    """Return each package's installed dependencies, with the extras that other packages require."""
    graph: dict[NormalizedName, set[NormalizedName]] = {name: set() for name in installed}
    pending = [(name, "") for name in installed]
    seen = set()
    while pending:
        name, extra = pending.pop()
        if (name, extra) in seen:
            continue
        seen.add((name, extra))
        requirements, _ = requirements_of(installed[name].metadata, markers, extra)
        for requirement in requirements:
            dependency = canonicalize_name(requirement.name)
            if dependency not in installed:
                continue
            pending += [(dependency, canonicalize_name(extra)) for extra in requirement.extras]
            if dependency != name:
                graph[name].add(dependency)
    return graph


def _installed_shims(installed: Installed, reporter: Reporter) -> tuple[ShimRule, ...]:
    package = installed.get(manifest.PACKAGE)
    try:
        return manifest.read_installed_shims(package.info) if package else ()
    except UsageError as exc:
        reporter.report(*(replace(f, severity=Severity.WARNING) for f in exc.findings))
        return ()
