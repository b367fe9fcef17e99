"""Indexes, folders, the network and the cache."""

import base64
import re
import shutil
import socket
import ssl

import pytest
import trustme
from pytest_httpserver import HTTPServer
from werkzeug import Response

from tests.support.archives import Package
from tests.support.index import File, Index
from tests.support.world import MUSA, PLUGIN, TORCH

WHEEL = "alpha-1.0-py3-none-any.whl"
BIG = {"alpha/padding": bytes(300_000)}


def closed_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        (404, 1, "has no torch"),
        (401, 3, "no credentials were sent"),
        (403, 3, "403 Forbidden"),
        (500, 3, "500 Internal Server Error"),
        ("portal", 3, "a page titled 'Hotel Wi-Fi'"),
        ("form", 3, "a page that says 'Sign in'"),
        ("down", 3, "refused"),
    ],
)
def test_a_failing_vendor_is_never_a_fallback(musa, answer, status, said):
    musa.public.add("lib 2.0: torch", "lib 1.0")
    source = f"http://127.0.0.1:{closed_port()}/" if answer == "down" else musa.vendor.url
    if answer in ("portal", "form"):
        title = "<title>Hotel Wi-Fi</title>" * (answer == "portal")
        musa.vendor.answer(200, f"{title}<a href='/login?next=torch'>Sign in</a>")
    elif answer != "down":
        musa.vendor.answer(answer)

    assert said in musa.install(f"--source musa={source} lib", status).err
    assert musa.public.asked() == ["lib"]


def test_a_failing_public_index_is_not_an_empty_one(world):
    world.wheel("alpha 0.1")
    world.public.answer(503)

    assert "503" in world.install("-f wheels alpha", status=3).err


def test_a_missing_file_does_not_lead_to_an_older_one(world):
    world.public.add("alpha 0.9", "alpha 1.0")
    world.public.intercept = lambda request: Response("", 404) if WHEEL in request.path else None

    assert "404" in world.install("alpha", status=3).err


def test_retries(world):
    world.public.add("alpha 1.0")
    answers = [Response("", 503), Response("", 429, {"Retry-After": "1"})]
    world.public.intercept = lambda request: answers.pop() if answers else None

    assert world.plan("--retries 2 alpha").added == ["alpha==1.0 (public)"]


def test_a_long_retry_after_is_not_waited_for(world):
    world.public.answer(429, **{"Retry-After": "3600"})

    assert "a pause of 3600 s" in world.plan("--retries 5 alpha", status=3).err


@pytest.mark.parametrize("as_json", [True, False])
@pytest.mark.parametrize(
    ("sidecars", "ranges", "kinds"),
    [(True, True, {"metadata"}), (False, True, {"range"}), (False, False, {"file"})],
)
def test_metadata_costs_as_little_as_the_index_allows(world, as_json, sidecars, ranges, kinds):
    world.public.json, world.public.sidecars, world.public.ranges = as_json, sidecars, ranges
    world.public.add("alpha 1.0: beta", files=BIG)
    world.public.add("beta 1.0")
    world.public.add("beta 2.0", yanked="")
    world.public.add("beta 3.0", requires_python="<3")

    assert world.plan("alpha").added == ["alpha==1.0 (public)", "beta==1.0 (public)"]
    assert {kind for kind, name in world.public.log if name.startswith(WHEEL)} == kinds
    world.install("alpha")
    assert world.public.asked("file").count(WHEEL) == 1


def test_an_advertised_metadata_file_may_be_missing(world):
    world.public.add("alpha 1.0")
    world.public.files[WHEEL].metadata = None

    assert world.plan("alpha").added == ["alpha==1.0 (public)"]


@pytest.mark.parametrize("bad", ["beta>=1.0.*", "beta>=1.0.*; extra == 'x'", "free text"])
def test_bad_metadata_rules_out_only_that_file(world, bad):
    world.public.add("alpha 1.0", f"alpha 2.0: {bad}")

    result = world.plan("alpha")

    assert result.added == ["alpha==1.0 (public)"]
    assert "warning[bad-metadata]: alpha-2.0" in result.err


def test_a_wrong_index_hash(world):
    world.public.add("alpha 1.0")
    world.public.files[WHEEL].sha256 = "a" * 64

    assert f"expected sha256:{'a' * 64}" in world.install("alpha", status=3).err


def test_a_damaged_archive(world):
    world.public.put("alpha", WHEEL, b"not a zip", b"Name: alpha\nVersion: 1.0\n")

    assert "error[bad-archive]" in world.install("alpha", status=3).err


def test_a_wheel_cannot_write_outside(world):
    path = world.wheel("alpha 1.0", files={"../../escaped.py": ""})

    assert "would be installed outside" in world.install(str(path), status=3).err


@pytest.mark.parametrize("kind", ["flat page", "folder", "tree", "file URL"])
def test_kinds_of_source(world, kind):
    world.vendor.add(TORCH, PLUGIN)
    for text in (TORCH, PLUGIN):
        world.wheel(text, f"wheels/{text.split()[0]}" if kind == "tree" else "wheels")
    places = {
        "flat page": f"{world.vendor.root}/flat/",
        "file URL": (world.folder / "wheels").as_uri(),
    }

    assert len(world.plan(f"--source musa={places.get(kind, 'wheels')} torch").added) == 2


