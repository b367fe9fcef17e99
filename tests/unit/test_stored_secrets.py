"""A run's secrets reach neither the cache nor the keyring command."""

import contextlib
import json
import os
from urllib.parse import quote

import pytest
from packaging.utils import canonicalize_name
from werkzeug import Response

from accelpin.cache.store import Cache
from accelpin.index.listings import Listings
from accelpin.index.metadata import WheelReader
from accelpin.index.pages import PageParser
from accelpin.models.errors import OperationError
from accelpin.models.files import IndexLayout, IndexLocation, Source
from accelpin.models.secrets import Secrets
from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient
from accelpin.network.download import Downloads
from accelpin.network.settings import NetworkSettings
from tests.support.index import Index

TOKEN = "t0ken-of-this-run"


def secrets_of(value):
    secrets = Secrets()
    secrets.add_variable("INDEX_TOKEN", value)
    return secrets


def client_for(root, secret=TOKEN, **options):
    secrets = secrets_of(secret)
    settings = NetworkSettings(retries=0, secrets=secrets, **options)
    return contextlib.closing(NetworkClient(settings, Cache(root, secrets), print))


def stored(root, area=""):
    return [path for path in (root / "v1" / area).rglob("*") if path.is_file()]


@pytest.fixture(autouse=True)
def clear_server(server):
    yield
    server.clear()


@pytest.mark.parametrize("secret", [TOKEN, 'a"b\\c/d+e', "密码密码密码\U0001f511"])
def test_an_entry_with_a_secret_is_not_stored(tmp_path, secret):
    cache = Cache(tmp_path, secrets_of(secret))

    cache.store("a", f"https://h/{secret}/", 1)
    cache.store("a", f"https://h/{quote(secret, safe='')}/", 1)
    cache.store("a", "value", {"etag": [secret]})
    cache.store("a", "line", 1, [json.dumps(secret).replace("/", "\\/")])

    assert stored(tmp_path) == []
    assert cache.partial(f"https://h/{secret}/") is None


def test_a_refused_value_does_not_leave_the_earlier_one(tmp_path):
    cache = Cache(tmp_path, secrets_of(TOKEN))
    cache.store("a", "key", "old")
    assert cache.load("a", "key") == "old"

    cache.store("a", "key", TOKEN)

    assert cache.load("a", "key") is None


def test_secrets_belong_to_one_run(tmp_path):
    with_secret = Cache(tmp_path, secrets_of(TOKEN))

    Cache(tmp_path).store("a", "key", TOKEN)

    assert with_secret.load("a", "key") == TOKEN


@pytest.mark.parametrize("as_json", [True, False])
@pytest.mark.parametrize(("name", "pages"), [("public", 1), (TOKEN, 0)])
def test_a_token_in_the_path_keeps_only_the_page_out(tmp_path, server, as_json, name, pages):
    index = Index(server, name)
    index.json = as_json
    index.add("alpha 1.0")
    source = Source("s", (IndexLocation(SafeUrl(index.url), IndexLayout.INDEX),))

    with client_for(tmp_path) as client:
        listings = Listings(client, PageParser(["py3-none-any"]))
        (file,) = listings.of(canonicalize_name("alpha"), source).files
        assert WheelReader(client, Downloads(client)).metadata(file).name == "alpha"

    assert len(stored(tmp_path, "pages")) == pages
    assert len(stored(tmp_path, "metadata")) == 1
    assert not [path for path in stored(tmp_path) if TOKEN.encode() in path.read_bytes()]


@pytest.mark.parametrize(("name", "content"), [("a.zip", TOKEN), (f"{TOKEN}.zip", "data")])
def test_a_download_with_a_secret_lasts_only_for_the_run(tmp_path, server, name, content):
    server.expect_request(f"/{name}").respond_with_data(content)

    with client_for(tmp_path) as client:
        download = Downloads(client).get(SafeUrl(server.url_for(name)), None)
        assert (download.path.name, download.path.read_text()) == (name, content)

    assert stored(tmp_path, "files") == stored(tmp_path, "incoming") == []


@pytest.mark.parametrize(("middle", "is_kept"), [("harmless", True), (TOKEN, False)])
def test_a_partial_download_is_kept_unless_it_has_a_secret(tmp_path, server, middle, is_kept):
    chunks = [b"x" * 70_000 + middle[:4].encode(), middle[4:].encode() + b"x" * 10]
    headers = {"Content-Length": "1000000"}
    server.expect_request(f"/{TOKEN}/a.zip").respond_with_handler(
        lambda request: Response(iter(chunks), headers=headers)
    )

    with client_for(tmp_path, timeout=2) as client, pytest.raises(OperationError) as caught:
        Downloads(client).get(SafeUrl(server.url_for(f"{TOKEN}/a.zip")), None)

    assert bool(stored(tmp_path, "incoming")) == is_kept
    assert bool(caught.value.findings[0].details) == is_kept


@pytest.mark.parametrize(
    ("user", "path", "services"),
    [("me", "simple", ["URL/", "URL", "HOST"]), ("me", TOKEN, ["HOST"]), (TOKEN, "simple", [])],
)
def test_the_keyring_command_gets_no_secret(tmp_path, server, user, path, services):
    log = tmp_path / "log"
    log.touch()
    program = tmp_path / "keyring"
    program.write_text(f'#!/bin/sh\necho "$@" $INDEX_TOKEN $OTHER >>{log}\nexit 1\n')
    program.chmod(0o755)
    environ = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}", "INDEX_TOKEN": TOKEN, "OTHER": "kept"}
    server.expect_request(f"/{path}").respond_with_data("", 401)
    url = server.url_for(path)

    client = client_for(tmp_path, environ=environ, keyring_provider="subprocess")
    with client as opened, pytest.raises(OperationError, match="401"):
        index = SafeUrl.parse(url.replace("//", f"//{user}@"))
        opened.remember(index)
        opened.read(index, 100)

    names = {"URL/": f"{url}/", "URL": url, "HOST": f"127.0.0.1:{server.port}"}
    assert log.read_text().splitlines() == [
        f"--mode=creds --output=json get {names[name]} me kept" for name in services
    ]
