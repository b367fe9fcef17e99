"""Thousands of random graphs with cycles and random rules, compared with brute force."""

import itertools
import random

import pytest
from packaging.requirements import Requirement

from accelpin.adapt.changes import Changes
from accelpin.adapt.resolving import adapt
from accelpin.config.layers import Layers
from accelpin.config.schema import read_document
from accelpin.models.errors import PolicyError
from accelpin.models.files import PUBLIC
from accelpin.models.findings import Code
from accelpin.models.rules import Layer
from accelpin.policy.rules import Policy
from accelpin.resolution.resolver import resolve
from tests.support.memory import MARKERS, VENDOR, MemoryRepository, make_problem, read_request

NAMES = "abcde"
VERSIONS = (1, 2, 3)


def random_requirement(rng, name):
    specifiers = [f"{operator}{rng.randint(1, 3)}" for operator in ("==", ">=", "!=", "<=")]
    return Requirement(name + rng.choice(["", *specifiers]))


class Case:
    """Random rules and requirements. Both indexes list every name, each with its own versions."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.from_vendor = {name for name in NAMES if rng.random() < 0.3}
        self.denied = {
            name for name in NAMES[1:] if name not in self.from_vendor and rng.random() < 0.15
        }
        self.optional_parent = rng.choice(NAMES)  # it works without its denied dependencies
        root_names = ["a", *rng.sample(NAMES[1:], rng.randint(0, 1))]
        self.roots = [random_requirement(rng, name) for name in root_names]

        self.dependencies = {}
        self.repository = MemoryRepository()
        for index, name, version in itertools.product((PUBLIC, VENDOR), NAMES, VERSIONS):
            if rng.random() < 0.75:
                others = rng.sample(NAMES.replace(name, ""), rng.randint(0, 2))
                requirements = [random_requirement(rng, other) for other in others]
                self.dependencies[index, name, version] = requirements
                self.repository.add(index, f"{name} {version}: {'|'.join(map(str, requirements))}")

    def index_of(self, name):
        return VENDOR if name in self.from_vendor else PUBLIC

    def versions_of(self, name):
        return [v for v in VERSIONS if (self.index_of(name), name, v) in self.dependencies]

    def problem(self):
        text = f"""
            platform = "p"
            stack.title = "p"
            sources.vendor.url = "http://x"
            pinned.x = {{ names = {sorted(self.from_vendor)}, source = "vendor" }}
            denied.x.names = {sorted(self.denied)}
            optional.x = {{ names = "*", parents = "{self.optional_parent}" }}
        """
        policy = Policy(Layers([read_document(text, "", Layer.BUILT_IN)]).rules("p"), MARKERS)
        return make_problem(self.repository, policy, read_request(map(str, self.roots)))

    def is_solution(self, chosen, ignored=()):
        """`chosen` maps names to versions. Requirements on the `ignored` names do not count."""
        requirements = list(self.roots)
        for name, version in chosen.items():
            for requirement in self.dependencies[self.index_of(name), name, version]:
                if name != self.optional_parent or requirement.name not in self.denied:
                    requirements.append(requirement)
        return all(
            requirement.name in chosen and str(chosen[requirement.name]) in requirement.specifier
            for requirement in requirements
            if requirement.name not in ignored
        )

    def is_solvable(self, ignored=()):
        names = [name for name in NAMES if name not in self.denied]
        choices = [[None, *self.versions_of(name)] for name in names]
        for versions in itertools.product(*choices):
            chosen = {name: version for name, version in zip(names, versions) if version}
            if self.is_solution(chosen, ignored):
                return True
        return False

    def is_refused_by_design(self, findings):
        """The resolver never backtracks to avoid a denied package or one the vendor lacks."""
        missing = {name for name in self.from_vendor if not self.versions_of(name)}
        unavailable = self.denied | missing
        codes = (Code.DENIED_DEPENDENCY, Code.NOT_AT_SOURCE)
        errors = [finding for finding in findings if finding.is_error]
        if not all(error.code in codes and error.package in unavailable for error in errors):
            return False
        return self.is_solvable(ignored=unavailable)

    def is_allowed(self, index, name):
        return name not in self.denied and index == self.index_of(name)

    def follows_the_rules(self, resolution):
        packages = resolution.packages.values()
        return all(self.is_allowed(package.file.source, package.name) for package in packages)


@pytest.mark.parametrize("batch", range(6))
def test_the_resolver_agrees_with_brute_force(batch):
    outcomes = set()
    for seed in range(500 * batch, 500 * (batch + 1)):
        case = Case(seed)
        try:
            resolution = resolve(case.problem())
        except PolicyError as exc:
            assert case.is_refused_by_design(exc.findings) or not case.is_solvable(), seed
            outcomes.add("refused")
        else:
            chosen = {name: package.version.major for name, package in resolution.packages.items()}
            assert case.is_solution(chosen), seed
            assert case.follows_the_rules(resolution), seed
            outcomes.add("solved")
        assert all(case.is_allowed(index, name) for index, name in case.repository.asked), seed
    assert outcomes == {"solved", "refused"}


def test_adapting_ends_and_follows_the_rules():
    adapted = 0
    for seed in range(1000):
        case = Case(seed)
        try:
            resolution, changes = adapt(case.problem(), Changes())
        except PolicyError:
            continue
        assert case.follows_the_rules(resolution), seed
        if changes:
            adapted += 1
    assert adapted > 50
