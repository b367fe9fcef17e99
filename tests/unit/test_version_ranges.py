"""Bisection gives the same versions as testing each one."""

import itertools
from functools import partial

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accelpin.policy.versions import admits
from accelpin.resolution.version_ranges import VersionRange, matching_bits

RELEASES = ["0.9", "1", "1.0.1", "1.1", "1.1.5", "1.2", "1.10", "2.0", "2.0.0.1", "3", "1!1.1"]
SUFFIXES = ["", ".dev1", "rc1", ".post1", "+cpu", ".post1+cpu"]
VERSIONS = sorted(map("".join, itertools.product(RELEASES, SUFFIXES)), key=Version, reverse=True)
NAMED = ["1.0", "1.1", "1.1.0", "1.1rc1", "1.1.post1", "1.5", "2.0.dev1", "1!1.0", "0.1", "9.0"]
SPECIFIERS = [
    *map("".join, itertools.product(["<", "<=", "==", "===", "!=", ">=", ">", "~="], NAMED)),
    *map("".join, itertools.product(["==", "!="], ["1.*", "1.0.*", "1.1.*", "1!1.*", "1.1+cpu"])),
    *("", "===other", ">=1.1,<2,!=1.2", ">2,<1"),
]


def contains(specifier, version):
    return specifier.contains(version, prereleases=True)


@pytest.mark.parametrize("test", [contains, admits])
def test_bisection_finds_exactly_the_matching_versions(test):
    for specifier in map(SpecifierSet, SPECIFIERS):
        if test is admits and str(specifier) == "===other":
            continue
        expected = [n for n, text in enumerate(VERSIONS) if test(specifier, Version(text))]

        bits = matching_bits(VERSIONS, specifier, partial(test, specifier))
        selected = VersionRange.around([specifier]).select(VERSIONS)

        assert bits == sum(1 << position for position in expected), specifier
        assert [n for n, version in selected if test(specifier, version)] == expected, specifier


def test_a_pin_is_tested_against_few_versions():
    versions = [f"1.{minor}" for minor in range(1000, 0, -1)]
    pin = SpecifierSet("==1.400")
    tested = []

    matching_bits(versions, pin, tested.append)

    assert len(tested) == 3
    assert list(VersionRange.around([pin]).select(versions)) == [(600, Version("1.400"))]
