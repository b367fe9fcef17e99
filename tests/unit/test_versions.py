import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accelpin.policy.versions import admits, nearest_sdk


@pytest.mark.parametrize(
    ("specifier", "version", "expected"),
    [
        ("==2.9.1", "2.9.1.post1+musa5.2.0", True),
        ("<=2.9.1", "2.9.1.post1+musa5.2.0", True),
        ("~=2.9.1", "2.9.1a0+git1", True),
        (">=2.5", "2.5.0a0+git1", True),
        ("==2.9.1+musa5.2.0", "2.9.1.post1+musa5.2.0", True),
        ("<2.5", "2.5.0a0+git1", False),
        (">2.9.1", "2.9.1.post1", False),
        ("!=2.9.1", "2.9.1.post1", False),
        ("==2.9.1+musa5.1.0", "2.9.1+musa5.2.0", False),
        ("==2.9.1.post2", "2.9.1.post1", False),
        (">=2.5.0rc1", "2.5.0a0", False),
        ("===2.9.1", "2.9.1+musa5.2.0", False),
    ],
)
def test_a_stack_member_counts_as_its_base_release(specifier, version, expected):
    assert admits(SpecifierSet(specifier), Version(version)) is expected


@pytest.mark.parametrize(
    ("sdk", "expected"),
    [
        ("8.3.rc2", "8.3.RC1"),
        ("8.2.RC1.alpha001", "8.2.RC1"),
        ("8.4", "8.3.RC1"),
        ("9.1", "9.1.0"),
        ("10.0.0", "9.1.0"),
        ("7.0", "8.2.RC1"),
    ],
)
def test_nearest_sdk(sdk, expected):
    assert nearest_sdk(sdk, ["9.1.0", "8.2.RC1", "8.5.0", "8.3.RC1"]) == expected
