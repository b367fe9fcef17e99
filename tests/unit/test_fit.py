"""--adapt fits versions to the target's Python and architecture."""

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from accelpin.models.errors import PolicyError
from accelpin.models.files import PUBLIC, FileKind
from accelpin.models.findings import Code
from accelpin.models.plan import Repair
from accelpin.resolution.problem import Preference
from tests.support.memory import musa_repository, versions
from tests.support.releases import DatedRepository, adapted, messages, problem_for, resolved

PROJECT = "git+https://code.invalid/app"
TOKENIZERS = (
    "tok 0.1 sdist",
    "tok 0.12 sdist other",
    "tok 0.13 sdist other",
    "tok 0.14 binary sdist other",
    "tok 0.15 binary sdist other",
)


def error_of(run, repository, *lines):
    with pytest.raises(PolicyError) as raised:
        run(repository, *lines)
    (error,) = [finding for finding in raised.value.findings if finding.is_error]
    return error


class TestNoWheel:
    def test_by_default_it_is_built(self):
        repository = DatedRepository(*TOKENIZERS)

        result = resolved(repository, "tok==0.13")

        assert result.packages["tok"].file.kind is FileKind.SDIST

    @pytest.mark.parametrize("line", ["tok==0.12", "tok<0.14", "tok~=0.12.0", "tok>=0.12,<=0.13"])
    def test_a_pin_or_an_upper_bound_moves_without_a_build(self, line):
        repository = DatedRepository(*TOKENIZERS)

        _, changes = adapted(repository, line)

        assert (changes, repository.built) == ({line: "tok==0.14"}, [])

    def test_a_version_without_an_sdist_moves_too(self):
        repository = DatedRepository("rt 1 other", "rt 2 sdist", "rt 3 binary", "rt 4 binary")

        assert adapted(repository, "rt==1")[1] == {"rt==1": "rt==3"}

    def test_without_adapt_the_nearest_version_is_named(self):
        error = error_of(resolved, DatedRepository("rt 1 other", "rt 3", "rt 4"), "rt==1")

        assert error.hint == "loosen rt==1, for example to rt==3"
        assert error.fix.text == "--adapt loosens your requirement on rt"

    def test_it_moves_down_if_nothing_newer_has_a_wheel(self):
        repository = DatedRepository("lib 1 binary", "lib 2 binary", "lib 3 sdist other")

        assert adapted(repository, "lib==3")[1] == {"lib==3": "lib==2"}

    def test_it_moves_down_rather_than_to_a_pre_release(self):
        repository = DatedRepository("lib 2 binary", "lib 3 sdist other", "lib 4b1 binary")

        assert adapted(repository, "lib==3")[1] == {"lib==3": "lib==2"}

    def test_it_moves_to_a_pre_release_if_only_that_has_a_wheel(self):
        repository = DatedRepository("lib 3 other", "lib 4b1 binary")

        assert adapted(repository, "lib==3")[1] == {"lib==3": "lib==4b1"}

    def test_an_unpinned_package_is_held_back_with_a_note(self):
        repository = DatedRepository("lib 1 binary", "lib 2 sdist", "lib 3 sdist other")

        result, _ = adapted(repository, "lib")

        assert messages(result, Code.HELD_BACK) == [
            "lib 1 is used instead of 3: 3 has no wheel for Python 3.11 on x86_64"
        ]
        assert repository.built == []

    @pytest.mark.parametrize(
        ("packages", "lines"),
        [
            pytest.param(TOKENIZERS, ["tok==0.13", "--no-binary tok"], id="no-binary"),
            pytest.param(
                ["tok 0.13 sdist", "tok 0.14 binary other"], ["tok==0.13"], id="source only"
            ),
            pytest.param(
                ["tok 0.12 sdist other", "tok 0.13 sdist other"], ["tok"], id="no wheel at all"
            ),
            pytest.param(
                ["tok 0.12 binary", "tok 0.13 sdist other"], ["tok>=0.13"], id="a minimum"
            ),
            pytest.param(
                ["tok 0.1 2015-01-01", "tok 0.13 2024-01-01 sdist other"],
                ["tok"],
                id="an old wheel",
            ),
        ],
    )
    def test_it_is_built(self, packages, lines):
        repository = DatedRepository(*packages)

        result, changes = adapted(repository, *lines)

        assert (versions(result), changes) == ({"tok": "0.13"}, {})
        assert result.packages["tok"].file.kind is FileKind.SDIST

    def test_a_pure_python_version_is_unaffected(self):
        repository = DatedRepository("lib 2")
        repository.publish("lib 1 sdist other", other_tag="py2-none-any")

        assert adapted(repository, "lib==1")[1] == {}

    def test_the_sdist_of_a_lock_stays(self):
        locked = {"tok": Preference(Version("0.13"), is_built=True)}

        result, _ = adapted(DatedRepository(*TOKENIZERS), "tok", preferred=locked)

        assert versions(result) == {"tok": "0.13"}

    def test_the_nearest_version_wins_over_an_installed_one_and_then_stays(self):
        repository = DatedRepository(*TOKENIZERS)

        first, _ = adapted(repository, "tok==0.13", installed=["tok 0.15"])
        second, _ = adapted(repository, "tok==0.13", installed=["tok 0.14"])

        assert (versions(first), second.files) == ({"tok": "0.14"}, [])

    def test_an_installed_version_that_matches_stays(self):
        result, changes = adapted(DatedRepository(*TOKENIZERS), "tok==0.13", installed=["tok 0.13"])

        assert (result.files, changes) == ([], {})


