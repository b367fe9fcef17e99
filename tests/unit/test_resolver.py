"""The resolver alone, with the built-in rules and a repository in memory."""

import pytest
from packaging.version import Version

from accelpin.models.errors import OperationError, PolicyError
from accelpin.models.files import PUBLIC, FileKind
from accelpin.models.findings import Code, FixKind, Origin
from accelpin.models.requirements import SelectionPreferences
from accelpin.models.target import Provenance
from accelpin.resolution.problem import Preference
from accelpin.resolution.resolver import resolve
from tests.support.memory import (
    VENDOR,
    MemoryRepository,
    built_in_policy,
    make_environment,
    make_problem,
    musa_repository,
    read_request,
    versions,
)

PREFERRED = {"torch": "2.9.1+musa5.2.0", "torch-musa": "2.9.1+musa5.2.0"}
NEWER = {"torch": "2.11.0+musa5.2.0", "torch-musa": "2.11.0+musa5.2.0"}


def solve(repository, *lines, on="musa", constraints=(), overrides=(), **fields):
    policy = built_in_policy(on, *overrides)
    return resolve(make_problem(repository, policy, read_request(lines, constraints), **fields))


def errors_of(repository, *lines, **options):
    with pytest.raises(PolicyError) as raised:
        solve(repository, *lines, **options)
    return [finding for finding in raised.value.findings if finding.is_error]


def codes(findings):
    return [(finding.code, finding.package) for finding in findings]


def installed(*packages, **options):
    return make_environment(built_in_policy("musa"), packages, **options)


def with_stack(stack, *others, **options):
    packages = [f"{name} {version}" for name, version in stack.items()]
    return installed(*packages, *others, **options)


def new_files(resolution):
    return {package.name: file.source for package, file in resolution.files}


class TestRows:
    def test_the_preferred_row_wins_over_a_newer_one(self):
        result = solve(musa_repository(), "torch")

        assert versions(result) == PREFERRED
        assert (result.row.id, result.sdk) == ("musa-5.2.0-torch-2.9.1", "5.2.0")
        assert (Code.HELD_BACK, "torch") in codes(result.findings)
        assert (Code.COMPANION, "torch-musa") in codes(result.findings)

    @pytest.mark.parametrize("line", ["torch>=2.10", "torchvision>=0.25", "app"])
    def test_a_requirement_at_any_depth_moves_the_whole_stack(self, line):
        result = solve(musa_repository("app 1: lib", "lib 1: torch>=2.10"), line)

        assert NEWER.items() <= versions(result).items()
        assert result.row.id == "musa-5.2.0-torch-2.11.0"

    def test_an_older_library_is_tried_before_another_row(self):
        result = solve(musa_repository("lib 1: torch", "lib 2: torch>=2.10"), "lib")

        assert versions(result) == {"lib": "1", **PREFERRED}
        assert (Code.HELD_BACK, "lib") in codes(result.findings)

    def test_a_row_without_its_plugin_is_skipped(self):
        vendor = ["torch 2.9.1+musa5.2.0", "torch 2.11.0+musa5.2.0", "torch-musa 2.11.0+musa5.2.0"]

        assert versions(solve(MemoryRepository(vendor=vendor), "torch")) == NEWER

    def test_the_sdk_selects_the_build(self):
        result = solve(musa_repository(), "torch", sdk="5.1.0")

        assert set(versions(result).values()) == {"2.9.1+musa5.1.0"}
        assert (Code.UNLISTED, None) in codes(result.findings)

    def test_an_unknown_sdk_gets_the_preferred_row_and_a_warning(self):
        result = solve(musa_repository(), "torch", sdk=None)

        assert (versions(result), result.sdk) == (PREFERRED, "5.2.0")
        assert (Code.UNLISTED, None) in codes(result.findings)

    def test_a_version_in_no_row_is_matched_by_its_label(self):
        repository = musa_repository()
        repository.add(VENDOR, "torch 2.10.0+musa5.2.0", "torch-musa 2.10.0+musa5.2.0")

        result = solve(repository, "torch==2.10.0")

        assert set(versions(result).values()) == {"2.10.0+musa5.2.0"}
        assert (Code.UNLISTED, "torch") in codes(result.findings)

    def test_versions_from_two_rows_are_refused(self):
        (error,) = errors_of(musa_repository(), "torch==2.9.1", "torchvision==0.26.0")

        assert (error.code, error.origin) == (Code.NOT_AT_SOURCE, Origin("r.txt", 2))

    def test_a_plugins_post_number_follows_the_sdk(self):
        plugins = [f"torch-npu 2.7.1.post{number}" for number in (4, 8, 11)]
        repository = MemoryRepository(["pyyaml 6", "setuptools 80"], ["torch 2.7.1+cpu", *plugins])

        for sdk, plugin in [("9.0.0", "2.7.1.post4"), ("9.1.0", "2.7.1.post8")]:
            assert versions(solve(repository, "torch", on="ascend", sdk=sdk)) == {
                "pyyaml": "6",
                "setuptools": "80",
                "torch": "2.7.1+cpu",
                "torch-npu": plugin,
            }


