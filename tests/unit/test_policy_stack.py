"""Rows, and the provenance of installed vendor packages."""

import pytest
from packaging.version import Version

from accelpin.models.files import Library
from accelpin.models.rules import Patterns
from accelpin.models.target import InstallRecord
from accelpin.policy.provenance import classify, has_replaced_vendor_build
from accelpin.policy.rows import UNLISTED, Rows
from tests.support.policies import contents_of, installed, policy_of


def preferred(platform, sdk):
    return Rows(policy_of(platform), sdk).listed()[0]


def test_the_preferred_row_comes_first_and_then_the_newest():
    listed = Rows(policy_of(), "5.2.0").listed()

    assert [selected.row.members["torch"] for selected in listed] == [
        ("2.9.1",),
        ("2.13.0",),
        ("2.11.0",),
    ]


@pytest.mark.parametrize(
    ("platform", "sdk", "basis"),
    [
        ("musa", "5.2", "5.2.0"),
        ("musa", "5.2.9", "5.2.0"),
        ("musa", "4.3.5", "4.3.4"),
        ("musa", "5.0.0", "5.2.0"),
        ("ascend", "8.3.rc1", "8.3.RC1"),
        ("ascend", "8.3.0", "8.3.RC2"),
    ],
)
def test_an_sdk_uses_the_rows_of_the_nearest_listed_one(platform, sdk, basis):
    rows = Rows(policy_of(platform), sdk)

    assert rows.basis == basis
    assert {(basis in selected.row.sdk, selected.sdk) for selected in rows.listed()} == {
        (True, sdk)
    }


def test_without_an_sdk_each_row_has_its_own():
    rows = Rows(policy_of(), None)
    builds = [Version("2.13.0+musa5.3.0"), Version("2.13.0+musa5.2.0")]

    assert [selected.sdk for selected in rows.listed()] == [
        selected.row.sdk[0] for selected in rows.listed()
    ]
    assert rows.by_sdk("torch", builds) == builds[::-1]


@pytest.mark.parametrize(
    ("platform", "sdk", "package", "rank", "rank_if_pinned"),
    [
        ("musa", "5.2.0", "torch 2.9.1.post1+musa5.2.0", 0, 0),
        ("musa", "5.2.0", "torch 2.9.1+musa5.1.0", None, None),
        ("musa", "5.2.0", "torch 2.11.0+musa5.2.0", None, None),
        ("musa", "5.2.0", "triton 3.2.0", 0, 0),
        ("musa", "5.2.0", "triton 3.6.0", 1, 1),
        ("musa", "5.2.0", "triton 3.1.0", None, None),
        ("musa", "5.2.0", "torchvision 0.24.2", UNLISTED, UNLISTED),
        ("musa", "5.2.0", "torchvision 0.26.1", None, None),
        ("musa", "5.2.0", "mate 0.2.0", 0, 0),
        ("ascend", "9.1.0", "torch-npu 2.7.1.post10", 0, 0),
        ("ascend", "9.1.0", "torch-npu 2.7.1.post8", 1, 1),
        ("ascend", "9.1.0", "torch-npu 2.7.1.post6", None, UNLISTED),
        ("cambricon", "4.7.2", "torch-mlu 1.33.1+torch2.11.0", 0, 0),
        ("cambricon", "4.7.2", "torch-mlu 1.33.1+torch2.7.1", None, None),
    ],
)
def test_how_a_version_fits_a_row(platform, sdk, package, rank, rank_if_pinned):
    name, version = package.split()
    selected = preferred(platform, sdk)

    assert selected.rank(name, Version(version)) == rank
    assert selected.rank(name, Version(version), demanded=True) == rank_if_pinned


@pytest.mark.parametrize(
    ("sdk", "torch", "plugin", "expected"),
    [
        ("5.2.0", "2.9.1+musa5.2.0", "2.9.1+musa5.2.0", True),
        ("5.2.0", "2.9.1+musa5.2.0", "2.9.1+musa5.1.0", False),
        ("5.2.0", "2.9.1+musa5.2.0", "2.11.0+musa5.2.0", False),
        ("4.2.0", "2.5.0", "2.1.1", True),
    ],
)
def test_a_plugin_must_match_torch(sdk, torch, plugin, expected):
    assert (
        preferred("musa", sdk).plugin_matches(Version(torch), "torch-musa", Version(plugin))
        is expected
    )


def test_an_unlisted_torch_gets_a_derived_row_after_the_listed_ones():
    versions = ["2.20.0+musa5.2.0", "2.19.0+musa5.1.0", "2.9.1+musa5.2.0"]

    listed, derived = Rows(policy_of(), "5.2.0").for_anchor_versions(
        [Version(text) for text in versions]
    )

    assert (listed.row.id, listed.derived) == ("musa-5.2.0-torch-2.9.1", False)
    assert (derived.row.id, derived.derived) == ("torch-2.20.0", True)
    assert derived.row.limits == listed.row.limits


def test_a_derived_row_does_not_borrow_another_sdks_plugin():
    (derived,) = Rows(policy_of("ascend"), "9.1.0").for_anchor_versions([Version("2.8.0+cpu")])

    assert derived.row.members["torchvision"] == ("0.23.0",)
    assert derived.row.members["triton-ascend"][0] == "3.2.2"
    assert "torch-npu" not in derived.row.members


