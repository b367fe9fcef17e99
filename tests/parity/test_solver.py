"""The resolver against brute force, and against pip."""

import itertools
import json
import random

import pytest
from packaging.requirements import Requirement

from accelpin.models.errors import PolicyError
from accelpin.models.files import PUBLIC
from accelpin.resolution import solver
from accelpin.resolution.resolver import resolve
from tests.support.memory import (
    MemoryRepository,
    built_in_policy,
    make_environment,
    make_problem,
    read_request,
    versions,
)


def random_graph(rng):
    """Small, dense and cyclic: the kind on which resolvelib alone gives wrong answers."""
    names = "abcd"
    return {
        (name, version): [
            f"{other}{rng.choice(['==', '==', '>=', '!='])}{rng.randint(1, 3)}"
            for other in rng.sample([n for n in names if n != name], rng.randint(0, 2))
        ]
        for name in names
        for version in range(1, rng.randint(2, 4))
    }


def holds(graph, roots, pins):
    texts = [*roots, *(text for pin in pins.items() for text in graph[pin])]
    needs = map(Requirement, texts)
    return all(need.name in pins and str(pins[need.name]) in need.specifier for need in needs)


def solvable(graph, roots):
    choices = [[None, *(pin for pin in graph if pin[0] == name)] for name in "abcd"]
    return any(
        holds(graph, roots, dict(filter(None, pins))) for pins in itertools.product(*choices)
    )


KNOWN_HARD = [
    {
        ("d", 1): [],
        ("d", 2): ["c==1"],
        ("c", 1): ["d==1", "b==2"],
        ("b", 2): ["c==2"],
        ("c", 2): [],
    },
    {("d", 1): [], ("d", 2): ["b==2"], ("b", 2): ["c==2", "d==1"], ("c", 2): ["b==2"]},
]


@pytest.mark.parametrize(
    "graph", [*KNOWN_HARD, *(random_graph(random.Random(n)) for n in range(60))]
)
def test_agrees_with_brute_force(world, graph):
    for (name, version), needs in graph.items():
        world.wheel(f"{name} {version}: {' | '.join(needs)}")

    result = world.plan("--no-index -f wheels d", status=0 if solvable(graph, ["d"]) else 1)

    pins = {line[0]: int(line[3]) for line in result.added}
    assert result.status or holds(graph, ["d"], pins)


def larger_graph(rng):
    """With ranges, extras, and packages that require themselves. Return it and some roots."""
    names = "abcdef"

    def requirement():
        extra = rng.choice(["", "", "", "[x]"])
        operator = rng.choice(["==", ">=", ">=", "!=", "<", "<="])
        return f"{rng.choice(names)}{extra}{operator}{rng.randint(1, 4)}"

    graph = {
        (name, version): [
            requirement() + rng.choice(["", "", " ; extra == 'x'"])
            for _ in range(rng.randint(0, 3))
        ]
        for name in names
        for version in rng.sample(range(1, 5), rng.randint(2, 4))
    }
    return graph, [requirement() for _ in range(rng.randint(1, 3))]


def solutions(graph, pending, pins, followed=frozenset()):
    """Yield every solution, by trying each version of each package that is required."""
    if not pending:
        yield pins
        return
    need = Requirement(pending[0])
    for name, version in graph:
        if name != need.name or pins.get(name, version) != version:
            continue
        if str(version) in need.specifier:
            new = {(name, extra) for extra in ("", *need.extras)} - followed
            more = [t for t in graph[name, version] if (name, "x" if ";" in t else "") in new]
            yield from solutions(graph, pending[1:] + more, {**pins, name: version}, followed | new)


