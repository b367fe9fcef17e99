"""--as-of prefers the versions of a date, and `auto` finds the date of a project."""

import os
import subprocess

import pytest
from packaging.version import Version

from accelpin.as_of import choose_date
from accelpin.config import readers
from accelpin.models.files import PUBLIC
from accelpin.models.findings import Code, Severity
from accelpin.resolution.problem import Preference
from tests.support.archives import write_tree
from tests.support.memory import VENDOR, versions
from tests.support.releases import DatedRepository, adapted, messages, problem_for, resolved

LIB = ("lib 1 2021-01-01", "lib 2 2022-06-30", "lib 3 2023-01-01", "lib 4 2024-01-01")
DATE = "2022-06-30"


class TestPreference:
    @pytest.mark.parametrize(
        ("line", "date", "expected"),
        [
            ("lib", DATE, "2"),
            ("lib", "2022-06-29", "1"),
            ("lib", "2020-01-01", "1"),
            ("lib", "2030-01-01", "4"),
            ("lib!=2", DATE, "1"),
            ("lib>2", DATE, "3"),
            ("lib==4", DATE, "4"),
        ],
    )
    def test_the_newest_of_the_date_or_else_the_oldest_later(self, line, date, expected):
        assert versions(resolved(DatedRepository(*LIB), line, as_of=date)) == {"lib": expected}

    def test_a_later_version_gets_a_note(self):
        result = resolved(DatedRepository(*LIB), "lib>2", as_of=DATE)

        assert messages(result, Code.AS_OF) == [
            "these are newer than 2022-06-30, because no version of that date fits: lib 3"
        ]

    def test_after_an_ordinary_conflict_an_older_version_is_next(self):
        apps = ["app 1 2019-01-01: lib", "app 2 2022-01-01: lib==1", "app 3 2023-01-01: lib"]

        result = resolved(DatedRepository(*LIB, *apps), "lib==2", "app", as_of=DATE)

        assert versions(result)["app"] == "1"

    def test_a_lock_and_an_installed_package_win(self):
        repository = DatedRepository(*LIB)
        locked = {"lib": Preference(Version("4"))}

        assert versions(resolved(repository, "lib", as_of=DATE, preferred=locked)) == {"lib": "4"}
        assert resolved(repository, "lib", as_of=DATE, installed=["lib 4"]).files == []

    def test_the_vendors_packages_have_no_date(self):
        repository = DatedRepository()
        repository.add(VENDOR, "triton 3.1.0", uploaded="2020-01-01T00:00:00")
        repository.add(VENDOR, "triton 3.2.0", uploaded="2025-01-01T00:00:00")

        assert versions(resolved(repository, "triton", as_of=DATE)) == {"triton": "3.2.0"}

    def test_an_index_without_times_gives_one_warning(self):
        result = resolved(DatedRepository("a 1", "a 2: b", "b 1"), "a", as_of=DATE)

        assert versions(result) == {"a": "2", "b": "1"}
        assert messages(result, Code.UNCHECKED) == [
            "--as-of has no effect on a, b: the index gives no upload times"
        ]

    def test_versions_with_a_local_label_are_ordered_too(self):
        repository = DatedRepository(*LIB, "lib 5+mine 2025-01-01")

        assert versions(resolved(repository, "lib>2", as_of=DATE)) == {"lib": "3"}


class TestTarget:
    def test_no_old_version_is_compiled_if_a_later_one_has_a_wheel(self):
        repository = DatedRepository(
            "num 0.1 2012-01-01",
            "num 0.5 2021-01-01 sdist",
            "num 1 2022-01-01 sdist other",
            "num 2 2023-01-01 sdist other",
            "num 3 2024-01-01 binary sdist other",
            "num 4 2025-01-01 binary sdist other",
        )

        assert versions(resolved(repository, "num", as_of=DATE)) == {"num": "3"}
        assert repository.built == []

    def test_a_pure_python_sdist_of_the_date_is_built(self):
        repository = DatedRepository("lib 1 2022-01-01 sdist", "lib 2 2024-01-01")

        assert versions(resolved(repository, "lib", as_of=DATE)) == {"lib": "1"}

    def test_a_parent_moves_forward_and_not_to_before_it_had_the_dependency(self):
        repository = DatedRepository(
            "tok 1 2021-01-01 sdist other",
            "tok 2 2023-01-01 binary other",
            "models 1 2021-06-01",
            "models 2 2022-01-01: core==2",
            "models 3 2023-01-01: core==3",
            "models 4 2024-01-01: core",
            "core 2 2022-01-01: tok<2",
            "core 3 2023-01-01: tok",
        )

        result, _ = adapted(repository, "models", as_of=DATE)

        assert versions(result) == {"models": "3", "core": "3", "tok": "2"}

    def test_so_does_one_that_requires_an_older_torch(self):
        repository = DatedRepository(
            "lib 1 2021-01-01: torch", "lib 2 2022-01-01: torch<2", "lib 3 2023-01-01: torch"
        )
        stack = ["torch 2.9.1+musa5.2.0", "torch-musa 2.9.1+musa5.2.0"]

        assert versions(resolved(repository, "lib", as_of=DATE, installed=stack))["lib"] == "3"

    def test_a_version_that_fails_on_this_python_is_passed_over(self):
        repository = DatedRepository("six 1.15.0 2020-05-21", "six 1.16.0 2021-05-05", "six 2")

        result = resolved(repository, "six<2", as_of="2021-01-01", python=Version("3.12"))

        assert versions(result) == {"six": "1.16.0"}


