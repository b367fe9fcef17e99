"""The time to lock for several targets beside the time for one, with a cold cache.

Usage: python benchmarks/lock_matrix.py TESTINDEX [RUNS]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import quiet_environment, run

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.standins import write_indexes_with_aarch64

WORKLOADS = ("small", "finetune", "diffusion", "speech")
LATENCY_MS = 30
MOST_RATIO = 2.0  # of the wall time, for four targets
ASCEND = "--accel ascend --sdk ascend=9.1.0"
FOUR = "--platform x86_64 --platform aarch64 --python-version 3.11 --python-version 3.12"
CASES = {
    "1 target": f"{ASCEND} --platform x86_64 --python-version 3.11",
    "4 targets": f"{ASCEND} {FOUR}",
    "8 targets, 2 files": f"{ASCEND} --accel cpu {FOUR}",
}


def measure(requirements, options, environ):
    """Return the wall time and the processor time of one run in an empty directory."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "accelpin", "lock", "--python", sys.executable]
        command += ["--cache-dir", "cache", "-r", requirements, *options.split()]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        result = run(command, environ, cwd=directory)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert result.status == 0, result.output
    return result.seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(requirements, runs, environ):
    """Return each case's median times. The cases take turns, so that they see the same load."""
    measure(requirements, CASES["8 targets, 2 files"], environ)  # the server renders its pages
    times = {case: [] for case in CASES}
    for _ in range(runs):
        for case, options in CASES.items():
            times[case].append(measure(requirements, options, environ))
    return {case: [median(column) for column in zip(*rows)] for case, rows in times.items()}


def main():
    testindex = Path(sys.argv[1]).resolve()
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 5
    ratios = []
    with tempfile.TemporaryDirectory() as directory:
        indexes = write_indexes_with_aarch64(testindex, Path(directory))
        command = [sys.executable, testindex / "serve.py", "--indexes", indexes]
        command += ["--latency-ms", str(LATENCY_MS)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip()
                environ = {
                    **quiet_environment(),
                    "PIP_INDEX_URL": f"{url}/public/simple/",
                    "ACCELPIN_SOURCE": f"ascend={url}/ascend/simple/ torch-cpu={url}/cpu/simple/",
                }
                print(f"| Wall / processor time | {' | '.join(CASES)} |\n|---|---|---|---|")
                for workload in WORKLOADS:
                    times = compare(testindex / f"workloads/{workload}.txt", runs, environ)
                    (one_wall, one_used), *several = times.values()
                    cells = [f"{one_wall:.2f} / {one_used:.2f} s"]
                    for wall, used in several:
                        ratio = f"{wall / one_wall:.2f}x / {used / one_used:.2f}x"
                        cells.append(f"{wall:.2f} / {used:.2f} s ({ratio})")
                    print(f"| {workload} | {' | '.join(cells)} |", flush=True)
                    ratios.append(times["4 targets"][0] / one_wall)
            finally:
                server.terminate()
    if max(ratios) > MOST_RATIO:
        sys.exit(f"four targets took more than {MOST_RATIO:g} times as long as one")


if __name__ == "__main__":
    main()
