"""Source bindings, denials and allowances across the layers of rules."""

import pytest
from packaging.requirements import Requirement

from accelpin.config.platforms import choose_platform, each_platform, with_installed_sdk
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC, Source
from accelpin.models.rules import SdkOrigin
from accelpin.policy.rows import Rows
from tests.support.policies import codes, installed, layers_of, metadata_of, policy_of

MIRROR = "https://mirror.invalid/simple"
DENY = "[denied.mine]\nnames = 'alpha'\n"
ALLOW = "[allowed.mine]\nnames = 'alpha'\n"
LOCKED_SOURCE = "[sources.musa]\nurl = 'https://host.invalid/simple'\nlocked = true"


def source_of(policy, name, sdk=None):
    return policy.source(policy.binding(name), sdk, Source(PUBLIC, ()))


def urls(source):
    return [location.url.address for location in source.locations]


@pytest.mark.parametrize(
    ("platform", "name", "source"),
    [
        ("musa", "torch", "musa"),
        ("musa", "triton", "musa"),
        ("musa", "numpy", None),
        ("ascend", "torch", "torch-cpu"),
        ("ascend", "torch-npu", "ascend"),
        ("rocm", "rocm-sdk-core", "rocm"),
        ("flagos-mthreads", "torch", "musa"),
        ("flagos-mthreads", "flagtree", "musa"),
        ("musa", "flagtree", None),
    ],
)
def test_bindings(platform, name, source):
    binding = policy_of(platform).binding(name)

    assert (binding.source if binding else None) == source


def test_a_source_follows_the_sdk_until_it_is_moved():
    built_in = source_of(policy_of("rocm"), "torch", sdk="6.4.1")
    in_file = policy_of("rocm", project=f"[sources.rocm]\nurl = '{MIRROR}'")
    moved = source_of(in_file, "torch", sdk="6.4.1")

    assert urls(built_in)[0].endswith("/rocm6.4") and not built_in.user_named
    assert urls(moved) == [MIRROR] and moved.user_named


def test_moving_one_package_leaves_the_others():
    policy = policy_of(source={"Torch_Musa": MIRROR, "triton": PUBLIC})

    assert urls(source_of(policy, "torch-musa")) == [MIRROR]
    assert source_of(policy, "triton").name == PUBLIC
    assert source_of(policy, "torch") == source_of(policy_of(), "torch")


def test_only_the_option_pins_a_name_that_no_platform_knows():
    assert policy_of(source={"ascend": MIRROR}).rules == policy_of().rules
    assert urls(source_of(policy_of(source={"numpy": MIRROR}), "numpy")) == [MIRROR]
    with pytest.raises(UsageError):
        policy_of(project=f"source.numpy = '{MIRROR}'")


@pytest.mark.parametrize(
    ("layers", "is_denied"),
    [
        ({"host": DENY}, True),
        ({"host": DENY + ALLOW}, False),
        ({"host": DENY, "project": ALLOW}, False),
        ({"host": ALLOW, "project": DENY}, True),
        ({"host": DENY, "project": "[denied.mine]\nenabled = false"}, False),
        ({"host": DENY, "project": "[pinned.mine]\nnames = 'alpha'\nsource = 'musa'"}, False),
        ({"project": ALLOW + "[platforms.musa.denied.mine]\nnames = 'alpha'"}, True),
        ({"project": "[platforms.cpu.denied.mine]\nnames = 'alpha'"}, False),
        ({"project": DENY + "build = 'musa'"}, False),
        ({"host": DENY + "locked = true", "project": ALLOW}, True),
        ({"host": DENY + "locked = true", "project": "[denied.mine]\nenabled = false"}, True),
        ({"host": DENY + "locked = true", "allow": ("alpha",)}, False),
        ({"host": "locked = ['allow']\n" + DENY, "project": "allow = ['alpha']"}, True),
    ],
)
def test_denials_against_allowances(layers, is_denied):
    assert (policy_of(**layers).denial("alpha") is not None) == is_denied


def test_moving_a_package_does_not_lift_its_denial():
    policy = policy_of(host="[denied.mine]\nnames = 'triton'", source={"triton": MIRROR})

    assert policy.denial("triton").id == "mine"


