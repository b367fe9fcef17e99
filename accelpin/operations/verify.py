"""Verify: find out whether a project will import in the target environment."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from accelpin.config.options import Options
from accelpin.doctor.device import denial_of_module
from accelpin.environment.installed import scan
from accelpin.models.errors import UsageError, usage_error
from accelpin.models.findings import Code, Finding, Origin, Severity, error
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import DenyRule
from accelpin.models.text import decode
from accelpin.models.values import entity, frozen
from accelpin.operations.project_environment import in_existing_venv
from accelpin.policy.suppressions import Suppressions, apply_severities
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, open_session
from accelpin.verify import runner, sources
from accelpin.verify.declared import not_installed, read_declared
from accelpin.verify.failures import Cause, CauseFinder, ImportFailure
from accelpin.verify.finder import ModuleFinder
from accelpin.verify.graph import ImportedName, ImportGraph, Use
from accelpin.verify.messages import Messages
from accelpin.verify.owners import Owners
from accelpin.verify.project import Project, find_project
from accelpin.verify.sources import Guard
from accelpin.verify.worker import Worker

IMPORT_TIMEOUT = 60.0
_PARSE_TIMEOUT = 120.0  # for one file
_MODULE_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")
_SEVERITY_ORDER = (Severity.NOTE, Severity.WARNING, Severity.ERROR)


@frozen
class VerifyOptions:
    directory: str = os.curdir
    imports: tuple[str, ...] = ()  # the project's modules to run; they become the entry points
    import_timeout: float = IMPORT_TIMEOUT  # seconds, for each import
    # What the project declares. By default, the usual files in its root are read.
    requirements: tuple[RequirementLine, ...] | None = None


@entity
class VerifyResult:
    findings: tuple[Finding, ...]  # notes, warnings and then errors, so that errors end a report
    failures: tuple[ImportFailure, ...]  # one for each failing line, whatever its severity
    stopping: frozenset[Origin]  # the lines at which an entry point fails
    denied_in_functions: tuple[ImportedName, ...]  # these fail only when the function is called
    entry_points: tuple[str, ...]
    required: frozenset[ImportedName]  # what the entry points need from third parties
    uses: tuple[Use, ...]  # of third parties, in every file, guarded or not
    file_count: int
    texts: Mapping[str, Sequence[str]]  # the lines of each file that has a finding
    suppressed: int
    uses_cuda: bool

    @property
    def has_errors(self) -> bool:
        return any(finding.is_error for finding in self.findings)


def verify(runtime: Runtime, options: Options, verify_options: VerifyOptions) -> VerifyResult:
    """Verify a project against the target that the options select."""
    options = in_existing_venv(runtime, options, verify_options.directory)
    with open_session(runtime, options, Access.READ) as session:
        return verify_project(session, verify_options)


def verify_project(session: Session, options: VerifyOptions) -> VerifyResult:
    """Verify a project, and report nothing but progress. Raises UsageError.

    The environment is read again on each call, so a session can install between two calls.
    """
    project = find_project(options.directory, session.runtime.environ, session.scratch)
    check_imports(project.root, options.imports)
    if not project.files and not options.imports:
        message = f"{project.directory} has no Python files that git does not ignore"
        raise UsageError(error(Code.USAGE, message, hint="give the project's root directory"))
    with ExitStack() as cleanup:
        return _Verification(session, options, project, cleanup).run()


def check_imports(directory: str, imports: Sequence[str]) -> None:
    """Refuse an --import that is not a dotted name."""
    for module in imports:
        is_file = module.endswith(".py") and os.path.isfile(os.path.join(directory, module))
        if is_file or not _MODULE_NAME.fullmatch(module):
            meant = os.path.normpath(module).removesuffix(".py").replace(os.sep, ".")
            example = meant if _MODULE_NAME.fullmatch(meant) else "package.module"
            hint = f"give one dotted name for each option, as in: --import {example}"
            raise usage_error(f"--import {module!r} is not the name of a module", hint)


class _Verification:
    """One run: parse the project, try the imports, and write the findings."""

    def __init__(
        self, session: Session, options: VerifyOptions, project: Project, cleanup: ExitStack
    ) -> None:
        self._session = session
        self._options = options
        self._project = project
        self._cleanup = cleanup
        python = f"Python {session.target.markers['python_version']}"
        start_parser = partial(self._start_worker, ["-IS", sources.SCRIPT], _PARSE_TIMEOUT, None)
        self._sources = sources.Sources(project, start_parser, python)
        self._runner = runner.ImportRunner(
            partial(self._start_worker, [runner.SCRIPT], options.import_timeout)
        )
        search_path = self._runner.search_path()
        installed = scan(search_path)
        # An editable install, or PYTHONPATH, can put more of the project on the path.
        on_path = [
            path for path in map(os.path.realpath, search_path) if path in project.directories
        ]
        self._graph = ImportGraph(
            project=project,
            sources=self._sources,
            finder=ModuleFinder(project, self._runner.locate),
            roots=[*project.source_roots, *on_path],
        )
        self._causes = CauseFinder(
            project=project,
            policy=session.policy,
            owners=Owners(installed.values()),
            locate=self._runner.locate,
        )
        self._findings: list[Finding] = []
        declared: Sequence[RequirementLine] | None = options.requirements
        if declared is None:
            declared, self._findings = read_declared(project, session.runtime.variables)
        self._messages = Messages(
            project=project,
            policy=session.policy,
            python=python,
            not_installed=not_installed(declared, installed, session.policy),
        )

    def run(self) -> VerifyResult:
        graph = self._graph
        with self._session.reporter.activity("Reading the code"):
            self._build_graph()
        with self._session.reporter.activity("Importing"):
            failures = list(self._import_entry_points())
            failed = {failure.entry_point for failure in failures}
            # A module that has really been imported has proved every file that it reaches.
            proved = graph.reached_from(set(self._options.imports) - failed)
            reached = graph.reached_from(graph.entry_points)
            unproved = graph.reached_from(
                name for name in graph.entry_points if name in failed or not self._options.imports
            )
            failures = self._add_third_party_failures(failures, unproved, proved)
        self._findings += self._static_findings(unproved, proved)
        self._findings += filter(None, map(self._messages.failure, failures))

        stopping = {failure.origin for failure in failures if failure.entry_point}
        for file, unread in self._sources.notes.items():
            if unread.code is Code.SYNTAX_ERROR and file in unproved:
                detail = f"the entry point {unproved[file]} reaches this file"
                unread = replace(unread, details=(detail, *unread.details))
                stopping.add(unread.origin)
            self._findings.append(unread)

        findings = list(dict.fromkeys(self._findings))
        texts = _texts_of(findings)
        settings = self._session.layers.settings
        honoured = not settings.rules_file if settings.excuses is None else settings.excuses
        suppressions = Suppressions(texts, honoured)
        findings = list(apply_severities(suppressions.applied(findings), settings.severity))
        needed = [use for file in reached for use in graph.nodes[file].uses]
        return VerifyResult(
            findings=tuple(sorted(findings, key=lambda f: _SEVERITY_ORDER.index(f.severity))),
            failures=tuple(failures),
            stopping=frozenset(filter(None, stopping)),
            denied_in_functions=tuple(use.imported for use, _ in self._denied_in_functions()),
            entry_points=tuple(graph.entry_points),
            required=frozenset(
                use.imported
                for use in needed
                if use.guard is Guard.NONE and self._is_third_party(use)
            ),
            uses=tuple(filter(self._is_third_party, graph.uses)),
            file_count=len(self._sources.parsed),
            texts=texts,
            suppressed=suppressions.used,
            uses_cuda=any(source.cuda for source in self._sources.parsed.values()),
        )

    def _build_graph(self) -> None:
        for module in self._options.imports or self._project.entry_modules():
            self._graph.add_entry_module(module)
        if not self._options.imports:
            for file in self._project.entry_scripts():
                self._graph.add_entry_script(file)
        self._graph.add_other_files()

    def _import_entry_points(self) -> Iterator[ImportFailure]:
        for module in dict.fromkeys(self._options.imports):
            # Relative paths work as they do in the root, but a new file does not land there.
            directory = self._new_directory()
            for name in os.listdir(self._project.root):
                (directory / name).symlink_to(os.path.join(self._project.root, name))
            traceback = self._runner.import_project(module, self._project.source_roots, directory)
            if traceback:
                yield self._causes.of_entry_import(module, traceback)

    def _add_third_party_failures(
        self, known: Sequence[ImportFailure], reached: Mapping[str, str], proved: Mapping[str, str]
    ) -> list[ImportFailure]:
        nodes = self._graph.nodes
        working = {use for file in proved for use in nodes[file].uses if use.guard is Guard.NONE}
        entry_points = {
            use: entry_point
            for file, entry_point in reached.items()
            for use in nodes[file].uses
            if use.guard is Guard.NONE
        }
        patches_of_entry_points = self._patches(reached)
        all_patches = self._patches(nodes)
        failures = list(known)
        seen = {(failure.origin, failure.cause.message) for failure in known}
        uses = [use for use in dict.fromkeys(self._graph.uses) if use not in working]
        for use, cause in self._try_uses(uses):
            if (use.origin, cause.message) in seen:
                continue
            seen.add((use.origin, cause.message))
            failure = ImportFailure(use.imported, use.origin, cause, entry_points.get(use))
            patches = patches_of_entry_points if failure.entry_point else all_patches
            patch = _patch_for(cause, patches)
            if patch is None:
                failures.append(failure)
            elif not cause.is_in_project:
                self._findings.append(self._messages.patched(failure, patch))
        return failures

    def _try_uses(self, uses: Sequence[Use]) -> Iterator[tuple[Use, Cause]]:
        """Attributes go last, because one import can add an attribute to another module."""
        unguarded = [use for use in uses if use.guard in (Guard.NONE, Guard.MAIN)]
        causes: dict[ImportedName, Cause] = {}
        failed_imports: set[tuple[str, str]] = set()  # each file, with what it failed to import
        for use in sorted(unguarded, key=lambda use: use.imported.is_attribute):
            imported = use.imported
            if imported.is_attribute:
                parts = str(imported).split(".")
                parents = (".".join(parts[:end]) for end in range(1, len(parts)))
                if any((use.origin.file, parent) in failed_imports for parent in parents):
                    continue
            traceback = self._runner.check(imported)
            if traceback is None:
                continue
            if not imported.is_attribute:
                failed_imports.add((use.origin.file, str(imported)))
            elif self._runner.check(ImportedName(imported.module)):
                continue  # the import statement has the finding
            if imported not in causes:
                causes[imported] = self._causes.of_third_party(imported, traceback)
            yield use, causes[imported]

    def _patches(self, files: Mapping[str, object]) -> dict[str, Origin]:
        return {
            name: self._project.origin(file, line)
            for file in files
            for line, name in self._sources.get(file).patches
        }

    def _static_findings(
        self, reached: Mapping[str, str], proved: Mapping[str, str]
    ) -> Iterator[Finding]:
        policy = self._session.policy
        for file, node in self._graph.nodes.items():
            if file not in proved:
                for missing in node.missing:
                    yield self._messages.missing_own_module(missing, reached.get(file))
        if submodules := self._project.checkout.empty_submodules():
            yield self._messages.empty_submodules(submodules)
        for use, denial in self._denied_in_functions():
            yield self._messages.denied_in_function(use, denial)
        if policy.rules.stack.porting:  # a platform without this advice accepts the name cuda
            for file, source in sorted(self._sources.parsed.items()):
                if source.cuda:
                    yield self._messages.cuda(file, *source.cuda)

    def _denied_in_functions(self) -> Iterator[tuple[Use, DenyRule]]:
        for use in self._graph.uses:
            top_level = use.imported.top_level
            if use.guard is Guard.FUNCTION and not self._runner.locate(top_level).is_found:
                denial = denial_of_module(self._session.policy, use.imported.module)
                if denial:
                    yield use, denial

    def _is_third_party(self, use: Use) -> bool:
        return not self._runner.locate(use.imported.top_level).is_stdlib

    def _new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="verify-", dir=self._session.scratch))

    def _start_worker(
        self, arguments: Sequence[str], timeout: float, directory: Path | None
    ) -> Worker:
        environ = {**self._session.runtime.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        entries = environ["PYTHONPATH"].split(os.pathsep) if environ.get("PYTHONPATH") else []
        install = self._session.options.install
        if install.target or install.prefix or install.root:  # Python does not look there
            entries = [*map(str, self._session.destination.sites), *entries]
        if entries:  # they are relative to this process's directory
            environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, entries))
        worker = Worker(
            command=[self._session.target.python, "-B", *arguments],
            environ=environ,
            directory=directory or self._new_directory(),
            timeout=timeout,
        )
        self._cleanup.callback(worker.close)
        return worker


def _patch_for(cause: Cause, patches: Mapping[str, Origin]) -> Origin | None:
    """Return the line of the project that adds what is missing, if there is one."""
    if cause.missing is None:
        return None
    any_name = patches.get(f"{cause.missing_module}.*") if cause.missing_name else None
    return patches.get(cause.missing) or any_name


def _texts_of(findings: Sequence[Finding]) -> dict[str, list[str]]:
    texts = {}
    for file in {
        finding.origin.file for finding in findings if finding.origin and finding.origin.line
    }:
        with suppress(OSError):
            texts[file] = decode(Path(file).read_bytes(), file, errors="replace").split("\n")
    return texts