class TestParents:
    MODELS = ("models 1", "models 2: tok<0.13", "models 3: tok<0.14", "models 4: tok<0.15")

    def test_the_pin_of_the_parent_moves(self):
        repository = DatedRepository(*TOKENIZERS, *self.MODELS, "models 5: tok")

        result, changes = adapted(repository, "models==2")

        assert (changes, repository.built) == ({"models==2": "models==4"}, [])
        assert versions(result)["tok"] == "0.14"

    def test_only_the_pins_that_have_to_move_do(self):
        apps = ["app 1: models==2", "app 2: models==4", "app 3: models", "x 1: models", "x 2"]
        repository = DatedRepository(*TOKENIZERS, *self.MODELS, *apps)

        assert adapted(repository, "x==1", "app==1")[1] == {"app==1": "app==2"}

    def test_two_bounds_that_leave_no_wheel_between_them(self):
        others = ["tok 0.11 binary", "a 1: tok<0.14", "a 2: tok", "b 1: tok>=0.12"]
        repository = DatedRepository(*TOKENIZERS, *others)

        assert adapted(repository, "a==1", "b")[1] == {"a==1": "a==2"}

    def test_if_no_version_of_the_parent_helps_its_own_bound_moves(self):
        parents = ["old 1 2018-01-01", "old 2 2022-01-01: tok==0.12", "old 3 2022-06-01: tok==0.13"]
        repository = DatedRepository(*TOKENIZERS, *parents)

        result, changes = adapted(repository, "old==2")

        assert versions(result) == {"old": "2", "tok": "0.14"}
        assert list(changes.values()) == ["tok==0.14"]
        assert repository.built == []

    def test_a_projects_own_pin_moves_to_the_nearest_version(self):
        repository = DatedRepository(*TOKENIZERS, *self.MODELS, "models 5: tok")
        repository.add_url(PROJECT, "app 1: models==2", FileKind.GIT)

        result, changes = adapted(repository, f"app @ {PROJECT}")

        assert changes == {"app's models==2": "models==4"}
        assert result.packages["app"].adapted == (("models", "models>=2"),)

    def test_a_projects_own_pin_moves_down_too(self):
        repository = DatedRepository("lib 1 binary", "lib 2 sdist other")
        repository.add_url(PROJECT, "app 1: lib==2", FileKind.GIT)

        assert adapted(repository, f"app @ {PROJECT}")[1] == {"app's lib==2": "lib==1"}

    def test_a_pin_that_the_move_contradicts_follows(self):
        repository = DatedRepository("a 1 sdist other", "a 2 binary: b>=2", "b 1", "b 2", "b 3")

        assert adapted(repository, "a==1", "b==1")[1] == {"a==1": "a==2", "b==1": "b==2"}

    IMAGES = ("ski 1 sdist other: io", "ski 2 binary other: io>=2", "io 1", "io 2", "io 3")

    @pytest.mark.parametrize("lines", [("aug==1", "io==1"), ("io==1", "aug==1"), ("ski", "io==1")])
    def test_a_pin_that_only_versions_without_a_wheel_accept(self, lines):
        repository = DatedRepository(*self.IMAGES, "aug 1: ski", "aug 2: ski")

        _, changes = adapted(repository, *lines)

        assert (changes, repository.built) == ({"io==1": "io==2"}, [])

    def test_a_projects_own_pin_that_only_versions_without_a_wheel_accept(self):
        repository = DatedRepository(*self.IMAGES)
        repository.add_url(PROJECT, "app 1: ski | io==1", FileKind.GIT)

        assert adapted(repository, f"app @ {PROJECT}")[1] == {"app's io==1": "io==2"}

    def test_a_conflict_that_every_target_has_stays(self):
        error = error_of(adapted, DatedRepository(*self.IMAGES), "ski>=2", "io==1")

        assert error.code is Code.NO_SOLUTION

    def test_hundreds_of_versions_are_each_read_only_up_to_the_answer(self):
        tokenizers = [f"tok {n} sdist other {'binary' if n >= 300 else ''}" for n in range(600)]
        models = [f"models {n}: tok=={n}" for n in range(600)]
        repository = DatedRepository(*tokenizers, *models)

        assert adapted(repository, "models==200")[1] == {"models==200": "models==300"}
        assert len(set(repository.read)) < 110


