"""Record what a lock is made from, and compare that with an existing lock without an index."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from accelpin.config.option_table import INDEXES, PIP
from accelpin.config.readers import AUTO, NOW
from accelpin.inputs.formats import add_local_projects
from accelpin.inputs.reqfile import RequestReader
from accelpin.lockfile import fingerprint
from accelpin.lockfile.arguments import RECORDED, ArgumentWriter, can_be_repeated
from accelpin.lockfile.compare import target_differences
from accelpin.lockfile.targets import TARGET_SETTINGS
from accelpin.lockfile.urls import UrlFormatter
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Origin, warning
from accelpin.models.lock import Lock, LockFingerprint, LockInputs
from accelpin.models.requirements import Option, Request
from accelpin.operations.lock_files import LockJob
from accelpin.operations.lock_targets import LockTarget

_INDEX_OPTIONS = frozenset(spec.name for spec in PIP[INDEXES])
# These hold without being given again.
_REMEMBERED = ("--adapt", "--as-of", "--platform", "--python-version", "--sdk")


def record_inputs(
    targets: Sequence[LockTarget], lock: Lock
) -> tuple[LockInputs | None, list[Finding]]:
    """Return the inputs for a new lock, or None if they cannot be read again, and warnings."""
    target = targets[0]
    job = target.job
    origin = Origin(job.path)
    if not can_be_repeated(job.arguments.options):
        message = "the inputs are not recorded, because one of them is not a file"
        hint = "save the requirements in a file, to update the lock with `accelpin lock -U`"
        return None, [warning(Code.UNCHECKED, message, origin=origin, hint=hint)]
    urls = _formatter(target)
    writer = ArgumentWriter(urls)
    words = writer.words(_options_to_record(target), job.arguments.positional)
    findings = []
    for subject in dict.fromkeys(writer.lost_secrets):
        message = f"the credentials or query in the URL of {subject} are not written to the lock"
        hint = "use ~/.netrc or keyring, or give that argument again when you update the lock"
        findings.append(warning(Code.CREDENTIALS, message, hint=hint))
    inputs = LockInputs(
        arguments=tuple(map(target.session.runtime.secrets.mask, words)),
        directory=Path(os.path.relpath(urls.project, urls.directory)).as_posix(),
        fingerprint=_fingerprint(targets, lock),
    )
    return inputs, findings


def dropped_arguments(job: LockJob, inputs: LockInputs | None) -> list[Finding]:
    """Warn if giving a requirement has cost a lock one of the options that it had recorded."""
    if inputs is None or job.recorded is None:
        return []
    new = {word.partition("=")[0] for word in inputs.arguments}
    dropped = [
        word
        for word in job.recorded.arguments
        if word.startswith("--") and word.partition("=")[0] not in (*new, *_REMEMBERED)
    ]
    if not dropped:
        return []
    message = f"the given requirements replace the recorded inputs, which had {' '.join(dropped)}"
    hint = "to keep those, give them again; to update one package, run `accelpin lock -P NAME`"
    return [warning(Code.USAGE, message, hint=hint)]


def changed_inputs(targets: Sequence[LockTarget]) -> list[str]:
    """Describe how the targets, inputs and rules differ from those that the lock records."""
    first = targets[0]
    file = first.job.existing
    assert file and file.metadata and file.inputs
    if any(finding.is_error for finding in first.request.findings):
        raise UsageError(*first.request.findings)
    changes = list(target_differences(file.metadata, [target.environment for target in targets]))
    for target in targets:
        changes += _changed_settings(target)
    current = _fingerprint(targets, file.read(None))
    changes += fingerprint.differences(file.inputs.fingerprint, current)
    return list(dict.fromkeys(changes))


def unchecked_inputs(target: LockTarget) -> list[Finding]:
    """Return a warning for each local project whose dependencies only a build can tell."""
    request = _with_local_dependencies(target)
    findings = list(request.findings)
    for line in request.requirements:
        if line.url and line.url.is_local and _has_only_a_backend(line.url.path):
            message = f"the dependencies of {line.text} are known only after a build"
            findings.append(warning(Code.UNCHECKED, message, origin=line.origin))
    hint = "run `accelpin lock --check` without --offline"
    return [replace(finding, hint=hint) for finding in findings if finding.code is Code.UNCHECKED]


def _has_only_a_backend(directory: Path) -> bool:
    """Whether a project has none of the files or tables in which dependencies can be read."""
    from accelpin.inputs.formats.pyproject import Pyproject  # slow to import

    path = directory / "pyproject.toml"
    if not path.is_file() or any((directory / name).exists() for name in ("setup.py", "setup.cfg")):
        return False
    toml = Pyproject(str(path)).toml
    return not (toml.get(("project",)) or toml.get(("tool", "poetry")))


def _changed_settings(target: LockTarget) -> Iterator[str]:
    session = target.session
    file = target.job.existing
    assert file and file.metadata
    if file.metadata.accel != session.platform.name:
        yield f"accel: {file.metadata.accel} -> {session.platform.name}"
    metadata = target.existing.metadata if target.existing else None
    if metadata is None:
        return
    sdk = session.platform.sdk
    if sdk and metadata.sdk and not session.policy.sdks.accepts(metadata.sdk, sdk):
        yield f"sdk: {metadata.sdk} -> {sdk}"
    as_of = session.layers.value("as-of")
    date = None if as_of == NOW else as_of
    if as_of not in (None, AUTO) and date != metadata.as_of:
        yield f"as-of: {metadata.as_of or 'none'} -> {date or 'none'}"
    locked_tags = metadata.target.get("platform")
    if locked_tags and session.for_target(metadata.target).target.tags != session.target.tags:
        tags = ", ".join(session.options.machine.get("platform", ()))
        yield f"platform: {', '.join(locked_tags)} -> {tags}"


def _options_to_record(target: LockTarget) -> Iterator[Option]:
    """A lock has its target anyway. Such an option is recorded only where it overrules a setting.

    Otherwise the lock would not follow a setting that the project adds later.
    """
    job = target.job
    platform = target.session.platform
    settings = job.layers.without_command_line()
    if job.recorded and "--adapt" in job.recorded.arguments and not job.arguments.has("adapt"):
        yield Option("adapt", "", COMMAND_LINE)  # a lock that was adapted stays so
    for option in job.arguments.options:
        if option.name in TARGET_SETTINGS:
            if settings.value(TARGET_SETTINGS[option.name]):
                yield option
        elif option.name == "as-of":
            if settings.value("as-of") and option.value.lower() != AUTO:
                yield option
        elif option.name == "sdk":
            if platform.sdk and settings.sdk(platform.name):
                name, _, version = option.value.rpartition("=")
                if name.lower() in ("", platform.name):
                    yield replace(option, value=f"{platform.name}={version}")
        else:
            yield option


def _fingerprint(targets: Sequence[LockTarget], lock: Lock) -> LockFingerprint:
    session = targets[0].session
    # An index that is given for one run, such as a mirror in CI, does not make a lock out of date.
    options = [
        option
        for option in session.options.finder
        if option.name in RECORDED and option.name not in _INDEX_OPTIONS
    ]
    for key, value in session.options.build.config_settings:
        options.append(Option("config-settings", f"{key}={value}", COMMAND_LINE))
    request = _with_local_dependencies(targets[0])
    return fingerprint.fingerprint(
        request=request,
        options=options,
        given_locks=[target.session.lock for target in targets if target.session.lock],
        rules=session.policy.rules,
        lock=lock,
        urls=replace(_formatter(targets[0]), variables=request.variables),
    )


def _with_local_dependencies(target: LockTarget) -> Request:
    """What a local project such as `-e .` requires is an input too."""
    request = target.request
    reader = RequestReader(target.session.runtime.variables, None)
    for line in request.requirements:
        reader.add_requirement(line)
    try:
        add_local_projects(reader)
    except UsageError as exc:  # the project's build backend may read it all the same
        findings = [warning(Code.UNCHECKED, f.message, origin=f.origin) for f in exc.findings]
        return replace(request, findings=tuple(findings))
    found = reader.request()
    variables = {**request.variables, **found.variables}
    return replace(
        request, requirements=found.requirements, findings=found.findings, variables=variables
    )


def _formatter(target: LockTarget) -> UrlFormatter:
    return UrlFormatter.for_lock(target.job.path, target.request.variables)
