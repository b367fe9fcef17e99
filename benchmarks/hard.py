"""Lock the requests of families.py with accelpin and with uv, and print the times as Markdown.

It needs no network: the index is on loopback. It fails if a tool gives a wrong answer.
"""

import argparse
import hashlib
import http.server
import json
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from bench import answer_in
from families import REQUESTS
from measure import quiet_environment, run

HEADER = """\
| Request | Cache | Seconds | uv's | Ratio | CPU seconds | uv's | Ratio | Requests | uv's |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|"""


def documents_of(releases):
    """Return the JSON page of each project and the metadata of each wheel, by path."""
    documents = {}
    files = {}
    for release in releases:
        wheel = f"{release.name.replace('-', '_')}-{release.version}-py3-none-any.whl"
        extras = set(re.findall(r"extra == '(.*?)'", " ".join(release.requires)))
        lines = [
            "Metadata-Version: 2.1",
            f"Name: {release.name}",
            f"Version: {release.version}",
            *(f"Provides-Extra: {extra}" for extra in extras),
            *(f"Requires-Dist: {requirement}" for requirement in release.requires),
        ]
        documents[f"/{wheel}.metadata"] = ("text/plain", "\n".join([*lines, ""]))
        entry = {
            "filename": wheel,
            "url": f"/{wheel}",
            "hashes": {"sha256": hashlib.sha256(wheel.encode()).hexdigest()},
            "core-metadata": True,
            "upload-time": f"{release.date}T12:00:00Z",
        }
        files.setdefault(release.name, []).append(entry)
    for name, entries in files.items():
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": entries}
        documents[f"/simple/{name}/"] = ("application/vnd.pypi.simple.v1+json", json.dumps(page))
    return documents


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one packet for the headers and the body

    def do_GET(self):
        self.server.paths.append(self.path)
        time.sleep(self.server.latency)
        content_type, text = self.server.documents.get(self.path, ("text/plain", ""))
        self.send_response(200 if text else 404)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text)))
        self.send_header("Cache-Control", "max-age=3600")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


class _Index(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, releases, latency):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple/"
        self.documents = documents_of(releases)
        self.latency = latency
        self.paths = []

    def handle_error(self, *arguments):
        pass  # a client may hang up


@contextmanager
def served(releases, latency):
    with _Index(releases, latency) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        yield index
        index.shutdown()


def command_for(tool, request, index, options):
    """uv has no --adapt, and gets the date of --as-of as --exclude-newer."""
    common = ["-i", index.url, "--cache-dir", tool, "--python", sys.executable, "-o", "pylock.toml"]
    if tool == "uv":
        date = ["--exclude-newer", request.as_of] if request.as_of else []
        return [options.uv, "pip", "compile", "requirements.in", *common, *date]
    date = ["--as-of", request.as_of] if request.as_of else []
    adapt = ["--adapt"] if request.adapt else []
    platform = ["--accel", "cpu", "--source", f"torch-cpu={index.url}"]
    return [options.accelpin, "lock", *platform, "-r", "requirements.in", *common, *date, *adapt]


def run_and_check(command, request, index, folder):
    """Return the run, and the number of its requests."""
    lock = folder / "pylock.toml"
    lock.unlink(missing_ok=True)  # or its versions would be kept
    index.paths.clear()
    result = run(command, {**quiet_environment(), "ACCELPIN_HOST_RULES": os.devnull}, cwd=folder)
    if request.expected:
        is_right = result.status == 0 and request.expected.items() <= answer_in(lock).items()
    else:
        is_right = result.status == 1 and request.blamed in result.output
    if not is_right:
        sys.exit(f"{command[0]} is wrong about {request.requirements}:\n{result.output}")
    return result, len(index.paths)


def race(request, index, folder, options):
    """Return each tool's runs with a cold and with a warm cache. The tools take turns."""
    (folder / "requirements.in").write_text(request.requirements.replace(" ", "\n"))
    runs = {cache: {"accelpin": [], "uv": []} for cache in ("cold", "warm")}
    for _ in range(options.runs):
        for tool in ("accelpin", "uv"):
            shutil.rmtree(folder / tool, ignore_errors=True)
            command = command_for(tool, request, index, options)
            for cache in runs:
                runs[cache][tool].append(run_and_check(command, request, index, folder))
    return runs


def cells(runs):
    """Yield the medians. A ratio is the median of the ratios in each round."""
    for clock in ("seconds", "cpu_seconds"):
        ours, theirs = ([getattr(result, clock) for result, _ in runs[tool]] for tool in runs)
        yield f"{median(ours):.2f}"
        yield f"{median(theirs):.2f}"
        yield f"{median(own / other for own, other in zip(ours, theirs)):.1f}"
    for tool in runs:
        yield f"{median(requests for _, requests in runs[tool]):.0f}"


def main():
    tools = Path(sys.executable).parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=REQUESTS, default=list(REQUESTS))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--latency-ms", type=int, default=0)
    parser.add_argument("--accelpin", type=os.path.abspath, default=tools / "accelpin")
    parser.add_argument("--uv", type=os.path.abspath, default=tools / "uv")
    options = parser.parse_args()
    print(HEADER)
    for name in options.only:
        request = REQUESTS[name]
        latency = options.latency_ms / 1000
        with served(request.family(), latency) as index, tempfile.TemporaryDirectory() as folder:
            for cache, runs in race(request, index, Path(folder), options).items():
                print(f"| {' | '.join([name, cache, *cells(runs)])} |", flush=True)


if __name__ == "__main__":
    main()