class TestOtherCauses:
    def test_requires_python(self):
        repository = DatedRepository("lib 3", "lib 4")
        repository.publish("lib 1", requires_python="<3.11")
        repository.publish("lib 2", requires_python="<3.11")

        assert adapted(repository, "lib==1")[1] == {"lib==1": "lib==3"}

    def test_invalid_metadata(self):
        packages = ["lib 1: a>=1.*", "lib 2: a>=1.*", "lib 3: a>=1", "lib 4", "a 1"]

        error = error_of(resolved, DatedRepository(*packages), "lib==1")
        _, changes = adapted(DatedRepository(*packages), "lib==1")

        assert "the nearest version that has a usable wheel is lib 3" in error.details
        assert changes == {"lib==1": "lib==3"}

    def test_the_sdist_beside_an_invalid_wheel_is_not_built(self):
        repository = DatedRepository("lib 1 wheel sdist: a>=1.*", "lib 2", "lib 3")

        _, changes = adapted(repository, "lib==1")

        assert (changes, repository.built) == ({"lib==1": "lib==2"}, [])

    def test_a_version_that_never_existed_stays_an_error(self):
        error = error_of(adapted, DatedRepository(*TOKENIZERS), "tok==0.13.7")

        assert error.code is Code.NO_SOLUTION

    def test_a_torch_pin_moves_for_a_minimum_on_its_plugin(self):
        result, changes = adapted(musa_repository(), "torch==2.9.1", "torch-musa>=2.11")

        assert changes == {"torch==2.9.1": "torch==2.11.0"}
        assert versions(result)["torch-musa"] == "2.11.0+musa5.2.0"


