"""Time and memory up to the limits, under a cap of 1 GB of address space, beside pip."""

import functools
import http.server
import json
import subprocess
import sys
import tempfile
import threading
import zipfile
from pathlib import Path

from measure import quiet_environment, run

CAP = 1 << 30
PATIENCE = "60"  # seconds for pip
WHEEL = "big-1-py3-none-any.whl"


def write_wheel(path, zeros=0):
    with zipfile.ZipFile(
        path, "w", zipfile.ZIP_DEFLATED, compresslevel=1 if not zeros else 9
    ) as wheel:
        wheel.writestr("big-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: big\nVersion: 1\n")
        wheel.writestr("big-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("big-1.dist-info/RECORD", "")
        with wheel.open("zeros.so", "w", force_zip64=True) as member:
            for _ in range(zeros):
                member.write(bytes(1_000_000))


def write_page(folder, megabytes, as_json):
    """One link in twenty fits this machine, as on a real page."""
    folder.mkdir(parents=True)
    tags = ["py3-none-any", *(f"cp3{n}-cp3{n}-win_amd64" for n in range(19))]
    count = megabytes * 1_000_000 // 170
    names = (f"big-0.{n // 20}-{tags[n % 20]}.whl" for n in range(count))
    urls = (f"/packages/0123456789/{name}" for name in names)
    with (folder / "index.html").open("w") as page:
        page.write('{"meta": {"api-version": "1.0"}, "name": "big", "files": [' * as_json)
        for url in urls:
            entry = {"filename": "", "url": url, "hashes": {"sha256": "0" * 64}}
            page.write(
                f"{json.dumps(entry)},"
                if as_json
                else f'<a href="{url}#sha256={"0" * 64}">{url[21:]}</a>\n'
            )
        last = {"filename": WHEEL, "url": f"/{WHEEL}", "hashes": {}}
        page.write(f"{json.dumps(last)}]}}" if as_json else f'<a href="/{WHEEL}">{WHEEL}</a>')


class Handler(http.server.SimpleHTTPRequestHandler):
    def guess_type(self, path):
        is_json = "json" in self.path
        return "application/vnd.pypi.simple.v1+json" if is_json else super().guess_type(path)

    def log_message(self, *arguments):
        pass


def cases(folder, url):
    plan = ["install", "--dry-run", "--no-cache-dir"]
    for count in (1_000, 10_000, 100_000):
        file = folder / f"{count}.txt"
        file.write_text("".join(f"package{n}=={n}; os_name == 'none'\n" for n in range(count)))
        plain = folder / f"{count}-plain.txt"
        plain.write_text("".join(f"package{n}=={n}\n" for n in range(count)))
        yield f"check, {count:,} lines", ["check", plain], [*plan, "--no-index", "-r", file], 0
    write_wheel(folder / WHEEL)
    (folder / "same.txt").write_text("big\n" * 100_000)
    same = [*plan, "--no-index", "-f", folder, "-r", folder / "same.txt"]
    yield "install, one line 100,000 times", same, same, 0
    for name, megabytes in (("html", 6), ("html", 60), ("json", 6), ("json", 60), ("html", 100)):
        write_page(folder / f"{name}{megabytes}/big", megabytes, name == "json")
        command = [*plan, "-i", f"{url}/{name}{megabytes}", "big"]
        yield f"a page of {megabytes} MB, {name.upper()}", command, command, 3 * (megabytes > 64)
    (folder / "bomb").mkdir()
    write_wheel(folder / "bomb" / WHEEL, zeros=1000)
    yield "a wheel of 1 MB that unpacks to 1 GB", [*plan, folder / "bomb" / WHEEL], None, 3


def shown(result, expected):
    outcome = {0: "", 3: ", refused", 124: ", stopped"}.get(result.status, ", failed")
    assert expected in (None, result.status), result.output
    return f"{result.seconds:.1f} s, {result.megabytes:.0f} MB{outcome}"


def main():
    environ = {**quiet_environment(), "ACCELPIN_ACCEL": "cpu"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        environ["VIRTUAL_ENV"] = str(folder / "env")
        handler = functools.partial(Handler, directory=name)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            server.handle_error = lambda *arguments: None  # a refusal hangs up
            threading.Thread(target=server.serve_forever, daemon=True).start()
            print("| Input | accelpin | pip |\n|---|---|---|")
            for title, ours, pips, status in cases(
                folder, f"http://127.0.0.1:{server.server_port}"
            ):
                cells = [
                    shown(run([sys.executable, "-m", "accelpin", *ours], environ, CAP), status),
                    "",
                ]
                if pips and "--alone" not in sys.argv:
                    pip = ["timeout", PATIENCE, sys.executable, "-m", "pip", *pips]
                    cells[1] = shown(run(pip, environ, CAP), None)
                print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
