"""The cases. Each yields rows of the table, and fails if the tools did different work."""

import os
import shutil
import sys
from functools import partial

import synthetic
from bench import answer_in
from packaging.utils import canonicalize_name

REAL = ("torch", "transformers", "accelerate")


def _lock(bench, title, cold):
    python, index = bench.venv("empty"), ["-i", bench.options.index_url]
    names = {"accelpin": "pylock.toml", "pip": "report.json", "uv": "pylock.uv.toml"}
    out = {tool: bench.folder / name for tool, name in names.items()}

    def before(tool):
        out[tool].unlink(missing_ok=True)  # or its versions would be kept
        if cold:
            bench.forget(tool)

    def after(problem, tool):
        problem.confirm(tool, answer_in(out[tool]))

    for problem in bench.problems:
        words = {
            "accelpin": ["lock", *bench.platform, *bench.where, "-r", problem.file, "-o"],
            "pip": ["install", "--dry-run", "-I", *index, "-r", problem.for_peers, "--report"],
            "uv": ["compile", *index, problem.for_peers, "--excludes", problem.dropped, "-o"],
        }
        commands = {tool: bench.command(tool, python, *words[tool], out[tool]) for tool in words}
        case = f"{title}: {problem.name} ({len(problem.answer)} packages)"
        yield from bench.race(case, commands, before, partial(after, problem), warm_up=not cold)


lock_cold = partial(_lock, title="Lock, cold", cold=True)
lock_warm = partial(_lock, title="Lock, warm", cold=False)


def _installed(python):
    infos = python.parent.parent.glob("lib/*/site-packages/*.dist-info")
    pairs = (info.stem.split("-") for info in infos)
    return {canonicalize_name(name): version for name, version in pairs}


def idle_install(bench):
    """The stack is there, so the peers need no more than the workload itself."""
    for problem in bench.problems:
        python, index = bench.venv("full"), ["-i", bench.options.index_url]
        ours = ["install", *bench.platform, *bench.where, "-r", problem.file]
        commands = {"accelpin": bench.command("accelpin", python, *ours)}
        bench.run(commands["accelpin"])
        for name in problem.dropped.read_text().split():  # or the peers would have work to do
            synthetic.pretend_installed(python, name)
        for tool in ("pip", "uv"):
            commands[tool] = bench.command(tool, python, "install", *index, "-r", problem.file)
        start = _installed(python)
        yield from bench.race(f"Nothing to install: {problem.name}", commands, warm_up=True)
        if _installed(python) != start:
            sys.exit(f"a tool has changed the environment of {problem.name}")


def check(bench):
    file = max(bench.options.workloads, key=lambda path: path.stat().st_size).resolve()
    commands = {
        "accelpin": [bench.tools["accelpin"], "check", *bench.platform, file],
        "`python -c pass`": [bench.python, "-c", "pass"],
    }
    yield from bench.race(f"Check: {file.stem}", commands, warm_up=True)


def _fresh_installs(bench, title, words, cold=True):
    """`words` has the arguments for each row, whose name starts with that of its tool."""
    python, results = bench.venv("fresh"), {}
    tools = {row: row.split()[0] for row in words}

    def before(row):
        bench.venv("fresh")
        if cold:
            bench.forget(tools[row])
        os.sync()  # or a tool that flushes its files would wait for those of the run before it

    def after(row):
        results[row] = _installed(python)
        if results[row] != next(iter(results.values())):
            sys.exit(f"{row} has installed other packages")

    commands = {row: bench.command(tools[row], python, "install", *words[row]) for row in words}
    for row in bench.race(title, commands, before, after, warm_up=not cold):
        yield (*row[:-2], "", "")  # the index that keeps the log has no part in this
    shutil.rmtree(python.parent.parent)


def _real_words(bench):
    wheels = bench.options.wheels.resolve()
    common = ["--no-index", "--find-links", wheels, *REAL]
    return {
        "accelpin": ["--accel", "cpu", "--source", f"torch-cpu={wheels}", *common],
        "pip": common,
        "uv": ["--compile-bytecode", *common],
    }


def real_install(bench):
    title = f"Real install, cold: {', '.join(REAL)}"
    yield from _fresh_installs(bench, title, _real_words(bench))


def real_install_warm(bench):
    """Each mode beside uv's default. pip unpacks every time, so its cold row stands for it."""
    words = _real_words(bench)
    for mode in ([], ["--link-mode", "hardlink"]):
        bench.forget("accelpin")
        rows = {" ".join(["accelpin", *mode]): [*mode, *words["accelpin"]], "uv": words["uv"]}
        yield from _fresh_installs(bench, "Real install, warm", rows, cold=False)


def doctor(bench):
    python = bench.venv("fresh")
    bench.run(bench.command("accelpin", python, "install", *_real_words(bench)["accelpin"]))
    commands = {
        "accelpin": bench.command("accelpin", python, "doctor", "--accel", "cpu"),
        "`pip check`": [python, "-m", "pip", "check"],
    }
    yield from bench.race("Doctor, after the real install", commands, warm_up=True)


def guard(bench):
    pythons = {"accelpin's guard on": bench.venv("guarded"), "No guard": bench.venv("empty")}
    guarded = next(iter(pythons.values()))
    bench.run(bench.command("accelpin", guarded, "guard", "on", *bench.platform))
    loop = 'for _ in $(seq 100); do "$0" -c pass; done'
    commands = {title: ["sh", "-c", loop, python] for title, python in pythons.items()}
    yield from bench.race("`python -c pass`, 100 times", commands, warm_up=True)


def scale(bench):
    python, out = bench.venv("empty"), bench.folder / "pylock.scale.toml"
    folder, commands, sizes = bench.folder / "graph", {}, {}
    with synthetic.served(folder) as url:
        for copies in (1, 10):
            file, count = synthetic.write_graph(folder, copies)
            words = ["lock", *bench.platform, "-i", url, "-r", file, "-o", out]
            commands[f"accelpin, {count:,} packages"] = bench.command("accelpin", python, *words)
            sizes[f"accelpin, {count:,} packages"] = count

        def after(tool):
            if len(answer_in(out)) != sizes[tool]:
                sys.exit(f"{tool}: the lock has {len(answer_in(out))}")
            out.unlink()

        for row in bench.race("Lock, warm: a made-up graph", commands, None, after, warm_up=True):
            yield (*row[:-2], "", "")


def big_wheel(bench):
    folder = bench.folder / "big"
    synthetic.write_big_wheel(folder / "big", megabytes=2000)
    with synthetic.served(folder) as url:
        common = ["-i", url, "big"]
        words = {"accelpin": [*bench.platform, *common], "pip": common, "uv": common}
        yield from _fresh_installs(bench, "Install a wheel of 2 GB, over HTTP", words)
    shutil.rmtree(folder)
