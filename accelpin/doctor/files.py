"""Find the missing files of vendor packages, and files that another package has overwritten.

For speed, only the files that several packages own are hashed, and only the files of vendor
packages are checked for existence.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import NormalizedName

from accelpin.doctor.fixes import REPAIR
from accelpin.environment.installed import is_intact, recorded_files
from accelpin.models.filenames import is_module
from accelpin.models.findings import join_first
from accelpin.models.health import ERROR, OK, WARNING, Diagnostic
from accelpin.models.target import Environment, InstalledPackage, Provenance
from accelpin.policy.rules import Policy

Owners = Mapping[tuple[Path, str], Sequence[NormalizedName]]  # by site directory and RECORD path


def damaged_files(policy: Policy, environment: Environment) -> list[Diagnostic]:
    """Report each package whose files are missing or overwritten."""
    files = {name: recorded_files(package) for name, package in environment.installed.items()}
    owners: dict[tuple[Path, str], list[NormalizedName]] = {}
    for name, paths in files.items():
        site = environment.installed[name].info.parent
        for path in paths:
            owners.setdefault((site, path), []).append(name)
    diagnostics = []
    for name, package in sorted(environment.installed.items()):
        is_leftover = name not in environment.stack and policy.denial(name)
        if is_leftover or not environment.usable(name):
            continue  # it is reported by another check
        diagnostic = _check_package(policy, environment, package, files=files[name], owners=owners)
        if diagnostic:
            diagnostics.append(diagnostic)
    return diagnostics or [Diagnostic("files", OK, "no files are missing or overwritten")]


def _check_package(
    policy: Policy,
    environment: Environment,
    package: InstalledPackage,
    *,
    files: Mapping[str, str],
    owners: Owners,
) -> Diagnostic | None:
    name = package.name
    site = package.info.parent
    vendor_package = environment.stack.get(name)
    missing = []
    overwritten = []
    for path, file_hash in files.items():
        if not file_hash:
            continue
        if vendor_package and not os.path.lexists(f"{site}/{path}"):
            missing.append(path)
        if len(owners[site, path]) > 1 and not is_intact(site / path, file_hash):
            overwritten.append(path)
    conda_package = package.conda_package() if missing or overwritten else None
    if conda_package and package.is_from_conda:
        # RECORD is from the build. conda may have left files out, or put them in another package.
        missing = [path for path in missing if path in conda_package.files]
        overwritten = [path for path in overwritten if path in conda_package.files]
    others = sorted({owner for path in overwritten for owner in owners[site, path]} - {name})

    if missing:
        message = f"{package} is missing {join_first(missing, 2)}"
        cause = "the files were deleted, perhaps by uninstalling a package that shared them"
    elif any(map(_is_code, overwritten)) and not policy.content_allowance(name):
        message = f"{package}: {join_first(overwritten, 2)}"
        cause = f"overwritten by {join_first(others)}"
    else:
        return None

    if conda_package and package.is_from_conda:
        fix = f"conda install --force-reinstall {conda_package.name}"
        return Diagnostic("files", WARNING, message, cause=cause, fix=fix)
    source_is_unknown = (
        vendor_package is not None
        and vendor_package.provenance is not Provenance.VERIFIED
        and not package.record
    )
    if source_is_unknown:
        fix = f"reinstall your own build of {name}"
        return Diagnostic("files", WARNING, message, cause=cause, fix=fix)
    if vendor_package or any(policy.denial(other) for other in others):
        return Diagnostic(
            check="files",
            status=ERROR,
            message=message,
            cause=cause,
            fix=REPAIR,
            install=(f"{name}=={package.version}",),
            damaged=(name,),
        )
    reinstall = f"accelpin install --force-reinstall --no-deps {name}"
    fix = f"keep one: accelpin uninstall {' '.join(others)}; {reinstall}"
    return Diagnostic("files", WARNING, message, cause=cause, fix=fix)


def _is_code(path: str) -> bool:
    """Many wheels include a tests directory or a licence by mistake, which is harmless."""
    return is_module(path) or (path.endswith(".py") and "/" not in path)