def test_a_missing_folder_is_an_error_for_a_source_and_a_warning_for_links(musa):
    musa.public.add("alpha 1.0")

    assert "No such file" in musa.plan("--source musa=absent torch", status=3).err
    assert "is ignored" in musa.plan("-f absent alpha").err


def test_other_indexes_serve_only_unpinned_names(musa, server):
    extra = Index(server, "extra")
    extra.add("torch 2.11.0+musa5.2.0", "alpha 2.0")
    musa.public.add("alpha 1.0")
    musa.write("r.txt", f"--extra-index-url {extra.url}\ntorch\nalpha")

    assert musa.plan("-r r.txt").added[:2] == [
        "alpha==2.0 (public)",
        "torch==2.9.1+musa5.2.0 (musa)",
    ]
    assert extra.asked() == ["alpha"]


def test_a_file_cannot_redirect_what_public_means_for_a_pinned_name(musa, server):
    other = Index(server, "other")
    musa.write("r.txt", f"-i {other.url}\ntriton")

    assert musa.plan("--source triton=public -r r.txt").added == ["triton==3.5.1 (public)"]
    assert other.log == []


def test_the_vendors_index_in_pips_settings_serves_no_ordinary_package(musa):
    musa.vendor.add("alpha 2.0")
    musa.public.add("alpha 1.0")
    musa.environ["PIP_EXTRA_INDEX_URL"] = f"{musa.vendor.url} https://pypi.ngc.nvidia.com"

    assert musa.plan("alpha").added == ["alpha==1.0 (public)"]


def test_no_index(musa):
    musa.wheel("alpha 1.0")

    assert musa.plan("--no-index -f wheels alpha").added == ["alpha==1.0 (public)"]
    assert "cannot be used with --no-index" in musa.plan("--no-index torch", status=3).err
    assert musa.public.log == musa.vendor.log == []


def test_remote_requirements_file(world, server):
    world.public.add("alpha 1.0")
    server.expect_request("/reqs/a.txt").respond_with_data("-r b.txt")
    server.expect_request("/reqs/b.txt").respond_with_data("alpha")

    assert world.plan(f"-r {server.url_for('/reqs/a.txt')}").added == ["alpha==1.0 (public)"]


class TestCache:
    def test_a_fresh_page_is_reused_until_an_upgrade(self, world):
        world.public.max_age = 600
        world.public.add("alpha 1.0")
        world.plan("alpha")
        world.public.add("alpha 2.0")
        world.public.log.clear()

        assert world.plan("alpha").added == ["alpha==1.0 (public)"]
        assert world.public.log == []
        assert world.plan("-U alpha").added == ["alpha==2.0 (public)"]

    @pytest.mark.parametrize("hashes", [True, False])
    def test_offline(self, world, hashes):
        world.public.hashes = hashes
        world.public.add("alpha 1.0")
        assert "--offline forbids" in world.install("--offline alpha", status=3).err
        world.install("alpha")
        world.public.log.clear()

        assert world.install("--offline --force-reinstall alpha").added == ["alpha==1.0 (public)"]
        assert world.public.log == []

    def test_damage_heals(self, world):
        world.public.max_age = 600
        world.public.add("alpha 1.0")
        world.install("alpha")
        for path in (world.folder / "cache").rglob("*"):
            if path.is_file():
                path.write_bytes(path.read_bytes()[:-2] + b"xx")

        assert world.install("--force-reinstall alpha").added == ["alpha==1.0 (public)"]

    def test_a_file_without_a_hash_is_asked_about_again(self, world):
        world.public.hashes = False
        world.public.add("alpha 1.0")
        world.install("alpha")
        world.public.add("alpha 1.0", files={"alpha/new.py": ""})

        world.install("--force-reinstall alpha")

        assert (world.site / "alpha/new.py").exists()

    def test_none(self, world):
        world.public.add("alpha 1.0")
        world.install("--no-cache-dir alpha")

        assert not (world.folder / "cache").exists()

    def test_unusable(self, world):
        world.public.add("alpha 1.0")

        assert "continuing without it" in world.plan("--cache-dir host.toml alpha").err


