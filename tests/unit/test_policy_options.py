"""Index options, ignore comments and severities."""

import pytest

from accelpin.config.indexes import public_sources
from accelpin.models.findings import Code, Origin, error, warning
from accelpin.models.requirements import Option
from accelpin.policy.indexes import Indexes, filter_index_options
from accelpin.policy.suppressions import Suppressions, apply_severities
from tests.support.policies import codes, policy_of

CUDA = "https://host.invalid/whl/cu121"
MIRROR = "https://mirror.invalid/simple"
VENDOR = "https://vendor.invalid/simple"
OTHER = "https://other.invalid/simple"


def option(name, value="", inline=False):
    return Option(name, value, Origin("r.txt", 1), inline)


@pytest.mark.parametrize(
    ("given", "mode", "expected"),
    [
        (option("extra-index-url", MIRROR), {}, []),
        (option("pre"), {}, []),
        (option("extra-index-url", CUDA), {}, ["error foreign-index"]),
        (option("find-links", CUDA), {"strict": False}, ["warning index-ignored"]),
        (option("find-links", "/wheels/cu121"), {}, []),
        (option("extra-index-url", VENDOR + "/"), {"explicit": True}, ["note index-ignored"]),
        (option("index-url", VENDOR), {}, ["note index-ignored"]),
        (option("index-url", VENDOR), {"explicit": True}, []),
        (option("index-url", MIRROR, inline=True), {}, ["warning ambiguous-line"]),
        (option("index-url", CUDA, inline=True), {}, ["error foreign-index"]),
    ],
)
def test_an_option_is_either_kept_or_reported(given, mode, expected):
    kept, findings = filter_index_options(
        policy_of(source={"musa": VENDOR}), [given], **{"strict": True, **mode}
    )

    assert codes(findings) == expected
    assert kept == ([] if expected else [given])


def test_the_platforms_own_index_never_serves_ordinary_packages():
    given = option("index-url", CUDA)

    kept, findings = filter_index_options(policy_of("cuda"), [given], strict=True, explicit=True)

    assert (kept, codes(findings)) == ([], ["note index-ignored"])


@pytest.mark.parametrize(
    ("in_file", "extra", "expected"),
    [
        ([option("index-url", MIRROR)], [], ["warning index-ignored"]),
        ([option("index-url", OTHER)], [], []),
        ([option("index-url", MIRROR), option("extra-index-url", OTHER)], [OTHER], []),
        ([option("index-url", MIRROR), option("no-index")], [], []),
    ],
)
def test_index_url_in_a_file_warns_only_if_an_extra_index_is_lost(in_file, extra, expected):
    before = Indexes().then([option("extra-index-url", OTHER)], resets=False)

    indexes = before.then(in_file, resets=True)

    assert [index.value for index in indexes.extra] == extra
    assert codes(indexes.findings) == expected


def test_a_file_cannot_redirect_a_package_that_is_bound_to_the_public_index():
    sources = public_sources(
        policy_of(),
        configured=[option("index-url", MIRROR)],
        given=[],
        in_files=[option("index-url", OTHER)],
        cache=None,
        environ={},
    )

    assert [location.url.address for location in sources.public.locations] == [OTHER]
    assert [location.url.address for location in sources.primary.locations] == [MIRROR]


@pytest.mark.parametrize(("name", "needs_verbose"), [("index-url", False), ("find-links", True)])
def test_of_pips_ignored_settings_only_the_main_index_is_always_shown(name, needs_verbose):
    sources = public_sources(
        policy_of(),
        configured=[option(name, CUDA)],
        given=[option("index-url", MIRROR)],
        in_files=[],
        cache=None,
        environ={},
    )

    assert [location.url.address for location in sources.public.locations] == [MIRROR]
    assert [finding.is_repeat for finding in sources.findings] == [needs_verbose]


DENIED = error(Code.DENIED_PACKAGE, "denied", origin=Origin("r.txt", 1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cupy  # accelpin: ignore[denied-package]", []),
        ("cupy  # for CI; accelpin:ignore [no-row, denied-package]", []),
        ("cupy \\\n  --hash=sha256:0  # accelpin: ignore[denied-package]", []),
        ("cupy\nsix  # accelpin: ignore[denied-package]", ["error denied-package"]),
        ("cupy  # accelpin: ignore[no-row]", ["error denied-package"]),
        ("cupy  # accelpin: ignore", ["error denied-package", "warning excuse"]),
        ("cupy  # accelpin: ignore[denied]", ["error denied-package", "warning excuse"]),
    ],
)
def test_ignore_comments(text, expected):
    suppressions = Suppressions({"r.txt": text.split("\n")}, honoured=True)

    assert codes(suppressions.applied([DENIED])) == expected
    assert suppressions.used == (0 if expected else 1)


def test_an_ignore_comment_that_is_not_honoured_is_reported():
    texts = {"r.txt": ["cupy  # accelpin: ignore[denied-package]"]}
    suppressions = Suppressions(texts, honoured=False)

    assert codes(suppressions.applied([DENIED])) == ["error denied-package", "note excuse"]
    assert not suppressions.covers(DENIED.origin)
    assert Suppressions(texts, honoured=True).covers(DENIED.origin)


def test_configured_severities():
    findings = [DENIED, warning(Code.NO_ROW, "old"), warning(Code.ADVICE, "fork")]

    weighed_findings = apply_severities(findings, {"no-row": "error", "advice": "off"})

    assert codes(weighed_findings) == ["error denied-package", "error no-row"]