@pytest.mark.parametrize("seed", range(10))
def test_a_learning_search_agrees_with_brute_force(monkeypatch, seed):
    monkeypatch.setattr(solver, "MAX_PLAIN_REPEATS", -1000)  # learn from the start
    rng = random.Random(seed)
    for _ in range(40):
        graph, roots = larger_graph(rng)
        packages = [f"{name} {v}: {' | '.join(needs)}" for (name, v), needs in graph.items()]
        request = read_request(roots)
        problem = make_problem(MemoryRepository(packages), built_in_policy("musa"), request)

        try:
            pins = {name: int(version) for name, version in versions(resolve(problem)).items()}
        except PolicyError:
            assert next(solutions(graph, roots, {}), None) is None, (graph, roots)
        else:
            chosen = {pin: graph[pin] for pin in pins.items()}
            assert list(solutions(chosen, roots, {})) == [pins], (graph, roots)


@pytest.mark.parametrize("seed", range(5))
def test_a_learning_search_copes_with_installed_yanked_and_dated_versions(monkeypatch, seed):
    """It must find a solution whenever there is one without yanked or unusable files."""
    monkeypatch.setattr(solver, "MAX_PLAIN_REPEATS", -1000)
    policy = built_in_policy("musa")
    rng = random.Random(seed)
    for _ in range(40):
        graph, roots = larger_graph(rng)
        repository = MemoryRepository()
        installed = {}
        regular = {}
        for (name, version), needs in graph.items():
            package = f"{name} {version}: {' | '.join(needs)}"
            flaw = rng.choice([{"yanked": ""}, {"requires_python": ">=4"}, *[{}] * 8])
            repository.add(PUBLIC, package, uploaded=f"202{version}-01-01T00:00:00", **flaw)
            if not flaw:
                regular[name, version] = needs
            if rng.random() < 0.1:
                installed[name] = package
        problem = make_problem(
            repository,
            policy,
            read_request(roots),
            environment=make_environment(policy, installed.values()),
            as_of=rng.choice([None, "2022-06-01"]),
        )

        try:
            pins = {name: int(version) for name, version in versions(resolve(problem)).items()}
        except PolicyError:
            assert next(solutions(regular, roots, {}), None) is None, (graph, roots)
        else:
            chosen = {pin: graph[pin] for pin in pins.items()}
            assert list(solutions(chosen, roots, {})) == [pins], (graph, roots)


@pytest.mark.parametrize(
    "arguments",
    [
        "app",
        "app[more]",
        "app -U",
        "app -U --upgrade-strategy eager",
        "app lib --pre -U",
        "app --force-reinstall --no-deps",
        "app -c c.txt -I",
        "lib==1.5",
        "lib>2",
        "source --prefer-binary",
        "source --only-binary :all:",
    ],
)
def test_chooses_what_pip_chooses(world, arguments):
    extra = ["Provides-Extra: more"]
    world.public.add("app 1.0: lib", "app 2.0: lib | tool; extra == 'more'", headers=extra)
    world.public.add("lib 0.9", "lib 1.0", "lib 2.0", "lib 3.0rc1", "tool 1.0", "source 1.0")
    world.public.add("lib 1.5", yanked="")
    world.public.add_sdist("source 2.0")
    world.have("lib 1.0")
    world.write("c.txt", "lib<1\nunused==1")

    def chosen(report):
        return {
            (i["metadata"]["name"], i["metadata"]["version"]) for i in json.loads(report)["install"]
        }

    theirs = world.pip("install", "-q", "--dry-run", "--report", "-", *arguments.split())

    assert chosen(world.plan(f"--report - {arguments}").out) == chosen(theirs.stdout) != set()


def test_a_search_with_some_conflicts_chooses_what_pip_chooses(world):
    """uv would keep the newest plugin instead, and so would a search that learns."""
    for version in range(1, 13):
        world.public.add(f"core {version}", f"app {version}: core>={version}")
        world.public.add(f"plugin {version}: core<{version}" if version > 1 else "plugin 1")

    report = world.pip("install", "-q", "--dry-run", "--report", "-", "app", "plugin").stdout

    theirs = {
        i["metadata"]["name"]: i["metadata"]["version"] for i in json.loads(report)["install"]
    }
    assert theirs == {"app": "12", "core": "12", "plugin": "1"}
    assert world.plan("app plugin").added == [
        f"{n}=={v} (public)" for n, v in sorted(theirs.items())
    ]
