"""Stops, and logs, any connection that would leave loopback, in every Python that a test starts."""

import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost", "", None)


def _check(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host not in LOOPBACK:
        with open(os.environ["TESTS_ESCAPE_LOG"], "a") as log:
            log.write(f"{host}\n")
        raise OSError(f"tests may not reach {host}")


sys.addaudithook(_check)

if "TESTS_FAULT" in os.environ:
    import faults

    faults.arm(*os.environ.pop("TESTS_FAULT").split(" ", 2))