class TestSources:
    def test_each_package_is_looked_up_only_at_its_own_source(self):
        repository = musa_repository("lib 1: torch | triton")
        repository.add(VENDOR, "lib 2")

        result = solve(repository, "lib")

        expected = {"lib": PUBLIC, "torch": VENDOR, "torch-musa": VENDOR, "triton": VENDOR}
        assert new_files(result) == expected
        assert repository.asked == {(index, name) for name, index in expected.items()}

    def test_a_request_without_the_stack_does_not_ask_the_vendor(self):
        repository = musa_repository()

        result = solve(repository, "numpy")

        assert (versions(result), result.row) == ({"numpy": "2.2.0"}, None)
        assert repository.asked == {(PUBLIC, "numpy")}

    def test_a_version_that_only_the_public_index_has_is_refused(self):
        repository = musa_repository()

        assert codes(errors_of(repository, "torch==2.16.0")) == [(Code.NOT_AT_SOURCE, "torch")]
        assert (PUBLIC, "torch") not in repository.asked

    def test_a_failing_source_has_no_fallback(self):
        repository = musa_repository()
        repository.failing.add(VENDOR)

        with pytest.raises(OperationError) as raised:
            solve(repository, "torch")

        assert codes(raised.value.findings) == [(Code.SOURCE_FAILED, "torch")]
        assert (PUBLIC, "torch") not in repository.asked

    @pytest.mark.parametrize(
        ("version", "code"), [("2.9.1", Code.NOT_AT_SOURCE), ("2.9.1+cu128", Code.FOREIGN_BUILD)]
    )
    def test_the_vendors_copy_of_a_cuda_build_is_refused(self, version, code):
        repository = MemoryRepository(vendor=[f"torch {version}", "torch-musa 2.9.1+musa5.2.0"])

        assert codes(errors_of(repository, "torch")) == [(code, "torch")]

    def test_a_url_cannot_bypass_the_source(self):
        line = "torch @ https://other.invalid/torch-2.9.1-py3-none-any.whl"

        assert codes(errors_of(musa_repository(), line)) == [(Code.WRONG_SOURCE, "torch")]


class TestKeptStack:
    def test_it_stays_even_with_upgrade_and_the_vendor_is_not_asked(self):
        repository = musa_repository("lib 1: torch")

        result = solve(
            repository,
            "lib",
            "torch",
            environment=with_stack(NEWER),
            selection=SelectionPreferences(upgrade=True, eager=True, reinstall=True),
        )

        assert versions(result) == {"lib": "1", **NEWER}
        assert new_files(result) == {"lib": PUBLIC}
        assert repository.asked == {(PUBLIC, "lib")}

    @pytest.mark.parametrize("line", ["torch>=2.11", "lib"])
    def test_a_requirement_cannot_replace_it(self, line):
        repository = musa_repository("lib 1: torch>=2.11")

        errors = errors_of(repository, line, environment=with_stack(PREFERRED))

        assert codes(errors) == [(Code.STACK_PROTECTED, "torch")]

    def test_upgrade_stack_also_replaces_what_was_built_for_the_old_torch(self):
        environment = with_stack(
            PREFERRED, "torchvision 0.24.1+musa5.2.0: torch", upgrade_stack=True
        )

        result = solve(musa_repository(), "torch>=2.11", environment=environment)

        assert versions(result) == {**NEWER, "torchvision": "0.26.0+musa5.2.0"}

    def test_it_decides_the_row_of_a_new_package(self):
        result = solve(musa_repository(), "torchvision", environment=with_stack(NEWER))

        assert versions(result)["torchvision"] == "0.26.0+musa5.2.0"

    def test_it_decides_the_sdk(self):
        environment = installed("torch 2.9.1+musa5.1.0")

        result = solve(musa_repository(), "torch", environment=environment, sdk="5.2.0")

        assert (versions(result)["torch-musa"], result.sdk) == ("2.9.1+musa5.1.0", "5.1.0")
        assert (Code.STACK_PROTECTED, "torch") in codes(result.findings)

    def test_its_dependencies_are_protected_although_nothing_requires_it(self):
        repository = musa_repository("sympy 1.12", "sympy 1.13", "sympy 1.14")
        environment = installed("torch 2.9.1+musa5.2.0: sympy==1.13")

        assert versions(solve(repository, "sympy", environment=environment)) == {"sympy": "1.13"}
        errors = errors_of(repository, "sympy==1.12", environment=environment)
        assert codes(errors) == [(Code.STACK_PROTECTED, "sympy")]

    def test_a_build_of_unknown_origin_is_left_as_it_is(self):
        repository = musa_repository("sympy 1.13")
        environment = installed(
            "torch 2.9.1: sympy>=1.13", "sympy 1.12", provenance=Provenance.UNKNOWN
        )

        result = solve(repository, "torch", environment=environment)

        assert new_files(result) == {}
        assert codes(result.findings) == [
            (Code.EDGE_DROPPED, "sympy"),
            (Code.COMPANION, "torch-musa"),
        ]


