"""Choose candidates, and learn from each conflict which ranges of versions cannot go together.

When no version of a package is left, the reasons against each are joined into one impossible
combination, such as "any s3fs, with a botocore outside these 24 versions". It names only the
packages that matter, with all their versions that would fail for the same reason. The search goes
back to the decision that has completed it, and never enters that combination again.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from packaging.utils import NormalizedName

from accelpin.models.files import IndexFile
from accelpin.policy.versions import is_exact
from accelpin.resolution.combinations import Combination, ImpossibleCombinations
from accelpin.resolution.decision_order import DecisionOrder
from accelpin.resolution.dependencies import DependencyGraph
from accelpin.resolution.factory import DependencyFactory
from accelpin.resolution.graph import Candidate, Dependency, FileOrInstalled, Key
from accelpin.resolution.incompatibilities import IncompatibilityStore
from accelpin.resolution.matches import Matches
from accelpin.resolution.partial_solution import Decision, PartialSolution, Required, Terms
from accelpin.resolution.version_sets import (
    UNLISTED,
    PackageVersions,
    VersionsAdded,
    VersionSet,
    members,
)


class Unsolvable(Exception):
    """The user's requirements complete an impossible combination."""

    def __init__(self, proof: Sequence[Dependency]) -> None:
        self.proof = proof  # the dependencies that cannot all be satisfied, the user's first


