"""Check the packages and channels that conda itself would install from an environment file."""

from __future__ import annotations

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.findings import Code, Finding, Severity, error
from accelpin.models.requirements import CondaLine
from accelpin.models.rules import BuildKind, SourceBinding
from accelpin.policy import rejections
from accelpin.policy.rules import Policy

_MOVE_TO_PIP = "list it under `pip:` and install that section with accelpin"


def check_conda_line(policy: Policy, line: CondaLine) -> Finding | None:
    """Return what is wrong with a conda package or channel on this platform, if anything."""
    name = policy.rules.conda.renames.get(line.name) or canonicalize_name(line.name)
    if not policy.is_allowed_by_user(name):
        for build in policy.foreign_builds:
            if finding := _check_foreign(policy, line, name, build):
                return finding
    if not line.name:
        return None
    if denial := policy.denial(name):
        return rejections.denied(name, denial).finding(line.name, line.origin)
    if binding := policy.binding(name):
        return _wrong_source(policy, line, name, binding)
    return None


def _check_foreign(
    policy: Policy, line: CondaLine, name: NormalizedName, build: BuildKind
) -> Finding | None:
    hint = "remove it"
    if line.name in build.conda_packages:
        code = Code.DENIED_PACKAGE
        message = f"{line.name} is part of conda's {build.title} software"
    elif _channel_name(line.channel) in build.conda_channels:
        code = Code.FOREIGN_INDEX
        message = f"the channel {line.channel} serves {build.title} builds"
    elif line.build in build.conda_builds:
        code = Code.FOREIGN_BUILD
        message = f"{line.build} is the build string of a {build.title} build"
        hint = _MOVE_TO_PIP if policy.binding(name) else "remove the build string"
    else:
        return None
    return error(code, message, origin=line.origin, package=line.name or None, hint=hint)


def _channel_name(channel: str) -> str:
    """A channel is given by name, or by a URL whose path is the name."""
    if "://" not in channel:
        return channel
    host_and_path = channel.rpartition("://")[2]
    return host_and_path.partition("/")[2]


def _wrong_source(
    policy: Policy, line: CondaLine, name: NormalizedName, binding: SourceBinding
) -> Finding:
    # On a platform that uses a portable build, such as the CPU one, conda's may work too.
    may_work = any(build.portable and policy.is_native(build) for build in policy.rules.builds)
    return Finding(
        Severity.WARNING if may_work else Severity.ERROR,
        Code.WRONG_SOURCE,
        f"conda would install {name}, which comes only from {binding.source}, by {binding}",
        origin=line.origin,
        package=name,
        hint=_MOVE_TO_PIP,
    )