class TestLimits:
    def test_a_limit_applies_with_the_stack(self):
        result = solve(musa_repository(), "numpy", "torch")

        assert versions(result)["numpy"] == "1.26.4"
        assert (Code.HELD_BACK, "numpy") in codes(result.findings)

    def test_it_does_not_apply_if_only_a_discarded_version_required_the_stack(self):
        repository = musa_repository("lib 2: torch | missing", "lib 1")

        assert versions(solve(repository, "lib", "numpy")) == {"lib": "1", "numpy": "2.2.0"}

    def test_the_users_pin_wins_with_a_warning(self):
        result = solve(musa_repository(), "numpy==2.2.0", "torch")

        (warning,) = [f for f in result.findings if f.code is Code.LIMIT_OVERRIDDEN]
        assert versions(result)["numpy"] == "2.2.0"
        assert (warning.fix.kind, warning.fix.package) == (FixKind.RELAX, "numpy")

    def test_a_dependency_does_not_win(self):
        errors = errors_of(musa_repository("lib 1: numpy>=2"), "lib", "torch")

        assert codes(errors) == [(Code.NO_SOLUTION, "numpy")]

    def test_an_override_removes_it(self):
        result = solve(musa_repository(), "numpy", "torch", overrides=["row:-numpy"])

        assert versions(result)["numpy"] == "2.2.0"
        assert (Code.OVERRIDDEN, "numpy") in codes(result.findings)


class TestDenied:
    def test_the_error_has_the_chain_from_the_users_line(self):
        repository = musa_repository("app 1: lib>=1", "lib 1: nvidia-cublas")

        (error,) = errors_of(repository, "numpy", "app")

        assert (error.code, error.package) == (Code.DENIED_DEPENDENCY, "nvidia-cublas")
        assert (error.origin, error.rule.id) == (Origin("r.txt", 2), "cuda-runtime")
        steps = [(line.split()[0], line.split()[-1]) for line in error.details[:3]]
        assert steps == [("r.txt:2", "app"), ("app", "lib>=1"), ("lib", "nvidia-cublas")]
        assert (PUBLIC, "nvidia-cublas") not in repository.asked

    def test_an_older_version_is_suggested_but_not_chosen(self):
        repository = musa_repository("lib 3: nvidia-cublas", "lib 2: cupy", "lib 1")

        (error,) = errors_of(repository, "lib")

        assert (error.fix.kind, error.fix.package, error.fix.value) == (FixKind.HOLD, "lib", "1")

    def test_one_run_reports_everything_in_the_order_of_the_lines(self):
        repository = musa_repository("lib 1: nvidia-cublas | nvidia-cudnn")

        errors = errors_of(repository, "missing", "lib", "xformers", "torch==2.1.0+cu118")

        assert codes(errors) == [
            (Code.NO_SOLUTION, "missing"),
            (Code.DENIED_DEPENDENCY, "nvidia-cublas"),
            (Code.DENIED_PACKAGE, "xformers"),
            (Code.FOREIGN_BUILD, "torch"),
        ]

    def test_a_version_that_is_not_chosen_may_have_a_denied_dependency(self):
        repository = musa_repository("lib 2: nvidia-cublas | missing", "lib 1")

        assert versions(solve(repository, "lib")) == {"lib": "1"}

    def test_an_override_drops_the_dependency(self):
        repository = musa_repository("lib 1: xformers")

        result = solve(repository, "lib", overrides=["lib:-xformers", "lib:-other"])

        assert versions(result) == {"lib": "1"}
        assert codes(result.findings) == [(Code.USAGE, None), (Code.OVERRIDDEN, "xformers")]


