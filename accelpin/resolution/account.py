"""Why one package is, or is not, in the result; and why each of its files lost."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import NormalizedName

from accelpin.model.files import IndexFile
from accelpin.model.plan import Account
from accelpin.model.target import Installed
from accelpin.resolution.explain import lines_of
from accelpin.resolution.nodes import Candidate, Need, Outgoing
from accelpin.resolution.resolver import Search
from accelpin.resolution.solver import Solution


def account(search: Search, name: NormalizedName) -> Account:
    """Asks no source that the search has not needed."""
    accountant = _Accountant(search, name)
    return Account(
        name,
        accountant.chosen,
        tuple(accountant.chains()),
        *accountant.files() if accountant.is_looked_up else (),
    )


class _Accountant:
    def __init__(self, search: Search, name: NormalizedName) -> None:
        self._solver, self._outcome, self._name = search.solver, search.outcome, name
        solver, outcome = self._solver, self._outcome
        self._reached = list(outcome.reached) if isinstance(outcome, Solution) else []
        self._pins = {c.name: c for c in self._reached if not c.extra}
        # After a failure, what was tried is all that there is to tell.
        nodes = self._reached if name in self._pins else [*self._reached, *solver.ledger.dead]
        nodes = nodes if isinstance(outcome, Solution) else list(solver.edges.known)
        self._outs: dict[Candidate | None, Outgoing] = {None: solver.roots}
        self._outs.update((node, solver.edges.known[node]) for node in nodes)
        self._needs = [n for out in self._outs.values() for n in out.needs if n.name == name]
        self.chosen = self._pins[name].what if name in self._pins else None
        unstocked = any(
            violation.row_specific and violation.need.name == name
            for out in self._outs.values()
            for violation in out.violations
        )
        fixed = isinstance(self.chosen, Installed) or (self.chosen and self.chosen.direct)
        kept = solver.problem.environment.kept(name)
        self.is_looked_up = bool(self._needs or unstocked) and not fixed and not kept

    def chains(self) -> Iterator[tuple[str, ...]]:
        for need in (need for need in self._needs if not need.extra):
            yield tuple(lines_of(self._chain(need)))
        for parent, out in self._outs.items():
            for violation in (v for v in out.violations if v.need.name == self._name):
                yield *lines_of(self._chain(violation.need)), violation.refusal.reason
            for finding in (f for f in out.findings if f.package == self._name):
                yield *lines_of(self._to(parent)), finding.message

    def _chain(self, need: Need) -> list[Need]:
        return [*self._to(need.parent), need]

    def _to(self, parent: Candidate | None) -> list[Need]:
        outcome, ledger = self._outcome, self._solver.ledger
        if isinstance(outcome, Solution) and parent and parent in outcome.reached:
            return outcome.chain(outcome.reached[parent])
        need = ledger.reached_by.get(parent.key) if parent else None
        return ledger.chain(need) if need else []

    def files(self) -> tuple[str, tuple[tuple[IndexFile, str | None], ...], int]:
        shelf = self._solver.shelf
        allowed, listing = shelf.files(self._name), shelf.listing(self._name)
        order = {file: position for position, file in enumerate(allowed)}
        files = sorted(listing.files, key=lambda f: (f.version, -order.get(f, 1e9)), reverse=True)
        verdicts = tuple((file, self._verdict(file)) for file in files)
        unfit = set(listing.unfit_versions) - {str(file.version) for file in files}
        return str(shelf.source(self._name)), verdicts, len(unfit)

    def _verdict(self, file: IndexFile) -> str | None:
        """None for a file that is merely older than the chosen one."""
        solver, chosen, name = self._solver, self.chosen, self._name
        if file is chosen:
            return "is chosen"
        if file in solver.shelf.rejected:
            return solver.shelf.rejected[file].reason
        for bound in solver.finder.bounds.of(name):
            if not solver.finder.admits(name, bound.specifier, file.version):
                return f"is ruled out: {bound.text}"
        for need in self._needs:
            if not solver.finder.satisfies(need, file):
                return f"is ruled out: {need}"
        if chosen and file.version == chosen.version:
            return "is a less fitting file of the chosen release"
        if chosen and file.version < chosen.version:
            return None
        if file.yanked is not None:
            return "was yanked" + (f": {file.yanked}" if file.yanked else "")
        if file.version.is_prerelease:
            return "is a pre-release"
        return self._conflict(file)

    def _conflict(self, file: IndexFile) -> str:
        solver, row = self._solver, self._solver.lineup.row
        twins = (c for c in solver.edges.known if (c.name, c.version) == (file.name, file.version))
        for candidate in twins:
            if candidate in solver.ledger.dead:
                return f"needs {solver.ledger.dead[candidate].text}, which cannot be had"
            for need in solver.edges.known[candidate].needs:
                other = self._pins.get(need.name)
                if (
                    other
                    and other.name != file.name
                    and not solver.finder.satisfies(need, other.what)
                ):
                    return f"needs {need.text}, but the result has {other}"
        if self.chosen is None:
            return "would do, but the request fails elsewhere"
        if self._name in row.members:
            return f"comes later in the row {row.id}"
        return "lost to an earlier choice, or to a preference such as --prefer-binary"
