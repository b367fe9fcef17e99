"""Configure: write the rules into a uv project's own settings."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.adapt.files import FileEdit
from accelpin.config.layers import Layers
from accelpin.config.options import Options
from accelpin.config.platforms import choose_platform, each_platform, with_sdk
from accelpin.config.settings import load_layers
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import scan
from accelpin.filesystem import write
from accelpin.models.errors import PolicyError
from accelpin.models.filenames import parse_version
from accelpin.models.findings import Code, Finding, Fix, FixKind, Severity, error, note, warning
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Option, Request, RequirementLine
from accelpin.models.rules import Platform
from accelpin.models.text import BYTE_ORDER_MARK
from accelpin.models.values import entity, frozen
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.indexes import build_served
from accelpin.policy.rejections import Rejection
from accelpin.policy.versions import DENIED
from accelpin.repository import open_repository
from accelpin.resolution.candidates import supports_python
from accelpin.resolution.problem import Problem
from accelpin.runtime import Runtime
from accelpin.session import Session, create_session, find_interpreter, with_pip_configuration
from accelpin.uv_settings.discovery import INDEX_PREFIX, command_comment, configured_platform
from accelpin.uv_settings.existing import ExistingSettings
from accelpin.uv_settings.indexes import IndexWriter, Routes
from accelpin.uv_settings.project import UvProject
from accelpin.uv_settings.settings import Translator, UvSettings, names_in_rules
from accelpin.uv_settings.stack import Stack, applicable, choose_stack
from accelpin.uv_settings.writer import SettingsWriter, split_by_author


@frozen
class ConfigureOptions:
    dry_run: bool = False
    upgrade: bool = False


@entity
class ConfigureResult:
    platform: Platform
    resolution: Resolution  # of the vendor packages
    edit: FileEdit
    changes: tuple[str, ...]  # empty if the file matches the rules
    findings: tuple[Finding, ...]


def configure_uv(
    runtime: Runtime, options: Options, configure_options: ConfigureOptions
) -> ConfigureResult:
    """Write the settings of the project in the working directory, unless this is a dry run."""
    project = UvProject.find()
    constraints, written = split_by_author(project, "constraint-dependencies")
    with ExitStack() as cleanup:
        session = _open_session(runtime, options, project, cleanup)
        lines = [line for _, line in project.requirements if line.name not in project.member_names]
        request = Request(
            requirements=tuple(_effective_requirements(session, project)),
            constraints=tuple(applicable(session.policy, constraints)),
            options=() if session.layers.index_urls() else _default_index(session, project),
        )
        problem = open_repository(session, request).problem
        # uv takes no patterns, so the rules are applied to every name that is known here.
        names = names_in_rules(session.policy) | project.locked_names
        names.update(line.name for line in (*lines, *written) if line.name)
        names -= project.member_names
        preferred = _pinned_versions(written)
        if configure_options.upgrade or not _is_same_platform(session.platform, project):
            preferred = {}
        with runtime.reporter.activity("Choosing the vendor packages"):
            stack = _choose_stack(problem, names, preferred)
        settings = Translator(stack, {*names, *stack.resolution.packages}, lines).settings()
        routes = _routes(session, project, problem, stack, settings)

    replacements = ExistingSettings(project, session.policy, routes).replacements()
    writer = SettingsWriter(project, settings, routes, replacements)
    text = writer.write(command_comment(session.platform, stack.resolution.sdk))
    edit = _file_edit(project, text)
    if writer.changes and not configure_options.dry_run:
        write(Path(edit.file), edit.data)
    findings = [
        *(
            replace(f, fix=None)
            for f in stack.resolution.findings
            if f.severity is not Severity.NOTE
        ),
        *replacements.findings,
        *routes.findings,
        *_check_requires_python(project, stack),
        *settings.findings,
        *_check_one_platform(session),
    ]
    return ConfigureResult(
        platform=session.platform,
        resolution=stack.resolution,
        edit=edit,
        changes=tuple(writer.changes),
        findings=tuple(findings),
    )


def _open_session(
    runtime: Runtime, options: Options, project: UvProject, cleanup: ExitStack
) -> Session:
    """What the options do not give comes from the file, and only then from the machine."""
    layers = load_layers(options.settings, runtime.environ)
    interpreter = find_interpreter(runtime, layers)
    platform = _configured_platform(layers, project) or choose_platform(
        layers, Machine(runtime.environ), lambda: scan(interpreter.search_path)
    )
    return create_session(
        runtime,
        with_pip_configuration(runtime, options, interpreter),
        layers=layers,
        platform=platform,
        interpreter=interpreter,
        cleanup=cleanup,
    )


def _configured_platform(layers: Layers, project: UvProject) -> Platform | None:
    file = project.root.file
    name, sdk = configured_platform(project.root.text) or ("", None)
    given = [platform.name for platform in each_platform(layers)]
    if name not in layers.platforms or (given and name not in given):
        return None
    setting = layers.setting("accel")
    reason = setting[1] if setting else file
    return with_sdk(layers, name, reason, machine=None, locked=sdk, lock_file=file)


def _is_same_platform(platform: Platform, project: UvProject) -> bool:
    name, sdk = configured_platform(project.root.text) or ("", None)
    return name == platform.name and platform.sdk in (sdk, None)


def _effective_requirements(session: Session, project: UvProject) -> list[RequirementLine]:
    """Return what uv will require on the target. Raises PolicyError if the rules refuse any."""
    policy = session.policy
    overrides, _ = split_by_author(project, "override-dependencies")
    exclusions, _ = split_by_author(project, "exclude-dependencies")
    overrides = applicable(policy, overrides)
    skipped = {*project.member_names, *(line.name for line in exclusions)}
    evaluator = Evaluator.for_sdk(policy, session.platform.sdk)
    lines = []
    errors = []
    for member, declared in project.requirements:
        name = declared.name
        if not name or name in skipped or not applicable(policy, [declared]):
            continue
        if any(member in rule.parents for rule in policy.matching(policy.rules.overrides, name)):
            continue
        for line in [override for override in overrides if override.name == name] or [declared]:
            decision = evaluator.line(line)
            if isinstance(decision, Rejection):
                finding = decision.finding(name, line.origin)
                errors.append(replace(finding, fix=_way_out(session, member, name)))
            elif line.url and policy.binding(name):
                message = f"{name} has a URL here, so uv cannot take it from its source"
                hint = f"write just {name}; for a wheel of your own, pass --source {name}=DIRECTORY"
                errors.append(error(Code.WRONG_SOURCE, message, origin=line.origin, hint=hint))
            else:
                lines.append(line)
    if errors:
        raise PolicyError(*errors)
    return lines


def _way_out(session: Session, member: str, name: NormalizedName) -> Fix:
    text = f"`{_fix_command(session.policy.platform)}` rewrites this line"
    if member and not session.policy.binding(name):
        text += f"; --override {member}:-{name} keeps it, and makes uv leave it out"
    return Fix(FixKind.NONE, text)


def _fix_command(platform: str) -> str:
    return f"accelpin check --accel {platform} --fix"


def _choose_stack(
    problem: Problem, names: set[NormalizedName], preferred: dict[NormalizedName, Version]
) -> Stack:
    try:
        return choose_stack(problem, names, preferred)
    except PolicyError as exc:
        # This command has no --adapt.
        command = _fix_command(problem.policy.platform)
        fix = Fix(FixKind.NONE, f"`{command}` changes the requirements that no known version meets")
        findings = [replace(f, fix=fix) if f.fix else f for f in exc.findings]
        raise PolicyError(*findings) from None


def _pinned_versions(written: Sequence[RequirementLine]) -> dict[NormalizedName, Version]:
    versions = {}
    for line in written:
        if line.name and not line.text.endswith(DENIED):
            for clause in line.specifier:
                version = parse_version(clause.version) if clause.operator == "==" else None
                if version and (version.local or line.name not in versions):
                    versions[line.name] = version
    return versions


def _default_index(session: Session, project: UvProject) -> tuple[Option, ...]:
    """Return the public index that the project itself gives to uv, as pip's option."""
    for index in project.indexes(project.root):
        is_accelpins = index.name.startswith(INDEX_PREFIX)
        if index.is_default and not is_accelpins and not build_served(session.policy, index.url):
            value = index.url.address if index.url.is_local else index.written
            return (Option("index-url", value, index.origin),)
    return ()


