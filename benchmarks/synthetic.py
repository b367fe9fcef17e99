"""Made-up packages, for sizes that no recorded index has."""

import functools
import hashlib
import http.server
import random
import threading
import zipfile
from contextlib import contextmanager

PACKAGES, RELEASES, ROOTS = 130, 60, 30


class _Handler(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "max-age=600")
        super().end_headers()

    def log_message(self, *arguments):
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *arguments):
        pass  # a client may hang up


@contextmanager
def served(folder):
    """Serve a folder on loopback, and yield its URL."""
    with _Server(("127.0.0.1", 0), functools.partial(_Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def _metadata(name, version, needs=()):
    lines = "".join(f"Requires-Dist: {need}\n" for need in needs)
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{lines}"


def write_graph(folder, copies):
    """Write an index with that many copies of one graph. Return its requirements and its size."""
    chance = random.Random(0)
    needs = {n: set() for n in range(PACKAGES)}
    for n in range(ROOTS, PACKAGES):
        for parent in chance.sample(range(n), 3):
            needs[parent].add(n)
    for copy in range(copies):
        for n, children in needs.items():
            name, links = f"c{copy}p{n}", []
            (folder / name).mkdir(parents=True, exist_ok=True)
            for release in range(RELEASES):
                wheel = f"{name}-1.{release}-py3-none-any.whl"
                digest = hashlib.sha256(wheel.encode()).hexdigest()
                links.append(f'<a href="{wheel}#sha256={digest}" data-core-metadata="true">x</a>')
            (folder / name / "index.html").write_text("\n".join(links))
            lines = [f"c{copy}p{child}>=1.{child % RELEASES}" for child in sorted(children)]
            (folder / name / f"{wheel}.metadata").write_text(_metadata(name, f"1.{release}", lines))
    file = folder / f"{copies}.txt"
    file.write_text("".join(f"c{copy}p{n}\n" for copy in range(copies) for n in range(ROOTS)))
    return file, copies * PACKAGES


def write_big_wheel(folder, megabytes):
    """Write a wheel that is one file of noise."""
    folder.mkdir(parents=True)
    noise, path = random.Random(0).randbytes(1_000_000), folder / "big-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        with wheel.open("big/libbig.so", "w", force_zip64=True) as member:
            for _ in range(megabytes):
                member.write(noise)
        wheel.writestr("big-1.dist-info/METADATA", _metadata("big", "1"))
        wheel.writestr("big-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("big-1.dist-info/RECORD", "big/libbig.so,,\nbig-1.dist-info/METADATA,,\n")
    (folder / "index.html").write_text(f'<a href="{path.name}">{path.name}</a>')


def pretend_installed(python, name):
    """Give an environment the metadata of a package that has no files."""
    (site,) = python.parent.parent.glob("lib/*/site-packages")
    info = site / f"{name.replace('-', '_')}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(_metadata(name, "1"))
    (info / "RECORD").write_text("")
