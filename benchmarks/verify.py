"""The time of `verify` beside that of the imports, for a project and for ten times its files."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import quiet_environment, run

SIZES = (200, 2_000)
MOST_OVERHEAD = 5.0  # seconds, for the smaller project
MOST_GROWTH = 13  # of the processor time
LIBRARIES = ("argparse", "asyncio", "decimal", "json", "logging", "unittest")
FUNCTION = """
def step_{number}(values, device="cuda", scale=decimal.Decimal):
    result = [value * {number} for value in values if value is not None]
    logging.getLogger(__name__).debug("%s on %s", json.dumps(result), device)
    return {{"total": sum(result), "scale": scale}}
"""


def write_project(root, count):
    """Each module imports the next and one far away, so the entry point reaches them all."""
    body = "".join(FUNCTION.format(number=number) for number in range(20))
    header = "".join(f"import {library}\n" for library in LIBRARIES)
    for number in range(count):
        others = ((number + 1) % count, number * 7 % count)
        imports = "".join(f"from app.part{n // 20} import module{n}\n" for n in others)
        file = root / f"app/part{number // 20}/module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.with_name("__init__.py").touch()
        file.write_text(header + imports + body)
    (root / "app/__init__.py").write_text("from .part0 import module0\n")


def measure(command, environ):
    """Return the least wall time and the least processor time of three runs."""
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        result = run(command, environ)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert result.status == 0, result.output
        used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        times.append((result.seconds, used))
    return min(wall for wall, _ in times), min(used for _, used in times)


def main():
    environ = {**quiet_environment(), "ACCELPIN_ACCEL": "cpu"}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        python = directory / "env/bin/python"
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True
        )
        imports, _ = measure([python, "-c", f"import {', '.join(LIBRARIES)}"], environ)
        print(f"The imports alone: {imports:.2f} s\n")
        print("| Files | Wall time | Processor time |\n|---|---|---|")
        results = []
        for count in SIZES:
            root = directory / str(count)
            write_project(root, count)
            command = [sys.executable, "-m", "accelpin", "verify", "--python", python, root]
            wall, used = measure(command, environ)
            print(f"| {count:,} | {wall:.1f} s | {used:.1f} s |", flush=True)
            results.append((wall, used))
    (small_wall, small_used), (_, large_used) = results
    if small_wall - imports > MOST_OVERHEAD:
        sys.exit(f"verify took more than {MOST_OVERHEAD:g} s beyond the imports")
    if large_used > MOST_GROWTH * small_used:
        sys.exit(f"ten times the files took more than {MOST_GROWTH} times as long")


if __name__ == "__main__":
    main()