class ConflictLearner:
    """What was learned lasts when `start` is called again, as VersionsAdded demands."""

    def __init__(
        self,
        factory: DependencyFactory,
        graph: DependencyGraph,
        incompatibilities: IncompatibilityStore,
    ) -> None:
        self.order = DecisionOrder()
        self.solution = PartialSolution({})
        self._finder = factory.finder
        self._prefetcher = factory.prefetcher
        self._graph = graph
        self._incompatibilities = incompatibilities
        self._impossible = ImpossibleCombinations()
        self._packages: dict[NormalizedName, PackageVersions] = {}
        self._requires: dict[Candidate, Mapping[Key, Required]] = {}
        # A pre-release, a yanked file or a URL's file is used only if some dependency asks for it.
        self._asking: dict[NormalizedName, dict[Dependency, VersionSet]] = {}
        self._not_asked_for: dict[NormalizedName, VersionSet] = {}  # what was learned assumes so

    def start(self, roots: Sequence[Dependency]) -> None:
        """Begin with no decisions."""
        self._requires.clear()
        self.solution = PartialSolution(self._by_key(roots))

    def forget(self) -> None:
        """Drop what was learned, because it does not take some version into account."""
        self._impossible = ImpossibleCombinations()
        self._not_asked_for.clear()

    def decide(self, key: Key, matches: Matches) -> Candidate | None:
        """Choose the first candidate that fits the decisions so far.

        If there is none, or the order has changed, take some decisions back and return None.
        """
        remaining = self._remaining(key)
        for candidate, version in matches.among(remaining, self._package(key[0])):
            if not version & remaining:
                continue  # it has been rejected in this loop
            requires = self._read(candidate)
            if requires is None:
                continue  # another file of that version may follow
            decision = Decision(candidate, version, requires)
            others = self._check(decision)
            if others is None:
                self.solution.decide(decision)
                return candidate
            self._note_rejection(candidate)
            if self._reorder(key, others):
                return None
            remaining &= ~version
            if not remaining:
                break

        if self._exclude_not_offered(key, remaining):
            self._backjump(self._join_reasons(key))
        return None

    def _remaining(self, key: Key) -> VersionSet:
        """Return the allowed versions of a package that complete no impossible combination."""
        name, extra = key
        package = self._package(name)
        allowed = self.solution.allowed[key]
        if not allowed & ~package.prereleases and allowed & self._not_asked_for.get(name, 0):
            self._allow_last_resort(key)
        if extra and (outside := allowed & ~self.solution.allowed[name, ""]):
            self._impossible.add(key, outside, {(name, ""): package.all & ~outside}, causes=())
        remaining = allowed
        for combination in self._impossible.excluding(key, self.solution):
            remaining &= ~combination.terms[key]
        return remaining

    def _package(self, name: NormalizedName) -> PackageVersions:
        if name not in self._packages:
            is_direct = name in self._prefetcher.direct_names
            self._packages[name] = PackageVersions(self._finder, name, may_be_private=is_direct)
        return self._packages[name]

    def _read(self, candidate: Candidate) -> Mapping[Key, Required] | None:
        """Return what a candidate requires, or None if its metadata shows it to be unusable."""
        if candidate not in self._requires:
            dependencies = self._graph.dependencies_of(candidate)
            if dependencies is None:
                self._note_rejection(candidate)
                return None
            self._requires[candidate] = self._by_key(dependencies.accepted)
        return self._requires[candidate]

    def _by_key(self, dependencies: Iterable[Dependency]) -> dict[Key, Required]:
        result: dict[Key, Required] = {}
        for dependency in dependencies:
            key = dependency.key
            self._incompatibilities.reached_by.setdefault(key, dependency)
            package = self._package(dependency.name)
            versions = package.matching(dependency)
            if _asks_explicitly(dependency) or not versions & ~package.prereleases:
                self._note_asking(dependency, versions)
            earlier = result.get(key, Required(versions, []))
            result[key] = Required(earlier.versions & versions, [*earlier.dependencies, dependency])
        return result

    def _note_rejection(self, candidate: Candidate) -> None:
        self._finder.problem.progress.rejected(candidate.name, candidate.version)
        if candidate.file:
            self._prefetcher.fetch_next(candidate.file)

    # Learning

    def _check(self, decision: Decision) -> Terms | None:
        """Return the terms that a dependency of a candidate contradicts, or None if none does."""
        own_key = decision.candidate.key
        allowed = self.solution.allowed
        conflicts = []
        for key, (versions, dependencies) in decision.requires.items():
            others: Terms
            if not versions or (key == own_key and not versions & decision.version):
                others = {}
            elif key in allowed and not versions & allowed[key]:
                others = {key: self._package(key[0]).all & ~versions}
            else:
                continue
            conflicts.append((self.solution.level_of(others), others, dependencies))
        if not conflicts:
            return None
        _, others, dependencies = min(conflicts, key=lambda conflict: conflict[0])
        self._impossible.add(own_key, decision.version, others, causes=dependencies)
        return others

    def _join_reasons(self, key: Key) -> Combination:
        """Learn one combination from those that exclude the allowed versions of a package.

        The reasons from the earliest decisions are used, so that the search can go back furthest.
        """
        solution = self.solution
        reasons = [
            (combination, combination.without(key))
            for combination in self._impossible.excluding(key, solution)
        ]
        reasons.sort(key=lambda reason: (solution.level_of(reason[1]), len(reason[1])))
        excluded = 0
        terms: dict[Key, VersionSet] = {}
        causes = []
        for combination, others in reasons:
            if solution.allowed[key] & ~excluded & combination.terms[key]:
                excluded |= combination.terms[key]
                causes.append(combination)
                for other, versions in others.items():
                    terms[other] = terms.get(other, versions) & versions
        assert not solution.allowed[key] & ~excluded, "every allowed version has a reason"
        learned = self._impossible.add(key, excluded, terms, causes)
        self._impossible.apply_to_all(learned)
        return learned

    def _backjump(self, conflict: Combination) -> None:
        """Take back the decision that has completed a combination, and learn not to repeat it."""
        solution = self.solution
        self.order.conflicting.update(name for name, _ in conflict.terms)
        level = solution.level_of(conflict.terms)
        if level == 0:
            keys = [key for key in solution.roots if key in conflict.terms]
            roots = [root for key in keys for root in solution.roots[key].dependencies]
            raise Unsolvable([*roots, *conflict.dependencies()])

        candidate, version, requires = solution.decisions[level - 1]
        others = dict(conflict.without(candidate.key))
        used: list[Dependency] = []
        for key, versions in list(others.items()):
            if solution.level_of({key: versions}) < level:
                continue
            # The term holds because of this candidate's dependency, perhaps with earlier ones.
            required = requires[key]
            used += required.dependencies
            if required.versions & ~versions:
                others[key] = versions | self._package(key[0]).all & ~required.versions
            else:
                del others[key]
        excluded = version if used else conflict.terms[candidate.key]
        self._impossible.add(candidate.key, excluded, others, causes=[conflict, *used])
        self.order.conflicting.add(candidate.name)
        self._note_rejection(candidate)
        solution.undo(level)
        self._reorder(candidate.key, others)

    def _reorder(self, key: Key, terms: Terms) -> bool:
        """Go back to decide a package before the one that excludes its versions, if that is better.

        It is if a mere choice is in the way, which resolvelib would revise too. It also is if the
        package needs older versions of another: its own older versions will need still older ones,
        until one is so old that it has no such dependency.
        """
        solution = self.solution
        level = solution.level_of(terms)
        if level == 0:
            return False
        culprit = solution.decisions[level - 1].candidate
        blocker = next(k for k in terms if solution.level_of({k: terms[k]}) == level)
        package = self._package(blocker[0])
        is_choice = blocker[0] == culprit.name
        needed = package.newest(package.all & ~terms[blocker])
        present = package.newest(solution.allowed[blocker])
        needs_older = needed is not None and present is not None and needed < present
        if not (is_choice or needs_older):
            return False
        if not self.order.swap(key, culprit.name, solution, at_once=is_choice):
            return False
        solution.undo(level)
        return True

    # Versions that match, but that the finder does not offer

    def _exclude_not_offered(self, key: Key, versions: VersionSet) -> bool:
        """Record why each version cannot be used. False if the package is postponed instead."""
        name, extra = key
        package = self._package(name)
        if versions & UNLISTED:
            package.ask_index()
            raise VersionsAdded(were_expected=True)

        circumstantial = 0
        askers = []
        for version in members(versions):
            distribution = package.distribution(version)
            if distribution is None:
                self._impossible.add(key, version, {}, causes=())
            elif not self._incompatibilities.is_viable(distribution, extra):
                causes = self._incompatibilities.why_incompatible(distribution, extra)
                self._impossible.add(key, version, {}, causes=causes)
            elif not _must_be_asked_for(distribution):
                circumstantial |= version  # --adapt does not go that far from the first choice
            else:
                self._not_asked_for[name] = self._not_asked_for.get(name, 0) | version
                asking = [d for d, asked in self._asking.get(name, {}).items() if asked & version]
                if asking:
                    circumstantial |= version
                    askers += asking
                else:
                    self._impossible.add(key, version, {}, causes=())
        if askers and key not in self.order.postponed:
            self.order.postponed.add(key)  # one of them may still come into the result
            return False
        if circumstantial:
            self._exclude_for_now(key, circumstantial, askers)
        return True

    def _exclude_for_now(self, key: Key, versions: VersionSet, askers: list[Dependency]) -> None:
        """Exclude versions while the decisions stand that could have made the finder offer them."""
        dependencies = list(self.solution.requirements_on(key))
        for asker in askers:
            dependencies += self._incompatibilities.chain(asker)
        decided = self.solution.decided
        parents = [d.parent.key for d in dependencies if d.parent and d.parent.key in decided]
        terms = {parent: decided[parent].version for parent in parents}
        self._impossible.add(key, versions, terms, causes=self.solution.requirements_on(key))

    def _note_asking(self, dependency: Dependency, versions: VersionSet) -> None:
        asking = self._asking.setdefault(dependency.name, {})
        earlier = asking.get(dependency, 0)
        asking[dependency] = earlier | versions
        if versions & ~earlier & self._not_asked_for.get(dependency.name, 0):
            raise VersionsAdded(were_expected=False)

    def _allow_last_resort(self, key: Key) -> None:
        """Several dependencies leave only pre-releases, so together they ask for those."""
        for dependency in self.solution.requirements_on(key):
            self._note_asking(dependency, self.solution.allowed[key])


def _asks_explicitly(dependency: Dependency) -> bool:
    if dependency.exact is not None:
        return not dependency.is_on_own_package
    return bool(dependency.specifier.prereleases) or is_exact(dependency.specifier)


def _must_be_asked_for(distribution: FileOrInstalled) -> bool:
    if not isinstance(distribution, IndexFile):
        return False
    is_yanked = distribution.yanked is not None
    return is_yanked or distribution.version.is_prerelease or distribution.direct is not None
