"""Thousands of random graphs with cycles and random rules, against brute force."""

import itertools
import random

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from accelpin.adapt.changes import Changes
from accelpin.adapt.resolving import adapt
from accelpin.config.layers import Layers
from accelpin.config.schema import read_document
from accelpin.models.errors import PolicyError
from accelpin.models.files import Contents, CoreMetadata, FileKind, IndexFile, Listing, Source
from accelpin.models.findings import Code, Origin
from accelpin.models.requirements import RequirementLine, SelectionPreferences
from accelpin.models.rules import Layer
from accelpin.models.target import Environment
from accelpin.models.urls import SafeUrl
from accelpin.policy.rules import Policy
from accelpin.resolution.problem import Problem
from accelpin.resolution.resolver import resolve

NAMES = "abcde"
MARKERS = {"python_version": "3.11", "platform_machine": "x86_64"}


class Case:
    """Both sources list every name, each with its own releases. It is its own catalog."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.pinned = {name for name in NAMES if rng.random() < 0.3}
        self.denied = {
            name for name in NAMES[1:] if name not in self.pinned and rng.random() < 0.15
        }
        self.optional = rng.choice(NAMES)  # this one does without whatever is denied
        self.roots = [
            self._need(rng, name) for name in ("a", *rng.sample(NAMES[1:], rng.randint(0, 1)))
        ]
        self.needs = {
            (source, name, version): [
                self._need(rng, other)
                for other in rng.sample(NAMES.replace(name, ""), rng.randint(0, 2))
            ]
            for source, name, version in itertools.product(("public", "vendor"), NAMES, (1, 2, 3))
            if rng.random() < 0.75
        }
        self.lacking = self.pinned - {name for source, name, _ in self.needs if source == "vendor"}
        self.asked, self._listings = set(), {}

    def _need(self, rng, name):
        return Requirement(
            name
            + rng.choice(["", *[f"{op}{rng.randint(1, 3)}" for op in ("==", ">=", "!=", "<=")]])
        )

    def home(self, name):
        return "vendor" if name in self.pinned else "public"

    def listing(self, name, source):
        self.asked.add((source.name, name))
        keys = [key for key in self.needs if key[:2] == (source.name, name)]
        files = (
            IndexFile(name, Version(str(v)), SafeUrl(f"http://x/{name}"), s, FileKind.WHEEL)
            for s, _, v in keys
        )
        files = sorted(files, key=lambda file: file.version, reverse=True)
        versions = list(dict.fromkeys(file.version for file in files))
        releases = [[file for file in files if file.version == v] for v in versions]
        listing = Listing(list(map(str, versions)), versions.__iter__, releases.__getitem__)
        return self._listings.setdefault((name, source), listing)

    def metadata(self, file):
        needs = self.needs[file.source, file.name, file.version.major]
        return CoreMetadata(file.name, file.version, tuple(map(str, needs)))

    def contents(self, file):
        return Contents((), {})

    def prefetch(self, task):
        task()

    def problem(self):
        text = f"""
            platform = "p"
            stack.title = "p"
            sources.vendor.url = "http://x"
            pinned.x = {{ names = {sorted(self.pinned)}, source = "vendor" }}
            denied.x.names = {sorted(self.denied)}
            optional.x = {{ names = "*", parents = "{self.optional}" }}
        """
        policy = Policy(Layers([read_document(text, "", Layer.BUILT_IN)]).rules("p"), MARKERS)
        lines = tuple(
            RequirementLine(r.name, str(r), Origin("r", n), r.specifier)
            for n, r in enumerate(self.roots)
        )
        public, python = Source("public", ()), Version("3.11")
        return Problem(
            policy,
            self,
            Environment({}, {}),
            python,
            None,
            public,
            public,
            lines,
            (),
            SelectionPreferences(),
        )

    def holds(self, pins, overlook=()):
        """`overlook` are names whose edges do not count."""
        needs = [
            need
            for name, version in pins.items()
            for need in self.needs[self.home(name), name, version]
            if not (name == self.optional and need.name in self.denied)
        ]
        counted = (need for need in (*self.roots, *needs) if need.name not in overlook)
        return all(n.name in pins and str(pins[n.name]) in n.specifier for n in counted)

    def is_solvable(self, overlook=()):
        choices = [
            [None, *((name, v) for s, n, v in self.needs if (s, n) == (self.home(name), name))]
            for name in NAMES
            if name not in self.denied
        ]
        return any(
            self.holds(dict(filter(None, pins)), overlook) for pins in itertools.product(*choices)
        )

    def is_safe(self, resolution):
        return all(
            n not in self.denied and p.file.source == self.home(n)
            for n, p in resolution.packages.items()
        )


@pytest.mark.parametrize("batch", range(6))
def test_the_resolver_agrees_with_brute_force(batch):
    outcomes = set()
    for seed in range(500 * batch, 500 * (batch + 1)):
        case = Case(seed)
        try:
            resolution = resolve(case.problem())
        except PolicyError as refused:
            # By design it does not slide back to an old release to dodge a denied package,
            # or one that its source lacks altogether.
            codes = {finding.code for finding in refused.findings if finding.is_error}
            dodges = (
                codes <= {Code.DENIED_DEPENDENCY, Code.NOT_AT_SOURCE}
                and all(
                    f.package in case.denied | case.lacking for f in refused.findings if f.is_error
                )
                and case.is_solvable(case.denied | case.lacking)
            )
            assert dodges or not case.is_solvable(), seed
            outcomes.add("refused")
        else:
            assert case.holds({n: p.version.major for n, p in resolution.packages.items()}), seed
            assert case.is_safe(resolution), seed
            outcomes.add("solved")
        assert all(source == case.home(n) and n not in case.denied for source, n in case.asked), (
            seed
        )
    assert outcomes == {"solved", "refused"}


def test_adapting_ends_and_lets_nothing_in():
    adapted = 0
    for case in map(Case, range(1000)):
        try:
            resolution, changes = adapt(case.problem(), Changes())
        except PolicyError:
            continue
        assert case.is_safe(resolution)
        adapted += bool(changes)
    assert adapted > 50
