"""Warn about installed packages that were built from source with another version of the anchor."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.findings import Code, Finding, warning
from accelpin.models.target import InstalledPackage
from accelpin.resolution.graph import Candidate
from accelpin.resolution.problem import Problem


def outdated_builds(
    problem: Problem, chosen: Mapping[NormalizedName, Candidate]
) -> Iterator[Finding]:
    """Name each such package that stays, if the run replaces the anchor or asks for it."""
    anchor = problem.policy.anchor
    if anchor is None or problem.for_build:
        return
    old = problem.environment.installed.get(anchor)
    new = chosen.get(anchor) or old
    if old is None or new is None:
        return
    is_replaced = new.version != old.version
    for name, package in sorted(problem.environment.installed.items()):
        candidate = chosen.get(name)
        if (candidate and candidate.file) or not (candidate or is_replaced):
            continue
        built_with = _built_with(problem, package, old) if is_replaced else _recorded(package)
        if built_with and built_with != str(new.version):
            message = (
                f"the installed {package} was built from source with {anchor} {built_with}, "
                f"and may fail with {anchor} {new.version}"
            )
            hint = f"build it again: accelpin install {_rebuild_arguments(package)}"
            yield warning(Code.BREAKS_INSTALLED, message, package=name, hint=hint)


def _recorded(package: InstalledPackage) -> str | None:
    return package.record.built_with if package.record else None


def _built_with(
    problem: Problem, package: InstalledPackage, anchor: InstalledPackage
) -> str | None:
    """If an older record does not say, a source build that requires the anchor counts."""
    record = package.record
    if record is None or record.built_with is not None:
        return _recorded(package)
    required = {canonicalize_name(r.name) for r in problem.policy.dependencies(package.metadata)}
    if anchor.name in required and not record.url.endswith(".whl"):
        return str(anchor.version)
    return None


def _rebuild_arguments(package: InstalledPackage) -> str:
    origin = package.direct_url or {}
    url = str(origin.get("url", ""))
    if not url:
        requirement = ["--no-binary", package.name, f"{package.name}=={package.version}"]
        return shlex.join(["--force-reinstall", "--no-deps", *requirement])
    if "vcs_info" in origin:
        url = f"git+{url}@{origin['vcs_info'].get('commit_id', 'HEAD')}"
    if origin.get("subdirectory"):
        url += f"#subdirectory={origin['subdirectory']}"
    is_editable = origin.get("dir_info", {}).get("editable")
    requirement = ["-e", url] if is_editable else [f"{package.name} @ {url}"]
    return shlex.join(["--force-reinstall", "--no-deps", *requirement])