class TestLogins:
    SECRET = "s3cr@t"

    def guard(self, index):
        expected = "Basic " + base64.b64encode(f"me:{self.SECRET}".encode()).decode()
        index.add("alpha 1.0")
        index.intercept = lambda request: (
            None if request.headers.get("Authorization") == expected else Response("", 401)
        )

    def test_from_the_url_and_stored_nowhere(self, world):
        self.guard(world.public)
        url = world.public.url.replace("//", f"//me:{self.SECRET}@")
        direct = url.replace("simple", f"files/{WHEEL}?token=s3cr")
        world.write("r.txt", f"--idnex-url {url}")

        results = [
            world.install(f"-v -i {url} --report report.json alpha"),
            world.install(f"-v --report direct.json 'alpha @ {direct}'"),
            world.install(f"-i {url} absent", status=1),
            world.install("-r r.txt", status=2),
        ]

        assert not [result for result in results if "s3cr" in result.out + result.err]
        files = (p for p in world.folder.rglob("*") if p.is_file() and not p.is_symlink())
        assert [p.name for p in files if b"s3cr" in p.read_bytes()] == ["r.txt"]

    @pytest.mark.parametrize("login", ["me:s3cret", "s3cret", "me:${TOKEN}"])
    def test_in_no_output_argument_or_file(self, world, login):
        """Every Python and git that is started logs its arguments."""
        world.environ["TOKEN"] = "s3cret"
        world.environ["PATH"] = f"{world.folder / 'bin'}:{world.environ['PATH']}"
        logger = f'#!/bin/sh\necho "$@" >>{world.folder}/argv\nexec {shutil.which("git")} "$@"'
        world.write("bin/git", logger).chmod(0o755)
        log = f"open('{world.folder}/argv', 'a')"
        hook = f"import sys; print(open('/proc/self/cmdline').read(), file={log})"
        (world.site / "log.pth").write_text(hook)
        root = world.public.root.replace("//", f"//{login}@")
        world.public.add(f"alpha 1.0: beta @ {world.public.add('beta 1')}")
        world.public.add_sdist("ext 1.0")
        world.public.files["s3cret/x-1-py3-none-any.whl"] = File("", Package("x", "1").wheel()[1])
        lines = [
            f"-i {root}/simple",
            "alpha",
            "ext",
            f"{root}/files/${{TOKEN}}/x-1-py3-none-any.whl",
        ]
        world.write("r.txt", "\n".join(lines))
        world.write("git.txt", f"g @ git+{root}/g.git?key=s3cret")

        results = [
            world.install("-vv --log log --report report.json -r r.txt"),
            world.install(f"-vv --proxy {root} -r git.txt", 3),
            world.run(f"lock {MUSA} -v -r r.txt -o lock.txt"),
            world.run(f"download {MUSA} -v -r r.txt -d out"),
            world.run(f"check {MUSA} --resolve --format sarif r.txt git.txt", None),
            world.run(f"explain {MUSA} -v x -r r.txt"),
            world.run("undo --dry-run -v"),
        ]

        assert not [result for result in results if "s3cr" in result.out + result.err]
        files = (p for p in world.folder.rglob("*") if p.is_file() and not p.is_symlink())
        assert {p.name for p in files if b"s3cr" in p.read_bytes()} <= {"r.txt", "git.txt"}
        assert "clone" in (world.folder / "argv").read_text()

    def test_from_netrc(self, world):
        self.guard(world.public)
        world.write("home/.netrc", f"machine 127.0.0.1 login me password {self.SECRET}")

        assert world.plan("alpha").added == ["alpha==1.0 (public)"]

    def test_from_the_keyring(self, world):
        self.guard(world.public)
        world.write("bin/keyring", f"#!/bin/sh\necho '{self.SECRET}'\n").chmod(0o755)
        world.environ["PATH"] += f":{world.folder / 'bin'}"
        url = world.public.url.replace("//", "//me@")

        assert world.plan(f"--keyring-provider subprocess -i {url} alpha").added

    def test_not_sent_on_to_another_port(self, world):
        with HTTPServer("127.0.0.1", threaded=True) as other:
            mirror = Index(other, "mirror")
            mirror.add("alpha 1.0")
            world.public.answer(302, Location=f"{mirror.url}/alpha/")

            assert world.plan(f"-i {world.public.url.replace('//', '//me:pw@')} alpha").added
        assert [r.headers.get("Authorization") for r in mirror.requests] == [None, None]


def test_certificates(world):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(world.folder / "ca.pem")
    with HTTPServer("127.0.0.1", ssl_context=context, threaded=True) as server:
        secure = Index(server, "secure")
        secure.add("alpha 1.0")
        command = f"-i {secure.url} --no-cache-dir alpha"

        assert "pass --cert" in world.plan(command, status=3).err
        assert world.plan(f"--trusted-host 127.0.0.1 {command}").added
        world.environ["PIP_CERT"] = "ca.pem"
        assert world.plan(command).added

        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
        client = authority.issue_cert("me@host.invalid").private_key_and_cert_chain_pem
        client.write_to_path(world.folder / "me.pem")
        world.plan(command, status=3)
        assert world.plan(f"--client-cert me.pem {command}").added


def test_proxies(world, server):
    """The proxy is our own server, which serves by path whatever the host."""
    world.public.add("alpha 1.0")
    behind = re.sub(r":\d+", f":{closed_port()}", world.public.url)
    world.environ["http_proxy"] = server.url_for("")
    assert world.plan(f"-i {behind} alpha").added == ["alpha==1.0 (public)"]

    world.environ["NO_PROXY"] = "fd00::/8,[::1],127.0.0.0/8"
    assert "refused" in world.plan(f"-i {behind} alpha", status=3).err
