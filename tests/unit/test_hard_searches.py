"""Searches that learn from their conflicts. Work is counted in rounds and in metadata read."""

import pytest

from accelpin.models.errors import PolicyError
from accelpin.models.files import PUBLIC, FileKind
from accelpin.models.findings import Code
from accelpin.resolution import progress, solver
from accelpin.resolution.problem import Adaptation
from accelpin.resolution.progress import SearchProgress
from benchmarks.families import REQUESTS
from tests.support.memory import VENDOR, MemoryRepository, musa_repository, versions
from tests.support.releases import DatedRepository, adapted, resolved

# The most rounds of resolvelib, and the most versions whose metadata is read.
LIMITS = {
    "aws-two": (300, 100),
    "aws-four": (300, 1100),
    "aws-four-adapt": (300, 1100),
    "aws-four-as-of": (300, 900),
    "aws-refused": (2500, 1210),
    "aws-refused-adapt": (2500, 1210),
    "telemetry": (500, 600),
    "telemetry-refused": (500, 600),
    "chains": (400, 560),
    "chains-as-of": (400, 500),
    "layers-refused": (1300, 602),
}


@pytest.fixture
def learning(monkeypatch):
    """Learn from the start, so that a small graph shows what a hard one would do."""
    monkeypatch.setattr(solver, "MAX_PLAIN_REPEATS", -1000)


def error_of(repository, *lines, **fields):
    with pytest.raises(PolicyError) as raised:
        resolved(repository, *lines, **fields)
    (error,) = (finding for finding in raised.value.findings if finding.is_error)
    return error


@pytest.mark.parametrize("name", REQUESTS)
def test_a_hard_request_gets_its_answer_with_little_work(monkeypatch, name):
    request = REQUESTS[name]
    max_rounds, max_read = LIMITS[name]
    monkeypatch.setattr(solver, "MAX_ROUNDS", max_rounds)
    releases = (
        f"{r.name} {r.version} {r.date}: {' | '.join(r.requires)}" for r in request.family()
    )
    repository = DatedRepository(*releases)
    lines = request.requirements.split()
    fields = {"as_of": request.as_of or None, "adaptation": Adaptation() if request.adapt else None}

    if request.blamed:
        error = error_of(repository, *lines, **fields)
        assert error.message.endswith(f" {request.blamed} satisfies every requirement")
    else:
        assert request.expected.items() <= versions(resolved(repository, *lines, **fields)).items()
    assert len(set(repository.read)) <= max_read


def test_a_conflict_among_many_other_packages_does_not_try_their_versions():
    others = [f"other{n} {version}" for n in range(30) for version in range(1, 6)]
    pinned = [f"client {n}: core=={n}" for n in range(1, 151)]
    cores = [f"core {n}: http>={1 if n <= 10 else 2}" for n in range(1, 151)]
    repository = DatedRepository(*others, *pinned, *cores, "old 1: http<2", "http 1", "http 2")

    result = resolved(repository, "client", *(f"other{n}" for n in range(30)), "old")

    assert versions(result)["client"] == "10"
    assert {read.split()[1] for read in repository.read if read.startswith("other")} == {"5"}


@pytest.mark.usefixtures("learning")
class TestOrder:
    @pytest.mark.parametrize("lines", [("app", "plugin"), ("plugin", "app")])
    def test_a_package_is_not_taken_back_to_before_it_had_the_dependency(self, lines):
        packages = [f"core {n}" for n in range(1, 21)]
        packages += [f"app {n}: core>={n}" for n in range(1, 21)]
        packages += ["plugin 1", *(f"plugin {n}: core<{n}" for n in range(2, 21))]

        result = resolved(MemoryRepository(packages), *lines)

        assert versions(result) == {"app": "19", "core": "19", "plugin": "20"}

    def test_a_cap_moves_a_package_that_was_already_chosen(self):
        repository = MemoryRepository(["a 1", "a 2", "b 1", "b 2: a<2"])

        assert versions(resolved(repository, "a", "b")) == {"a": "1", "b": "2"}


