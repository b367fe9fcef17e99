"""Servers that misbehave, and a cache that is damaged or shared."""

import gzip
import json
import random
import resource
import socket
import subprocess
import time
from email.utils import formatdate
from functools import partial

import pytest
from werkzeug import Response
from werkzeug.http import generate_etag

from tests.support.archives import Package
from tests.support.world import MUSA

BIG = {"alpha/data": random.Random(0).randbytes(300_000)}


def cut(request, data=b"", length=None, status=200, **headers):
    """Send some bytes of a longer reply, and hang up."""

    def body():
        yield data
        request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)

    return Response(body(), status, {"Content-Length": str(length or len(data) + 1), **headers})


def drip(request):
    def body():
        for _ in range(100):
            yield b" "
            time.sleep(0.05)

    return Response(body(), content_type="text/html")


def drip_headers(request):
    for byte in b"HTTP/1.1 200 OK\r\nX: " + b"x" * 40:
        request.environ["werkzeug.socket"].send(bytes([byte]))
        time.sleep(0.05)


def reset(request):
    request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)


@pytest.fixture
def big(world):
    """Serve a wheel through `world.serve(request, data, start)`."""
    world.public.add("alpha 1", files=BIG)
    (file,) = world.public.files.values()
    world.environ["PIP_RETRIES"] = "1"
    world.starts = []

    def intercept(request):
        if request.path.endswith(".whl"):
            world.starts.append(request.range.ranges[0][0] if request.range else 0)
            return world.serve(request, file.data, world.starts[-1])
        return None

    world.public.intercept = intercept
    return world


def piece(request, data, start, most=100_000):
    if len(data) - start <= most:
        return None
    span = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
    tag = {"ETag": f'"{generate_etag(data)}"'}
    return cut(
        request, data[start : start + most], len(data) - start, 206 if start else 200, **span, **tag
    )


@pytest.mark.parametrize("hashes", [True, False])
def test_only_tries_without_progress_count(big, hashes):
    big.serve, big.public.hashes = piece, hashes

    big.install("alpha")

    assert big.starts == [0, 100_000, 200_000, 300_000]


@pytest.mark.parametrize("spoilt", [False, True])
def test_a_later_run_goes_on_where_this_one_stopped(big, spoilt):
    big.serve = lambda request, data, start: Response("", 503) if start else piece(request, data, 0)
    assert "100,000 of 30" in big.install("alpha", 3).err
    if spoilt:
        (begun,) = (big.folder / "cache/v1/incoming").iterdir()
        begun.write_bytes(bytes(100_000))
    big.serve = lambda *request: None
    big.starts.clear()

    big.install("alpha")

    assert big.starts == [100_000, 0][: 1 + spoilt]
    assert list((big.folder / "cache/v1/incoming").iterdir()) == []


def test_a_server_that_ignores_ranges(big):
    big.serve = lambda request, data, start: piece(request, data, 0)
    assert "bytes were downloaded" in big.install("alpha", 3).err

    big.serve = lambda request, data, start: Response(data)
    big.install("alpha")

    assert {request.method for request in big.public.requests} == {"GET"}


@pytest.mark.parametrize("hashes", [True, False])
@pytest.mark.parametrize("kind", ["packed wheel", "labelled sdist", "packed sdist"])
def test_content_encoding(world, kind, hashes):
    world.public.add("alpha 1") if "wheel" in kind else world.public.add_sdist("alpha 1")
    ((name, file),), world.public.hashes = world.public.files.items(), hashes
    data = gzip.compress(file.data) if "packed" in kind else file.data
    reply = Response(data, headers={"Content-Encoding": "gzip"})
    world.public.intercept = lambda request: reply if request.path.endswith(name) else None

    assert world.install("alpha").added == ["alpha==1 (public)"]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (reset, "Server disconnected"),
        (lambda request: time.sleep(1), "no answer within"),
        (drip_headers, "no answer within"),
        (drip, "less than 1000 bytes a second"),
        (lambda request: cut(request, b"<html>"), "without sending complete message body"),
        (
            lambda request: Response("x", headers={"Content-Encoding": "gzip"}),
            "the response is incomplete",
        ),
        (lambda request: Response("", 302, {"Location": request.url}), "too many redirects"),
        (
            lambda request: Response("", 429, {"Retry-After": formatdate(time.time() + 3600)}),
            "pause of 3",
        ),
    ],
)
def test_a_source_that_does_not_answer_properly(musa, fault, said):
    musa.vendor.intercept = fault

    assert said in musa.install("--timeout 0.3 torch", 3).err
    assert musa.public.log == []


