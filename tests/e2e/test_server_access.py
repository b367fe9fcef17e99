"""Trust, proxies, credentials and headers: the real pip gets the same settings and servers."""

import base64
import contextlib
import json
import re
import shlex
import socket
import ssl
import sys

import pip
import pytest
import trustme
from packaging.version import Version
from pytest_httpserver import HTTPServer
from werkzeug import Response

from accelpin import __version__
from tests.support.certificates import company_authority
from tests.support.index import Index

# An older pip has no system store on Python 3.9, and differs in several other details.
IS_REFERENCE_PIP = Version(pip.__version__) >= Version("26.3") and sys.version_info >= (3, 10)
ALPHA = ["alpha==1.0 (public)"]
KEYRING_PROGRAM = """#!/bin/sh
echo "$@" >>{log}
[ "$4" = "{service}" ] || exit 1
echo '{{"username": "me", "password": "pw"}}'
"""
OLD_KEYRING_PROGRAM = '#!/bin/sh\n[ "$1 $3" = "get me" ] || exit 2\necho pw\n'
KEYRING_MODULE = """
import types
print("a backend's greeting")
def get_credential(service, user):
    return types.SimpleNamespace(username="me", password="pw")
"""


def works_as_in_pip(world, arguments, works=True):
    """Resolve with both tools, and return accelpin's messages."""
    if IS_REFERENCE_PIP:
        result = world.pip("install", "--dry-run", *shlex.split(arguments))
        assert (result.returncode == 0) == works, result.stderr
    return world.plan(f"--no-cache-dir {arguments}", status=0 if works else 3).err


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def protect(index, credentials="me:pw", status=401):
    index.intercept = lambda request: (
        None if request.headers.get("Authorization") == basic(credentials) else Response("", status)
    )


def with_userinfo(url, userinfo):
    return url.replace("//", f"//{userinfo}@") if userinfo else url


def add_program(world, name, text):
    world.write(f"bin/{name}", text).chmod(0o755)
    world.environ["PATH"] = f"{world.folder / 'bin'}:{world.environ['PATH']}"


@contextlib.contextmanager
def tls_server(world, name, authority):
    """Serve with a certificate from `authority`, whose own is written to NAME.pem."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(world.folder / f"{name}.pem")
    with HTTPServer("127.0.0.1", ssl_context=context, threaded=True) as server:
        yield server


@pytest.fixture
def dead_url():
    """A port of this test's that refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def index(world):
    world.public.add("alpha 1.0")
    return world.public


class TestTrust:
    @pytest.mark.parametrize("variable", ["PIP_CERT", "REQUESTS_CA_BUNDLE"])
    def test_a_bundle_adds_to_the_systems_store(self, world, variable):
        with (
            tls_server(world, "company", company_authority()) as first,
            tls_server(world, "system", trustme.CA()) as second,
        ):
            mirror = Index(first, "mirror")
            mirror.add("alpha 1.0: beta")
            other = Index(second, "other")
            other.add("beta 1.0")
            arguments = f"-i {mirror.url} --extra-index-url {other.url} alpha"
            world.environ[variable] = "company.pem"
            assert "pass --cert" in works_as_in_pip(world, arguments, works=False)

            world.environ["SSL_CERT_FILE"] = "system.pem"
            works_as_in_pip(world, arguments)

    def test_an_authority_without_key_usage_in_the_systems_store(self, world):
        with tls_server(world, "system", company_authority()) as server:
            mirror = Index(server, "mirror")
            mirror.add("alpha 1.0")
            world.environ["SSL_CERT_FILE"] = "system.pem"

            works_as_in_pip(world, f"-i {mirror.url} alpha")

    def test_plain_http_to_another_host_is_named(self, world, index, server):
        """Only the proxy, which is our own server, is contacted."""
        url = re.sub(r"//[^/]+", "//mirror.invalid", index.url)
        arguments = f"--proxy {server.url_for('')} -i {url} alpha"

        assert "pass --trusted-host mirror.invalid" in world.plan(arguments).err
        assert "warning" not in works_as_in_pip(world, f"--trusted-host mirror.invalid {arguments}")