class TestNoVersionAtAll:
    def test_by_default_the_error_says_so(self):
        error = error_of(resolved, DatedRepository("decord 0.6 other", "decord2 3"), "decord==0.6")

        assert error.details[-1] == (
            "no version of decord has a wheel or a source distribution for Python 3.11 on x86_64"
        )
        assert error.hint.startswith("require decord2 instead of decord; ")
        assert error.fix.text == "--adapt replaces decord with decord2"

    @pytest.mark.parametrize(("others", "new"), [(["decord2 3"], "decord2"), ([], None)])
    def test_it_is_replaced_or_skipped(self, others, new):
        repository = DatedRepository("decord 0.6 other", *others)

        assert adapted(repository, "decord==0.6")[1] == {"decord==0.6": new}

    @pytest.mark.parametrize(("others", "new"), [(["decord2 3"], "decord2"), ([], None)])
    def test_also_deep_in_the_tree_where_the_parent_stays_the_newest(self, others, new):
        parents = ["app 1: video", "video 1", "video 2: decord"]
        repository = DatedRepository("decord 0.6 other", *parents, *others)

        result, changes = adapted(repository, "app")

        assert (versions(result)["video"], changes) == ("2", {"video's decord": new})

    def test_no_version_for_this_python_counts(self):
        repository = DatedRepository("app 1: backport")
        repository.publish("backport 1", requires_python="<3.8")

        assert adapted(repository, "app")[1] == {"app's backport": None}

    def test_a_misspelt_name_is_not_skipped(self):
        assert error_of(adapted, DatedRepository(), "decrod").hint.startswith("check its spelling")


class TestRepairs:
    def repair(self, text, **fields):
        return (Repair(Requirement(text), "it lacks a name", **fields),)

    def test_a_pin_gives_way_to_a_repair(self):
        repository = DatedRepository("lib 1", "lib 2", "lib 3")

        result, changes = adapted(repository, "lib==3", repairs=self.repair("lib<3"))

        assert versions(result) == {"lib": "2"}
        assert changes == {"lib==3": "lib==2", "lib<3": "lib==2"}

    def test_so_does_the_pin_of_a_parent(self):
        repository = DatedRepository("lib 1", "lib 2", "app 1: lib<2", "app 2: lib", "app 3")

        result, _ = adapted(repository, "app==1", repairs=self.repair("lib>=2"))

        assert versions(result) == {"app": "2", "lib": "2"}

    @pytest.mark.parametrize(("is_constraint", "expected"), [(True, {}), (False, {"lib": "1"})])
    def test_only_a_requirement_adds_a_package(self, is_constraint, expected):
        repairs = self.repair("lib<2", is_constraint=is_constraint)

        result, _ = adapted(DatedRepository("lib 1", "lib 2"), repairs=repairs)

        assert versions(result) == expected

    def test_the_versions_of_a_package_by_date(self):
        repository = DatedRepository("lib 1.1 2024-01-01 sdist other", "lib 2 2023-01-01")

        releases = problem_for(repository).history("lib").by_date()

        assert [(str(r.version), r.date, r.has_wheel) for r in releases] == [
            ("2", "2023-01-01", True),
            ("1.1", "2024-01-01", False),
        ]


class TestPrivateNames:
    PRIVATE = "git+https://code.invalid/private"

    def repository(self):
        repository = DatedRepository("b 1: private", "private 9")
        repository.add_url(self.PRIVATE, "private 1", FileKind.GIT)
        repository.add_url(PROJECT, f"app 1: b | private @ {self.PRIVATE}", FileKind.GIT)
        return repository

    @pytest.mark.parametrize("run", [resolved, adapted])
    @pytest.mark.parametrize(
        "lines",
        [["b", f"private @ {PRIVATE}"], [f"app @ {PROJECT}"], ["b", f"app @ {PROJECT}"]],
    )
    def test_the_index_is_not_asked_about_a_name_with_a_url(self, run, lines):
        repository = self.repository()

        run(repository, *lines)

        assert repository.asked == {(PUBLIC, "b")}