@pytest.mark.usefixtures("learning")
class TestVersionsThatMustBeAskedFor:
    def test_a_pre_release_is_used_when_a_later_package_asks_for_it(self):
        packages = ["a 1", "a 2rc1", "b 1: c", "c 1: a>=2rc1"]

        assert versions(resolved(MemoryRepository(packages), "a", "b"))["a"] == "2rc1"

    def test_a_yanked_file_is_not_used_for_a_version_that_was_given_up(self):
        repository = MemoryRepository(["a 1: missing", "b 2: a==2 | missing", "b 1"])
        repository.add(PUBLIC, "a 2", yanked="")

        assert error_of(repository, "b", "a").code is Code.NO_SOLUTION

    def test_no_index_is_asked_about_a_name_with_a_url_or_an_installed_package(self):
        url = "https://files.invalid/private-1-py3-none-any.whl"
        repository = MemoryRepository([f"a 1: private @ {url} | present"])
        repository.add_url(url, "private 1", FileKind.WHEEL)

        result = resolved(repository, "a", installed=["present 1"])

        assert versions(result) == {"a": "1", "private": "1", "present": "1"}
        assert repository.asked == {(PUBLIC, "a")}

    def test_an_installed_package_is_replaced_when_it_does_not_fit(self):
        repository = MemoryRepository(["a 1: b>=2", "b 1", "b 2"])

        assert versions(resolved(repository, "b", "a", installed=["b 1"])) == {"a": "1", "b": "2"}


@pytest.mark.usefixtures("learning")
class TestWithTheStack:
    def test_a_conflict_with_one_row_leads_to_the_next(self):
        repository = musa_repository(
            "a 2: torch | shared==2", "a 1: torch>=2.10", "b 1: shared==1", "shared 1", "shared 2"
        )

        result = resolved(repository, "a", "b")

        assert (versions(result)["a"], result.row.id) == ("1", "musa-5.2.0-torch-2.11.0")
        assert (PUBLIC, "torch") not in repository.asked
        assert {name for index, name in repository.asked if index == VENDOR} == {
            "torch",
            "torch-musa",
        }

    def test_a_denied_dependency_is_reported_and_not_avoided(self):
        repository = musa_repository("a 2: nvidia-cublas", "a 1")

        assert error_of(repository, "a").code is Code.DENIED_DEPENDENCY

    def test_adapt_loosens_a_pin_that_is_part_of_the_proof(self):
        packages = ["a 2: shared==2", "a 1: old", "old 1: torch==1.13", "shared 1", "shared 2"]
        repository = musa_repository(*packages, "b 1: shared==1", "b 2: shared==2")

        result, changes = adapted(repository, "torch", "a", "b==1", adaptation=Adaptation())

        assert (versions(result)["a"], versions(result)["b"]) == ("2", "2")
        assert list(changes) == ["b==1"]


@pytest.mark.usefixtures("learning")
class TestRefusals:
    def test_it_names_every_reason_and_no_other_package(self):
        packages = [f"a {n}: shared>={n}" for n in range(3, 9)] + [f"shared {n}" for n in range(9)]
        packages += ["a 2: gone>=5", "a 1", "gone 1", "b 1: shared<3", "unrelated 1: shared"]

        error = error_of(MemoryRepository(packages), "unrelated", "a>1", "b")

        assert (error.message, error.origin.line) == (
            "no version of shared satisfies every requirement",
            2,
        )
        assert error.details == (
            "r.txt:2 asks for a>1",
            "a 8 requires shared>=8",
            "(a 4, 5, 6, 7: other requirements on shared)",
            "a 3 requires shared>=3",
            "a 2 requires gone>=5, which no usable version satisfies",
            "r.txt:3 asks for b",
            "b 1 requires shared<3",
            "the source public (no index) has gone 1",
        )

    def test_it_says_why_a_version_that_would_do_is_unusable(self):
        repository = DatedRepository("a 2: new>=2", "a 1: shared==1", "b 1: shared==2")
        for package in ("new 1", "shared 1", "shared 2"):
            repository.publish(package)
        repository.publish("new 2", requires_python=">=3.13")

        error = error_of(repository, "a", "b")

        assert "a 2 requires new>=2, which no usable version satisfies" in error.details
        assert "new 2 requires Python >=3.13, not 3.11" in error.details


class TestProgress:
    def test_reports_become_rarer(self):
        reports = []
        search = SearchProgress(reports.append)

        for version in range(1000):
            search.rejected("a", version)
            search.rejected("a", version)

        assert [report.split()[7] for report in reports] == ["(200).", "(800)."]

    def test_a_slow_search_is_reported_after_few_versions(self, monkeypatch):
        monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REPORTS", 0)
        reports = []

        resolved(
            MemoryRepository(["a 2: missing", "a 1"]), "a", progress=SearchProgress(reports.append)
        )

        assert "rejected so far: a (1)." in reports[0]
