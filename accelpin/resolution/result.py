"""A solution → a Resolution, with a word on everything that the rules changed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Code, Finding, as_repeats, error, note, warning
from accelpin.models.metadata import requirements_of
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import ADAPT, ROW, Layer
from accelpin.models.target import Provenance
from accelpin.policy.rows import UNLISTED
from accelpin.policy.versions import base_of, is_exact
from accelpin.resolution.bounds import Cause
from accelpin.resolution.conflicts import lines_of
from accelpin.resolution.graph import BRINGS, Candidate, Dependency
from accelpin.resolution.solver import Solution, Solver


def idle_overrides(solver: Solver) -> Iterator[Finding]:
    """Name each --override that met no dependency. Those in settings serve other runs too."""
    policy = solver.problem.policy
    if solver.problem.for_build or solver.problem.selection.no_deps:
        return
    limits = [limit for row in policy.rules.rows for limit in row.limits]
    for rule in policy.rules.overrides:
        if rule.layer is not Layer.COMMAND_LINE or rule.id == ADAPT:
            continue
        parents = [c for c in solver.graph.known if c.name in rule.parents]
        dependencies = list(limits) if ROW in rule.parents.items else []
        for parent in parents:
            dependencies += requirements_of(
                solver.graph.metadata(parent), policy.markers, parent.extra
            )[0]
        # It may be meant for a build requirement, which only the build meets.
        is_built = any(c.file and c.file.kind is not FileKind.WHEEL for c in parents)
        if not is_built and not any(canonicalize_name(n.name) in rule.names for n in dependencies):
            known = parents or ROW in rule.parents.items
            why = f"has no need for {rule.names}" if known else "is not among the packages"
            message = f"--override '{rule.id}' matches nothing: {rule.parents} {why}"
            yield warning(Code.USAGE, message, hint="check its spelling")


class ResultBuilder:
    def __init__(self, solver: Solver, solution: Solution) -> None:
        self._solver = solver
        self._solution = solution
        self._policy = solver.problem.policy
        self._chosen = {c.name: c for c in solution.reached if not c.extra}
        self._outs = [solver.roots, *(solver.graph.known[c] for c in solution.reached)]
        self._dependencies: dict[NormalizedName, list[Dependency]] = {}
        for dependency in (dependency for out in self._outs for dependency in out.dependencies):
            self._dependencies.setdefault(dependency.name, []).append(dependency)
        self._lines: dict[NormalizedName | None, list[RequirementLine]] = {}
        for line in solver.problem.requirements:
            self._lines.setdefault(line.name, []).append(line)

    def resolution(self) -> Resolution:
        findings = list(self._solver.roots.findings)
        for candidate in self._solution.reached:
            about_dependencies = self._solver.graph.known[candidate].findings
            findings += about_dependencies if candidate.file else as_repeats(about_dependencies)
        for _, candidate in sorted(self._chosen.items()):
            findings += self._about(candidate)
        findings += self._skipped_files()
        selected = self._solver.selected
        anchor = self._policy.anchor
        stacked = self._policy.row_members & set(self._chosen) or (
            anchor and self._solver.problem.environment.kept(anchor)
        )
        left_out = self._lines if self._solver.problem.selection.only_deps else {}
        return Resolution(
            {
                name: self._pin(c)
                for name, c in sorted(self._chosen.items())
                if name not in left_out
            },
            selected.row if stacked and selected.row.members else None,
            selected.sdk if stacked else self._solver.problem.sdk,
            tuple(dict.fromkeys(findings)),
        )

    def _pin(self, candidate: Candidate) -> ResolvedPackage:
        name, dependencies = candidate.name, self._dependencies[candidate.name]
        chain = self._solution.chain(self._solution.reached[candidate])
        return ResolvedPackage(
            name,
            candidate.version,
            self._solver.graph.metadata(candidate),
            candidate.file,
            tuple(lines_of(chain)),
            chain[0].origin,
            requested=chain[-1].parent is None,
            extras=frozenset(
                dependency.extra
                for dependency in dependencies
                if dependency.extra and dependency.parent is None
            ),
            hashes=self._solver.candidates.hashes.get(name, frozenset()),
            build_settings=tuple(s for w in self._lines.get(name, ()) for s in w.build_settings),
            needed_by=tuple(sorted({n.parent.name for n in dependencies if n.parent} - {name})),
        )

    def _about(self, candidate: Candidate) -> Iterator[Finding]:
        name, file, policy = candidate.name, candidate.file, self._policy
        for dependency in self._dependencies[name]:
            if not dependency.extra and not dependency.specifier.contains(
                candidate.version, prereleases=True
            ):
                message = f"{dependency}; {candidate} counts as {base_of(candidate.version)}"
                finding = note(Code.BASE_RELEASE, message, package=name)
                parent = dependency.parent
                yield replace(finding, is_repeat=bool(parent and not parent.file and not file))
        if name in self._solver.finder.bounds.overridden:
            yield self._solver.finder.bounds.overridden[name]
        if file is None:
            yield from self._about_installed(candidate)
            return
        if all(dependency.verb == BRINGS for dependency in self._dependencies[name]):
            message = (
                f"{self._dependencies[name][0].parent} brings {name}, which it does not declare"
            )
            yield note(Code.COMPANION, message, package=name)
        yield from (
            note(Code.ADVICE, f"{name}: {r.reason}", package=name) for r in policy.advice(name)
        )
        if allowance := policy.user_allowance(name):
            message = f"{name} is let through by {allowance}"
            yield warning(Code.ALLOWED, message, package=name)
        yield from self._about_file(candidate, file)
        yield from self._hash_rules(candidate, file)
        if file.direct is None:
            yield from self._held_back(candidate)

    def _about_installed(self, candidate: Candidate) -> Iterator[Finding]:
        solver, name = self._solver, candidate.name
        anchor = self._chosen.get(self._policy.anchor) if self._policy.anchor else None
        environment, row = solver.problem.environment, solver.selected.row
        if not environment.kept(name):
            yield from self._held_back(candidate) if solver.finder.upgrades(name) else ()
            return
        misfit = name in row.members and solver.selected.rank(name, candidate.version) is None
        if anchor and name in self._policy.rules.stack.plugins:
            misfit = misfit or not solver.selected.pairs(anchor.version, name, candidate.version)
        if misfit and environment.stack[name].provenance is Provenance.VERIFIED:
            message = f"{candidate} does not belong to the row {row.id}; it stays"
            hint = "check --sdk, or pass --upgrade-stack to bring it into the row"
            yield warning(Code.STACK_PROTECTED, message, package=name, hint=hint)

    def _about_file(self, candidate: Candidate, file: IndexFile) -> Iterator[Finding]:
        name, selected = candidate.name, self._solver.selected
        if file.yanked is not None:
            why = f": {file.yanked}" if file.yanked else ""
            yield warning(Code.YANKED, f"{candidate} was yanked{why}", package=name)
        remote = not file.url.is_local and not file.direct
        if self._solver.problem.selection.uploaded_before and remote and not file.uploaded:
            message = (
                f"--uploaded-prior-to cannot hold for {file.source}, which gives no upload times"
            )
            yield warning(Code.UNCHECKED, message)
        stated = self._solver.graph.metadata(candidate).version
        if stated != file.version:
            message = f"{file.filename} calls itself {stated} in its metadata"
            yield warning(Code.BAD_METADATA, message, package=name)
        if file.direct and self._policy.binding(name):
            message = f"{name} is taken from {file.url.display}, as {file.direct.origin} says"
            yield note(Code.SOURCE_MOVED, message, package=name)
        if name == self._policy.anchor and selected.derived and self._policy.rules.rows:
            where = f" for SDK {selected.sdk}" if selected.sdk else ""
            message = f"no row lists {candidate}{where}; the stack is matched by its labels"
            yield warning(Code.UNLISTED, message, package=name)
        elif sdk := selected.other_sdk(name, candidate.version):
            message = f"{candidate} is for SDK {sdk}, not {selected.sdk}"
            yield warning(Code.UNLISTED, message, package=name)
        elif self._solver.candidates.rank(name, candidate.version) in (UNLISTED, None) or (
            name in self._policy.row_members - set(selected.row.members) and not selected.derived
        ):
            listed = " or ".join(selected.row.members.get(name, ())) or f"no {name}"
            message = f"{candidate} is taken, although the row {selected.row.id} lists {listed}"
            yield warning(Code.UNLISTED, message, package=name)

    def _hash_rules(self, candidate: Candidate, file: IndexFile) -> Iterator[Finding]:
        """As in pip: with hashes required, everything is pinned and has one."""
        solver, name = self._solver, candidate.name
        if not solver.problem.selection.require_hashes:
            return
        own = [b.specifier for b in solver.finder.bounds.of(name) if b.cause is Cause.USER]
        hashed = name in solver.candidates.hashes or (file.direct and file.hash)
        if not hashed or not (file.direct or any(map(is_exact, own))):
            chain = self._solution.chain(self._solution.reached[candidate])
            digest = ":".join(file.hash or ("sha256", "DIGEST"))
            yield error(
                Code.HASH_REQUIRED,
                f"hashes are required, so {name} must be pinned with == and have one",
                *lines_of(chain),
                origin=chain[0].origin,
                package=name,
                hint=f"write {name}=={candidate.version} --hash={digest}",
            )

    def _held_back(self, candidate: Candidate) -> Iterator[Finding]:
        """Name the newest release that only a rule has kept out."""
        solver, name = self._solver, candidate.name
        finder, candidates = solver.finder, solver.candidates
        own = [bound for bound in finder.bounds.of(name) if bound.cause is Cause.USER]
        # What the rest of the stack asks of a member follows from the row itself.
        dependencies = [
            n
            for n in self._dependencies[name]
            if not (n.parent and self._policy.binding(n.parent.name))
        ]
        specifiers = [
            *(bound.specifier for bound in own),
            *(dependency.specifier for dependency in dependencies),
        ]

        def wanted(version: Version) -> bool:
            return (
                not version.is_prerelease
                and all(finder.admits(name, specifier, version) for specifier in specifiers)
                and base_of(version) != base_of(candidate.version)
                and not solver.selected.other_sdk(name, version)
            )

        newer = [
            file
            for file in candidates.newer(name, candidate.version, wanted)
            if file.yanked is None
            and (
                file not in candidates.rejected
                or candidates.rejected[file].code is Code.NOT_AT_SOURCE
            )
        ]
        preference = solver.problem.preferred.get(name)
        if not newer or (preference and preference.near):  # --adapt has its own word on that
            return
        newest = max(file.version for file in newer)
        reason = self._holder(name, newest, [file for file in newer if file.version == newest])
        if reason:
            message = f"{candidate} is taken, not {newest}: {reason}"
            yield note(Code.HELD_BACK, message, package=name)

    def _holder(self, name: NormalizedName, version: Version, files: list[IndexFile]) -> str | None:
        solver = self._solver
        for bound in solver.finder.bounds.of(name):
            if not solver.finder.admits(name, bound.specifier, version):
                return bound.text
        if name in solver.selected.row.members:
            shown = name == self._policy.anchor or solver.candidates.rank(name, version) is not None
            return f"the row {solver.selected.row.id} prefers it" if shown else None
        for file in files:
            out = solver.graph.known.get(solver.finder.candidate(file))
            for dependency in out.dependencies if out else ():
                if self._is_barred(dependency, set()):
                    return f"that needs {dependency.text}, which does not go with the stack"
        return None

    def _is_barred(self, dependency: Dependency, seen: set[Dependency]) -> bool:
        """Whether the stack or a limit rules out this need, or everything that would meet it."""
        solver, name = self._solver, dependency.name
        if dependency in seen or solver.incompatibilities.has_viable(dependency):
            return False
        if self._policy.in_stack(name) or solver.finder.bounds.is_ruled(name):
            return True
        seen.add(dependency)
        causes = [
            cause
            for incompatible, cause in solver.incompatibilities.incompatible.items()
            if incompatible.name == name
        ]
        return any(self._is_barred(cause, seen) for cause in causes)

    def _skipped_files(self) -> Iterator[Finding]:
        """Name the files that would have won, had they been sound or for this platform."""
        candidates = self._solver.candidates
        told: set[NormalizedName] = set()
        rejected = sorted(
            dict(candidates.rejected).items(), key=lambda i: i[0].version, reverse=True
        )
        for file, rejection in rejected:
            chosen = self._chosen.get(file.name)
            if chosen is None or file.version < chosen.version or file.name in told:
                continue
            if not all(
                self._solver.finder.satisfies(n, file) for n in self._dependencies[file.name]
            ):
                continue
            if rejection.code in (Code.BAD_METADATA, Code.FOREIGN_BUILD):
                told.add(file.name)
                bad = rejection.code is Code.BAD_METADATA
                say, code = (warning, Code.BAD_METADATA) if bad else (note, Code.HELD_BACK)
                yield say(code, f"{file.filename} {rejection.reason}", package=file.name)