class TestProxies:
    def test_an_empty_proxy_turns_off_the_others(self, world, index, dead_url):
        world.environ["http_proxy"] = with_userinfo(dead_url, "me:s3cret")
        said = works_as_in_pip(world, "alpha", works=False)
        assert f"with the proxy {dead_url}" in said
        assert 'pass --proxy ""' in said
        assert "s3cret" not in said

        world.environ["PIP_PROXY"] = dead_url
        works_as_in_pip(world, "--proxy '' alpha")

    def test_an_empty_lower_case_variable_wins(self, world, index, dead_url):
        world.environ.update(HTTP_PROXY=dead_url, http_proxy="")

        works_as_in_pip(world, "alpha")

    def test_an_https_proxy_is_verified_with_the_bundle(self, world, dead_url):
        with tls_server(world, "company", trustme.CA()) as proxy:
            behind = Index(proxy, "behind")
            behind.add("alpha 1.0")
            url = re.sub(r"https://[^/]+", dead_url, behind.url)
            arguments = f"--proxy {proxy.url_for('')} -i {url} alpha"

            assert "pass --cert" in world.plan(arguments, status=3).err
            assert world.plan(f"--cert company.pem {arguments}").added == ALPHA

    def test_credentials_for_the_proxy(self, world, index, server):
        index.intercept = lambda request: (
            None
            if request.headers.get("Proxy-Authorization") == basic("me:p@ss")
            else Response("", 407)
        )
        proxy = server.url_for("")

        assert "credentials in its URL" in works_as_in_pip(
            world, f"--proxy {proxy} alpha", works=False
        )
        works_as_in_pip(world, f"--proxy {with_userinfo(proxy, 'me:p%40ss')} alpha")


class TestNetrc:
    @pytest.mark.parametrize(
        ("file", "text", "userinfo", "expected"),
        [
            (".netrc", "default login me password pw", "", "me:pw"),
            (".netrc", "machine 127.0.0.1 login me password pw", "me", "me:pw"),
            (".netrc", "machine 127.0.0.1 login me password old", "me:pw", "me:pw"),
            (".netrc", "machine 127.0.0.1 account me password pw", "", "me:pw"),
            (".netrc", "default login anonymous password x", "token", "token:"),
            ("_netrc", "machine 127.0.0.1\r\nlogin me\r\npassword pw\r\n", "", "me:pw"),
        ],
    )
    def test_as_in_pip(self, world, index, file, text, userinfo, expected):
        protect(index, expected)
        world.write(f"home/{file}", text)

        works_as_in_pip(world, f"--no-input -i {with_userinfo(index.url, userinfo)} alpha")

    def test_a_malformed_file_is_named_without_its_text(self, world, index):
        protect(index)
        world.write("home/.netrc", "machine 127.0.0.1 login me password two s3cret")

        said = works_as_in_pip(world, "--no-input alpha", works=False)

        assert "TMP/home/.netrc is ignored" in said
        assert "s3cret" not in said

    def test_beside_another_index_of_the_host(self, world, index, server):
        index.add("alpha 1.0: beta")
        protect(index)
        other = Index(server, "other")
        other.add("beta 1.0")
        protect(other, "you:other")
        world.write("home/.netrc", "machine 127.0.0.1 login me password pw")
        url = with_userinfo(other.url, "you:other")

        works_as_in_pip(world, f"--no-input --extra-index-url {url} alpha")

        assert {r.headers["Authorization"] for r in index.requests} == {basic("me:pw")}


class TestKeyring:
    @pytest.fixture
    def log(self, world, index):
        protect(index)
        log = world.folder / "keyring.log"
        add_program(world, "keyring", KEYRING_PROGRAM.format(log=log, service=f"{index.url}/"))
        return log

    @pytest.mark.parametrize(
        ("options", "userinfo", "works"),
        [
            ("", "me", True),
            ("", "", True),
            ("--no-input --keyring-provider subprocess", "", True),
            ("--no-input", "me", False),
            ("--keyring-provider disabled", "me", False),
            ("", "me:wrong", False),
        ],
    )
    def test_the_command(self, world, index, log, options, userinfo, works):
        url = with_userinfo(index.url, userinfo)

        said = works_as_in_pip(world, f"{options} -i {url} alpha", works)

        assert log.exists() == works
        assert ("--keyring-provider subprocess" in said) == (options == "--no-input")

    def test_it_is_asked_once_for_an_index(self, world, index, log):
        index.add("app 1.0: alpha | beta", "beta 1.0")

        assert len(world.install("app").added) == 3
        assert len(log.read_text().splitlines()) == 1
        assert sum("Authorization" not in request.headers for request in index.requests) == 1

    def test_a_command_before_version_25(self, world, index):
        protect(index)
        add_program(world, "keyring", OLD_KEYRING_PROGRAM)

        assert world.plan(f"-i {with_userinfo(index.url, 'me')} alpha").added == ALPHA

    def test_the_module_in_the_target(self, world, index):
        protect(index)
        world.write("keyring.py", "raise SystemExit('a file of the project')")
        (world.site / "keyring.py").write_text(KEYRING_MODULE)

        works_as_in_pip(world, "alpha")


