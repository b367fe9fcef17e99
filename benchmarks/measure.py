"""Running one command, for its time and peak memory."""

import os
import resource
import subprocess
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    status: int
    seconds: float
    cpu_seconds: float  # user and system time
    megabytes: float  # of its largest process
    output: str


def run(command, environ, memory_cap=None, cwd=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (memory_cap, memory_cap))

    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            env=environ,
            cwd=cwd,
            stdout=output,
            stderr=output,
            preexec_fn=cap if memory_cap else None,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Run(
            status=process.returncode,
            seconds=seconds,
            cpu_seconds=usage.ru_utime + usage.ru_stime,
            megabytes=usage.ru_maxrss / 1024,
            output=output.read().decode(),
        )


def quiet_environment():
    """No setting of this machine reaches a tool."""
    prefixes = ("PIP_", "UV_", "ACCELPIN_", "PYTHON", "VIRTUAL_ENV")
    environ = {key: value for key, value in os.environ.items() if not key.startswith(prefixes)}
    quiet = {
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_NO_CONFIG": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
    }
    return {**environ, **quiet, "PIP_CONFIG_FILE": os.devnull}