def test_retry_after_is_obeyed_and_told(world):
    world.public.add("alpha 1")
    replies = iter([Response("", 429, {"Retry-After": "1"})])
    world.public.intercept = lambda request: next(replies, None)

    assert "asks for a pause of 1 s" in world.plan("--retries 1 alpha").err


@pytest.mark.parametrize("packed", [False, True])
def test_a_page_over_the_limit(world, packed):
    data = gzip.compress(bytes(70_000_000), 1) if packed else b""
    headers = {"Content-Encoding": "gzip"} if packed else {"Content-Length": "100000000"}
    world.public.intercept = lambda request: Response(iter([data, b"x"]), headers=headers)

    assert "over the limit of 64 MB" in world.plan("alpha", 3).err


@pytest.mark.parametrize(
    ("version", "more", "status", "said"),
    [
        ("2.0", {"headers": ["Requires-Python: >=3.6.*"]}, 0, "+ alpha==2.0"),
        ("2.0", {"requires": ["beta>=1.0+cpu"]}, 0, "+ alpha==1.0"),
        ("2.0", {"stated_version": "two"}, 0, "invalid version 'two'"),
        ("2.0_x", {}, 0, "+ alpha==1.0"),
        ("2.0", {"stated_version": "2.0+v"}, 0, "has the version 2.0+v"),
        ("2.0+v", {"stated_version": "2.0+w"}, 3, "may be a different build"),
    ],
)
def test_faulty_metadata(world, version, more, status, said):
    package = Package("alpha", version, **more)
    world.public.put("alpha", *package.wheel(), package.metadata())
    if version == "2.0_x":
        assert "alpha-2.0_x-py3-none-any.whl was skipped: its name" in world.plan("alpha", 1).err
    world.public.add("alpha 1.0")

    result = world.install("alpha", status)

    assert said in result.out + result.err


@pytest.mark.parametrize("damage", ["change", "delete", "empty"])
def test_a_damaged_cache_heals(world, damage):
    world.public.add("alpha 1")
    world.public.add_sdist("ext 1")
    world.install("alpha ext")
    for path in [path for path in (world.folder / "cache").rglob("*") if path.is_file()]:
        data = path.read_bytes()
        path.write_bytes(b"" if damage == "empty" else data[:50] + b"\xff" + data[51:])
        if damage == "delete":
            path.unlink()
    world.empty()

    world.install("alpha ext")

    assert world.origins() == ["alpha 1 public", "ext 1 built"]


def test_runs_share_a_cache(big):
    big.serve = lambda request, data, start: time.sleep(0.5)
    command = f"download {MUSA} -q alpha -d out"

    processes = [big.spawn(f"{command}{number}") for number in range(3)]

    assert [process.wait() for process in processes] == [0, 0, 0]
    big.install("--offline alpha")


def test_a_full_cache_names_its_folder(big):
    big.serve = lambda *request: None
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100_000, 100_000))
    before = big.snapshot()

    process = big.spawn(
        f"install {MUSA} alpha", preexec_fn=limit, stderr=subprocess.PIPE, text=True
    )

    assert "move the cache with --cache-dir" in process.communicate()[1]
    assert process.returncode == 3 and big.snapshot() == before


def test_the_cache_command(world):
    world.public.add("alpha 1")
    world.install("alpha")
    mine = world.write("cache/mine", "")

    assert world.run("cache dir").out == "TMP/cache\n"
    assert "  files: 1 file, " in world.run("cache info").out
    assert "Freed" in world.run("cache clean").err
    assert list((world.folder / "cache").iterdir()) == [mine]


def test_a_file_without_a_hash_gets_one_in_the_record(world):
    world.public.hashes = False
    world.public.add("alpha 1")

    world.install("alpha")

    record = json.loads((world.site / ".accelpin/record.json").read_text())
    assert record["packages"]["alpha"]["sha256"] == next(iter(world.public.files.values())).sha256