class MemoryDisk:
    """Each package's paths and the libraries that it links to; and who overwrote whom."""

    def __init__(self, paths=None, needed=None, overwritten=()):
        self._paths = paths or {}
        self._needed = needed or {}
        self._overwritten = overwritten

    def contents(self, installed):
        return contents_of(*self._paths.get(installed.name, ()))

    def libraries(self, installed):
        needed = self._needed.get(installed.name)
        return [Library("pkg/_C.so", needed=needed)] if needed else []

    def tags(self, installed):
        return []

    def overwrote(self, winner, loser):
        return (winner.name, loser.name) in self._overwritten


def record(accel, source):
    return InstallRecord("1", source, "", None, accel, None, "")


def stack_of(*packages, platform="musa", other_stacks=None, **disk):
    by_name = {package.name: package for package in packages}
    return classify(policy_of(platform), by_name, MemoryDisk(**disk), other_stacks or {})


def provenance(*packages, **options):
    return {
        name: "replaceable" if member.replaceable else member.provenance.value
        for name, member in stack_of(*packages, **options).items()
    }


CUDA_FILES = {"paths": {"torch": ["torch/lib/libtorch_cuda.so"]}}


@pytest.mark.parametrize(
    ("package", "disk", "expected"),
    [
        (installed("numpy 1.26"), {}, None),
        (installed("torch 2.9.1+musa5.2.0"), {}, "verified"),
        (installed("torch 2.9.1", record=record("flagos-mthreads", "musa")), {}, "verified"),
        (installed("triton 3.2"), {"paths": {"triton": ["triton/backends/musa/a"]}}, "verified"),
        (installed("cupy 13+musa5.2.0"), {}, "verified"),
        (installed("torch 2.9.1"), {}, "unknown"),
        (installed("vllm 0.9"), {}, "unknown"),
        (installed("vllm 0.9", record=record("musa", "public")), {}, None),
        (installed("torch 2.9.1+cu128"), {}, "replaceable"),
        (installed("torch 2.9.1+cpu"), {}, "replaceable"),
        (installed("torch 2.9.1"), CUDA_FILES, "replaceable"),
        (installed("torch 2.9.1", "nvidia-cublas-cu12"), {}, "replaceable"),
        (installed("torch 2.9.1"), {"needed": {"torch": ("libcuda.so.1",)}}, "replaceable"),
        (installed("torch 2.9.1", installer="conda"), CUDA_FILES, "foreign"),
        (installed("torch 2.9.1", direct_url={"url": "file:///t.whl"}), CUDA_FILES, "foreign"),
        (installed("torch 2.9.1a0"), CUDA_FILES, "foreign"),
        (installed("torch 2.9.1+rocm7.2"), {}, "foreign"),
        (installed("torch 2.9.1", record=record("ascend", "torch-cpu")), {}, "foreign"),
    ],
)
def test_provenance(package, disk, expected):
    assert provenance(package, **disk).get(package.name) == expected


def test_what_a_cuda_torch_pins_or_is_pinned_by_is_foreign_too():
    assert provenance(
        installed("torch 2.9.1+cu128", "triton==3.5.1", "mate>=0.1"),
        installed("triton 3.5.1"),
        installed("torchaudio 2.9.1", "torch==2.9.1"),
        installed("mate 0.2"),
        installed("torch-musa 2.9.1", "torch==2.9.1"),
    ) == {
        "torch": "replaceable",
        "triton": "replaceable",
        "torchaudio": "replaceable",
        "mate": "unknown",
        "torch-musa": "unknown",
    }


def test_another_platforms_plugin_protects_its_torch():
    packages = installed("torch 2.7.1+cpu"), installed("torch-npu 2.7.1")
    other_stacks = {"ascend": Patterns(("torch-npu",))}

    assert provenance(*packages, other_stacks=other_stacks) == {
        "torch": "foreign",
        "torch-npu": "foreign",
    }


@pytest.mark.parametrize(
    ("winner", "loser", "expected"),
    [("triton-ascend", "triton", "verified"), ("triton", "triton-ascend", "replaceable")],
)
def test_of_two_packages_with_the_same_files_the_one_on_disk_counts(winner, loser, expected):
    packages = installed("triton 3.5.1"), installed("triton-ascend 3.2.2+ascend")
    options = {"platform": "ascend", "overwritten": [(winner, loser)]}

    assert provenance(*packages, **options) == {winner: expected, loser: "replaceable"}
    stack = stack_of(*packages, **options)
    assert [name for name in stack if stack[name].is_overwritten] == [loser]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"previous_record": record("musa", "musa")}, True),
        ({"previous_record": record("musa", "musa"), "installer": "conda"}, False),
        ({"previous_record": record("musa", "public")}, False),
        ({}, False),
    ],
)
def test_another_tool_has_replaced_the_vendors_build(fields, expected):
    member = stack_of(installed("triton 3.5.1", **fields))["triton"]

    assert has_replaced_vendor_build(policy_of(), member) is expected