class TestExtraIndexFailures:
    """pip goes on to the public package after each of these."""

    @pytest.fixture
    def extra(self, world, index, server):
        extra = Index(server, "extra")
        extra.add("alpha 2.0")
        return extra

    @pytest.mark.parametrize("status", [400, 401, 410, 429, 500, 200])
    def test_they_stop_the_run(self, world, extra, status):
        extra.answer(status, "<title>Sign in</title>")

        assert extra.url in world.plan(f"--extra-index-url {extra.url} alpha", status=3).err

    def test_403_for_a_wrong_password_stops_the_run(self, world, extra):
        protect(extra, status=403)
        url = with_userinfo(extra.url, "me:old")

        said = world.plan(f"--extra-index-url {url} alpha", status=3).err

        assert "did not accept the credentials" in said

    @pytest.mark.parametrize("userinfo", ["", "me:pw"])
    def test_403_for_an_unknown_package_is_a_warning(self, world, extra, userinfo):
        extra.intercept = lambda request: Response("", 403 if "alpha" in request.path else 200)

        result = world.plan(f"--extra-index-url {with_userinfo(extra.url, userinfo)} alpha")

        assert result.added == ALPHA
        assert "answered 403" in result.err

    def test_that_answer_is_remembered_for_offline(self, world, extra):
        extra.answer(403)
        world.plan(f"--extra-index-url {extra.url} alpha")

        assert world.plan(f"--offline --extra-index-url {extra.url} alpha").added == ALPHA


class TestHeaders:
    def test_a_server_that_answers_only_pip(self, world, index, server):
        """devpi does so at an index's plain URL."""
        private = Index(server, "private")
        private.add("alpha 2.0")
        private.intercept = lambda request: (
            None if request.user_agent.string.startswith("pip/") else Response("", 404)
        )
        world.environ["PIP_USER_AGENT_USER_DATA"] = "team\nä"

        assert world.plan(f"--extra-index-url {private.url} alpha").added == ["alpha==2.0 (public)"]
        data = json.loads(private.requests[0].user_agent.string.partition(" ")[2])
        assert data["installer"] == {"name": "accelpin", "version": __version__}
        assert data["user_data"] == "team\nä"

    def test_an_upgrade_asks_caching_proxies_for_a_fresh_page(self, world, index):
        world.plan("alpha")
        world.plan("-U alpha")

        pages = [request for request in index.requests if "/simple/" in request.path]
        assert [page.headers.get("Cache-Control") for page in pages] == [None, "max-age=0"]


class TestPages:
    def serve(self, index, body, media_type="text/html"):
        headers = {"Cache-Control": "max-age=600"}
        index.intercept = lambda request: (
            Response(body, 200, headers, content_type=media_type)
            if "/simple/" in request.path
            else None
        )

    def test_a_link_in_a_comment_is_ignored(self, world, index):
        links = [f'<a href="{index.add(f"alpha {n}.0")}">alpha</a>' for n in (1, 2)]
        self.serve(index, "{}<!-- {} -->".format(*links))

        assert world.plan("alpha").added == ALPHA

    def test_the_charset_in_the_header(self, world, index):
        body = f'<a href="{index.add("alpha 1.0")}">alpha</a>'.encode("utf-16")
        self.serve(index, body, "text/html; charset=UTF-16")

        works_as_in_pip(world, "alpha")

    @pytest.mark.parametrize("as_json", [True, False])
    @pytest.mark.parametrize(("version", "warnings"), [("1.4", 0), ("1.10", 1)])
    def test_a_later_minor_api_version(self, world, index, as_json, version, warnings):
        urls = [index.add("alpha 1.0: beta"), index.add("beta 1.0")]
        if as_json:
            page = {"meta": {"api-version": version}, "files": [{"url": url} for url in urls]}
            self.serve(index, json.dumps(page), "application/vnd.pypi.simple.v1+JSON")
        else:
            meta = f'<meta name="pypi:repository-version" content="{version}">'
            self.serve(index, meta + "".join(f'<a href="{url}"></a>' for url in urls))

        for _ in ("cold", "warm"):
            said = world.plan("alpha").err
            assert said.count(f"[newer-api]: PUBLIC uses version {version}") == warnings
