"""Run accelpin, pip and uv in turn on one index, and print the ratios as Markdown.

docs/benchmarks.md describes each case.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import cases
from bench import Bench
from measure import quiet_environment

CASES = {
    "cold": cases.lock_cold,
    "warm": cases.lock_warm,
    "idle": cases.idle_install,
    "check": cases.check,
    "real": cases.real_install,
    "real-warm": cases.real_install_warm,
    "doctor": cases.doctor,
    "guard": cases.guard,
    "scale": cases.scale,
    "big": cases.big_wheel,
}
HEADER = """\
| Case | Tool | Seconds | Times accelpin's (range) | Peak MB | Requests | MB received |
|---|---|--:|--:|--:|--:|--:|"""


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", type=Path, help="requirements files")
    parser.add_argument("--index-url", required=True, help="the public index, or your mirror")
    parser.add_argument("--accel", required=True)
    parser.add_argument("--sdk")
    parser.add_argument("--source", action="append", default=[], metavar="NAME=WHERE")
    parser.add_argument("--log", type=Path, help="the index's log: a JSON line with `bytes` each")
    parser.add_argument("--wheels", type=Path, help="CPU torch, transformers, accelerate and needs")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    return parser.parse_args()


def machine(bench):
    said = (
        subprocess.check_output([tool, "--version"], text=True) for tool in bench.tools.values()
    )
    versions = ", ".join(" ".join(text.split()[:2]) for text in said)
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{versions}; Python {platform.python_version()} on {system}"


def main():
    options = arguments()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder), quiet_environment())
        print(f"{machine(bench)}; medians of {options.runs} runs.\n\n{HEADER}")
        for name in options.only:
            if name in ("real", "real-warm", "doctor") and not options.wheels:
                print(f"The case {name} is left out: it needs --wheels.", file=sys.stderr)
                continue
            for row in CASES[name](bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