class TestBacktracking:
    def test_it_goes_back_to_a_version_that_fits(self):
        packages = ["a 2: c==2", "a 1: c==1", "b 1: c==1", "c 1", "c 2"]

        assert versions(solve(MemoryRepository(packages), "a", "b")) == dict.fromkeys("abc", "1")

    def test_a_conflict_without_the_stack_has_no_fix(self):
        repository = MemoryRepository(["a 1: c==2", "b 1: c==1", "c 1", "c 2"])

        (error,) = errors_of(repository, "a==1", "b==1")

        assert (error.code, error.package, error.fix) == (Code.NO_SOLUTION, "c", None)

    def test_a_torch_conflict_below_many_versions_is_found(self):
        chain = [f"lib{n} {version}: lib{n + 1}" for n in range(8) for version in range(1, 11)]
        repository = musa_repository(*chain, "lib8 1: torch==2.1.0")

        assert codes(errors_of(repository, "lib0")) == [(Code.NOT_AT_SOURCE, "torch")]

    def test_a_cycle_is_resolved(self):
        repository = MemoryRepository(["a 2: b==2", "a 1: b==1", "b 2: a==1", "b 1: a"])

        assert versions(solve(repository, "a")) == {"a": "1", "b": "1"}

    def test_a_file_with_invalid_metadata_is_skipped_with_a_warning(self):
        result = solve(MemoryRepository(["a 2: b>=>1", "a 1"]), "a")

        assert versions(result) == {"a": "1"}
        assert codes(result.findings) == [(Code.BAD_METADATA, "a")]


class TestExtras:
    def test_only_the_requested_extra_is_followed(self):
        repository = MemoryRepository(["a 1: b; extra == 'x' | cupy; extra == 'gpu'", "b 1"])

        result = solve(repository, "a[x]")

        assert versions(result) == {"a": "1", "b": "1"}
        assert (result.packages["a"].extras, result.packages["b"].needed_by) == ({"x"}, ("a",))
        assert codes(errors_of(repository, "a[gpu]")) == [(Code.DENIED_DEPENDENCY, "cupy")]

    def test_an_extra_and_its_package_have_one_version(self):
        packages = ["a 2: missing; extra == 'x'", "a 1: b; extra == 'x'", "b 1", "c 1: a[x]"]

        assert versions(solve(MemoryRepository(packages), "a", "c")) == dict.fromkeys("abc", "1")

    def test_an_unknown_extra_is_a_warning(self):
        result = solve(MemoryRepository(["a 1"]), "a[x]")

        assert codes(result.findings) == [(Code.UNKNOWN_EXTRA, "a")]


class TestPreferences:
    @pytest.fixture
    def repository(self):
        repository = musa_repository("a 1.0", "a 1.2", "a 2.0", "a 4.0rc1")
        repository.add(PUBLIC, "a 3.0", yanked="")
        repository.add(PUBLIC, "a 5.0", requires_python=">=3.12")
        return repository

    @pytest.mark.parametrize(
        ("lines", "expected"),
        [
            (["a"], "2.0"),
            (["a", "--pre"], "4.0rc1"),
            (["a>3"], "4.0rc1"),
            (["a==3.0"], "3.0"),
            (["a", "a<2; python_version < '3'"], "2.0"),
        ],
    )
    def test_versions_are_chosen_as_by_pip(self, repository, lines, expected):
        assert versions(solve(repository, *lines)) == {"a": expected}

    def test_a_constraint_restricts_but_does_not_install(self, repository):
        result = solve(repository, "a", constraints=["a<2", "numpy<2", "cupy==1"])

        assert versions(result) == {"a": "1.2"}

    def test_the_installed_version_stays_unless_it_is_upgraded(self, repository):
        environment = installed("a 1.0")

        assert versions(solve(repository, "a", environment=environment)) == {"a": "1.0"}
        assert repository.asked == set()
        upgrade = SelectionPreferences(upgrade=True)
        result = solve(repository, "a", environment=environment, selection=upgrade)
        assert versions(result) == {"a": "2.0"}

    @pytest.mark.parametrize(
        ("line", "version", "near", "expected"),
        [
            ("a", "1.0", False, "1.0"),
            ("a", "3.0", False, "3.0"),  # yanked since it was locked
            ("a>1.0", "1.0", False, "2.0"),
            ("a>1.0", "1.0", True, "1.2"),
        ],
    )
    def test_a_preferred_version_is_tried_first(self, repository, line, version, near, expected):
        preferred = {"a": Preference(Version(version), near=near)}

        assert versions(solve(repository, line, preferred=preferred)) == {"a": expected}

    def test_a_locked_torch_wins_over_the_preferred_row(self, repository):
        preferred = {"torch": Preference(Version(NEWER["torch"]))}

        assert versions(solve(repository, "torch", preferred=preferred)) == NEWER

    def test_the_users_url_is_used_for_every_requirement_on_its_name(self, repository):
        url = "git+https://code.invalid/a"
        repository.add_url(url, "a 0.1", FileKind.GIT)
        repository.add(PUBLIC, "b 1: a")

        assert versions(solve(repository, "b", f"a @ {url}")) == {"a": "0.1", "b": "1"}