class TestValue:
    @pytest.mark.parametrize(
        ("text", "expected"),
        [("2024-03-31", "2024-03-31"), ("2024-03-31T10:00:00Z", "2024-03-31"), (" Auto", "auto")],
    )
    def test_valid(self, text, expected):
        assert readers.as_of(text) == expected

    @pytest.mark.parametrize("text", ["2024", "31/03/2024", "2024-02-30", "yesterday", "20240331"])
    def test_invalid(self, text):
        with pytest.raises(ValueError, match=r"2024-03-31|YEAR-MONTH-DAY"):
            readers.as_of(text)


def git(directory, *arguments, date="2020-01-01"):
    time = f"{date}T12:00:00Z"
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    environ = {"PATH": os.environ["PATH"], "GIT_AUTHOR_DATE": time, "GIT_COMMITTER_DATE": time}
    subprocess.run(["git", *identity, *arguments], cwd=directory, env=environ, check=True)


@pytest.fixture
def project(tmp_path):
    """A repository whose code last changed in 2022, and whose README did in 2025."""
    directory = tmp_path / "project"
    directory.mkdir()
    git(directory, "init", "-q")
    for path, date in [
        ("requirements.txt", "2021-01-01"),
        ("tools/run.py", "2021-05-01"),
        ("src/model.py", "2022-02-02"),
        ("README.md", "2025-01-01"),
    ]:
        write_tree(directory, {path: "# text\n"})
        git(directory, "add", path)
        git(directory, "commit", "-qm", path, date=date)
    return directory


def auto(directory, *lines, repository=None, path=os.environ["PATH"]):
    problem = problem_for(repository or DatedRepository(*LIB), *lines)
    return choose_date("auto", problem, directory=directory, environ={"PATH": path})


class TestAuto:
    def test_the_last_commit_to_code_or_dependencies(self, project):
        assert auto(project, "lib==4")[0] == "2022-02-02"
        assert auto(project / "tools")[0] == "2021-05-01"

    def test_a_shallow_clone_that_has_that_commit(self, project, tmp_path):
        git(tmp_path, "clone", "-q", "--depth=3", project.as_uri(), "clone")

        assert auto(tmp_path / "clone", "lib==4")[0] == "2022-02-02"

    def test_a_shallow_clone_that_lacks_it_uses_its_pins_if_it_can(self, project, tmp_path):
        git(tmp_path, "clone", "-q", "--depth=1", project.as_uri(), "clone")

        assert auto(tmp_path / "clone", "lib==3")[0] == "2023-01-01"
        assert auto(tmp_path / "clone", "lib")[0] == "2025-01-01"

    def test_without_the_git_program(self, project):
        assert auto(project, "lib==3", path="/nonexistent")[0] == "2023-01-01"

    def test_only_public_pins_are_looked_up(self, tmp_path):
        repository = DatedRepository(*LIB, "a 1 2019-01-01")
        lines = ["a==1", "lib>=2", "torch==2.1", "xformers==0.1", "b==1; sys_platform == 'win32'"]

        date, note = auto(tmp_path, *lines, repository=repository)

        assert (date, repository.asked) == (DATE, {(PUBLIC, "a"), (PUBLIC, "lib")})
        assert "security fixes" in note.hint

    def test_the_pins_of_a_local_project(self, tmp_path):
        table = "[project]\nname = 'app'\nversion = '1'\ndependencies = ['lib==3']\n"
        write_tree(tmp_path, {"pyproject.toml": table})

        assert auto(None, str(tmp_path))[0] == "2023-01-01"

    def test_with_nothing_to_go_by_there_is_a_warning(self, tmp_path):
        date, finding = auto(tmp_path, "lib>=2")

        assert (date, finding.severity) == (None, Severity.WARNING)