def _routes(
    session: Session, project: UvProject, problem: Problem, stack: Stack, settings: UvSettings
) -> Routes:
    indexes = IndexWriter(problem, project.directory, session.runtime.secrets)
    # For an SDK that no row lists, the builds may be at the address of the nearest one.
    anchor = stack.pinned.get(problem.policy.anchor) if problem.policy.anchor else None
    built_for = problem.policy.sdk_of(anchor.name, anchor.version) if anchor else None
    indexes.add_vendor_sources(settings.vendor_packages, built_for or stack.resolution.sdk)
    # pip's settings are those of one machine. accelpin's own index-url is a rule.
    if session.layers.index_urls() and not _default_index(session, project):
        for public in problem.primary.locations:
            indexes.add_public_index(public.url)
    return indexes.routes


def _check_requires_python(project: UvProject, stack: Stack) -> Iterator[Finding]:
    """uv locks for every Python that the project supports, and fails if one has no solution."""
    keys = ("project", "requires-python")
    try:
        supported = SpecifierSet(str(project.root.get(keys)))
    except InvalidSpecifier:
        return  # without the key, uv uses the version of its interpreter
    current = Version(stack.evaluator.policy.markers["python_version"])
    older = [Version(f"{current.major}.{minor}") for minor in range(current.minor)]
    for package in stack.resolution.packages.values():
        required = package.metadata.requires_python
        if not required or package.name not in stack.pinned:
            continue
        lacking = [v for v in older if v in supported and not supports_python(required, v)]
        if lacking:
            message = f"uv cannot lock for Python {lacking[-1]}: {package} requires {required}"
            hint = f'set requires-python to "{required}"'
            yield warning(Code.UV_LIMIT, message, origin=project.root.origin(keys), hint=hint)
            return


def _check_one_platform(session: Session) -> Iterator[Finding]:
    """A project may list several platforms, but uv's settings can hold the rules of only one."""
    names, where = session.layers.without_command_line().listed_platforms()
    if others := [name for name in names if name != session.platform.name]:
        message = f"uv will install for {session.platform.name} on every machine"
        detail = f"{where} also lists {', '.join(others)}"
        hint = "use `accelpin sync` on those machines; --accel chooses the platform for uv"
        yield note(Code.UV_LIMIT, message, detail, hint=hint)


def _file_edit(project: UvProject, text: str) -> FileEdit:
    """Keep the file's line ends and its UTF-8 byte-order mark. uv reads no other encoding."""
    root = project.root
    data = Path(root.file).read_bytes()
    mark = BYTE_ORDER_MARK if data.startswith(codecs.BOM_UTF8) else ""
    line_end = "\r\n" if b"\r\n" in data else "\n"
    after = mark + text.replace("\n", line_end)
    return FileEdit(
        file=root.file,
        data=after.encode(),
        changes=(),
        before=mark + root.text.replace("\n", line_end),
        after=after,
        shares_lines=False,
    )
