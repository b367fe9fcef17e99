"""The tools under test, and the race between them."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import tomli
from measure import run
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Problem:
    """A workload, and what brings the peers to accelpin's answer."""

    name: str
    file: Path
    answer: dict  # each package's version
    for_peers: Path  # with the stack by URL, its companions, and the row's limits
    dropped: Path  # dependencies that accelpin leaves out; uv can, and pip cannot

    def confirm(self, tool, answer):
        spare = self.dropped.read_text().split() if tool == "pip" else ()
        differing = {n for n, _ in answer.items() ^ self.answer.items() if n not in spare}
        if differing:
            sys.exit(f"{tool} has solved {self.name} differently: {', '.join(sorted(differing))}")


def answer_in(path):
    """Read a lock or pip's report."""
    if path.suffix == ".toml":
        packages = tomli.loads(path.read_text())["packages"]
    else:
        packages = [item["metadata"] for item in json.loads(path.read_text())["install"]]
    return {canonicalize_name(package["name"]): package["version"] for package in packages}


class Bench:
    def __init__(self, options, folder, environ):
        self.options, self.folder = options, folder
        # All three are installed alike, with bytecode, as a user would have them.
        subprocess.run([sys.executable, "-m", "venv", folder / "tools"], check=True)
        self.python = folder / "tools/bin/python"
        install = [self.python, "-m", "pip", "install", "--quiet", "--upgrade", "pip", "uv", ROOT]
        subprocess.run(install, check=True)
        self.tools = {name: folder / "tools/bin" / name for name in ("accelpin", "pip", "uv")}
        self.environ = {**environ, "ACCELPIN_HOST_RULES": "/dev/null"}
        sdk = ["--sdk", options.sdk] if options.sdk else []
        self.platform = ["--accel", options.accel, *sdk]
        self.where = [*(f"--source={text}" for text in options.source), "-i", options.index_url]

    def venv(self, name):
        """Return a fresh environment's interpreter. It has the pip under test."""
        folder = self.folder / name
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        (site,) = folder.glob("lib/*/site-packages")
        for part in self.folder.glob("tools/lib/*/site-packages/pip*"):
            if part.name == "pip" or part.name.startswith("pip-"):
                shutil.copytree(part, site / part.name)
        return folder / "bin/python"

    def command(self, tool, python, *words):
        """Return a tool's command for one environment, with its own cache."""
        cache = ["--cache-dir", self.folder / "caches" / tool]
        if tool == "pip":  # it caches plain HTTP only from a trusted host
            url = urlsplit(self.options.index_url)
            trust = ["--trusted-host", url.hostname] if url.scheme == "http" else []
            return [python, "-m", "pip", *words, *cache, *trust]
        return [self.tools[tool], *["pip"] * (tool == "uv"), *words, "--python", python, *cache]

    def forget(self, tool):
        shutil.rmtree(self.folder / "caches" / tool, ignore_errors=True)

    def run(self, command):
        """Return the run, and the requests and bytes that the index has logged for it."""
        log = self.options.log
        start = log.stat().st_size if log else 0
        result = run(command, self.environ, cwd=self.folder)
        if result.status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{result.output}")
        if not log:
            return result, None, None
        with log.open() as stream:
            stream.seek(start)
            sizes = [json.loads(line)["bytes"] for line in stream]
        return result, len(sizes), sum(sizes)

    def race(self, title, commands, before=None, after=None, warm_up=False):
        """Yield a row for each command. A ratio is of two runs in the same round."""
        results = {tool: [] for tool in commands}
        for number in range(self.options.runs + warm_up):
            for tool, command in commands.items():
                if before:
                    before(tool)
                result = self.run(command)
                if after:
                    after(tool)
                results[tool] += [result] if number >= warm_up else []
        ours = next(iter(results.values()))
        for tool, runs in results.items():
            ratios = [theirs[0].seconds / own[0].seconds for theirs, own in zip(runs, ours)]
            spread = f"{median(ratios):.3g} ({min(ratios):.3g} to {max(ratios):.3g})"
            logged = runs[0][1] is not None
            yield (
                title if runs is ours else "",
                tool,
                f"{median(r[0].seconds for r in runs):.3g}",
                "" if runs is ours else spread,
                f"{median(r[0].megabytes for r in runs):.0f}",
                f"{median(r[1] for r in runs):.0f}" if logged else "",
                f"{median(r[2] for r in runs) / 1e6:.1f}" if logged else "",
            )

    @cached_property
    def problems(self):
        return [self._problem(file.resolve()) for file in self.options.workloads]

    def _problem(self, file):
        path = self.folder / "pylock.first.toml"
        path.unlink(missing_ok=True)
        words = ["lock", *self.platform, *self.where, "-r", file, "-o", path]
        self.run(self.command("accelpin", self.python, *words))
        lock, answer = tomli.loads(path.read_text()), answer_in(path)
        rewrites = lock["tool"]["accelpin"].get("rewrites", [])
        stack = {
            package["name"]: package["wheels"][0]["url"]
            for package in lock["packages"]
            if package["tool"]["accelpin"]["source"] != "public"
        }
        held = {r["package"] for r in rewrites if r["code"] == "held-back"} - set(stack)
        lines = [
            f"-r {file}",
            *(f"{name} @ {url}" for name, url in stack.items()),
            *(f"{name}<={answer[name]}" for name in sorted(held)),
        ]
        for_peers, dropped = (self.folder / f"{file.stem}.{part}.txt" for part in ("in", "out"))
        for_peers.write_text("\n".join(lines))
        dropped.write_text("\n".join({r["package"] for r in rewrites} - set(answer)))
        return Problem(file.stem, file, answer, for_peers, dropped)