@pytest.mark.parametrize(
    "project",
    [
        "source.musa = 'public'",
        "source.triton = 'public'",
        "[sources.musa]\nurl = 'public'",
        "[pinned.mine]\nnames = 'trit*'\nsource = 'public'",
        "[pinned.triton]\nenabled = false",
    ],
)
def test_a_project_cannot_move_a_locked_source(project):
    _, findings = layers_of(LOCKED_SOURCE, project).effective("musa")
    policy = policy_of(host=LOCKED_SOURCE, project=project)

    assert urls(source_of(policy, "triton")) == ["https://host.invalid/simple"]
    assert codes(findings) == ["warning rule-locked"]


@pytest.mark.parametrize(
    ("host", "project", "expected"),
    [
        ("", f"source.musa = '{MIRROR}'", ["warning source-moved"]),
        ("", f"index-url = '{MIRROR}'", ["warning source-moved"]),
        ("", "[pinned.mine]\nnames = 'alpha'\nsource = 'musa'", ["warning source-moved"]),
        ("", "[pinned.torch]\nadvice = 'ask the team'", []),
        (f"source.musa = '{MIRROR}'", "", []),
        ("", "[denied.bitsandbytes]\nenabled = false", ["warning allowed"]),
        ("", "[denied.bitsandbytes]\nadvice = 'ask the team'", []),
        ("", DENY, []),
        ("accel = 'musa'\nlocked = ['accel']", "accel = 'cpu'", ["warning rule-locked"]),
        ("accel = 'musa'\nlocked = ['accel']", "accel = 'musa'", []),
    ],
)
@pytest.mark.parametrize("platform", ["musa", "flagos-mthreads"])
def test_warnings_about_a_projects_file(platform, host, project, expected):
    _, findings = layers_of(host, project).effective(platform)

    assert codes(findings) == expected


def test_overrides_change_dependencies_and_only_named_limits():
    override = "[overrides.x]\nparents = '{}'\nnames = 'numpy'\nuse = 'numpy<3'"
    for_packages = policy_of(project=override.format("*"))
    for_rows = policy_of(project=override.format("row"))
    metadata = metadata_of("app 1", "numpy<1", "six")
    row = Rows(for_rows, "5.2.0").listed()[0].row

    assert for_packages.dependencies(metadata) == [Requirement("numpy<3"), Requirement("six")]
    assert for_packages.limits(row) == [Requirement("numpy<2")]
    assert for_rows.dependencies(metadata) == [Requirement("numpy<1"), Requirement("six")]
    assert for_rows.limits(row) == [Requirement("numpy<3")]


@pytest.mark.parametrize(
    ("project", "accel", "sdk", "origin"),
    [
        ("", "musa", None, SdkOrigin.DEFAULT),
        ("", "rocm", "7.2", SdkOrigin.DEFAULT),
        ("sdk = '6.4.1'", "rocm", "6.4.1", SdkOrigin.FOUND),
        ("sdk = '5.2.1'", "musa", "5.2.1", SdkOrigin.FOUND),
        ("sdk = '5.2.0'", "cpu", None, SdkOrigin.FOUND),
        ("accel = 'musa'\nsdk = '5.2.0'", "ascend", None, SdkOrigin.DEFAULT),
        ("sdk = { musa = '5.2.0', ascend = '9.1.0' }", "ascend", "9.1.0", SdkOrigin.FOUND),
    ],
)
def test_the_sdk_of_a_platform(project, accel, sdk, origin):
    platform = choose_platform(layers_of(project=project, accel=(accel,)), machine=None)

    assert (platform.name, platform.sdk, platform.sdk_origin) == (accel, sdk, origin)


@pytest.mark.parametrize(("project", "sdk"), [("", "4.3.6"), ("sdk = '5.2.0'", "5.2.0")])
def test_the_installed_label_gives_the_sdk_if_nothing_else_does(project, sdk):
    layers = layers_of(project=project, accel=("musa",))
    platform = choose_platform(layers, machine=None)
    packages = {"torch": installed("torch 2.9.0+musa4.3.6")}

    assert with_installed_sdk(layers, platform, packages).sdk == sdk


@pytest.mark.parametrize(
    "project",
    [
        "accel = ['musa', 'ascend']\nsdk = '5.2.0'",
        "accel = 'musa'\nsdk = 'latest'",
        "accel = 'flagos'",
        "accel = 'muza'",
        "sdk = { muza = '5.2.0' }",
    ],
)
def test_invalid_platform_settings(project):
    layers = layers_of(project=project)

    with pytest.raises(UsageError) as raised:
        each_platform(layers)
    assert codes(raised.value.findings) == ["error usage"]
