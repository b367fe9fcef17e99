"""Rules about hosts and ports that a test cannot listen on. No request is made."""

import pytest

from accelpin.models.urls import SafeUrl
from accelpin.network.credentials import Credentials
from accelpin.network.settings import NetworkSettings, origin_of


@pytest.mark.parametrize(
    ("index", "url", "is_sent"),
    [
        ("http://h.invalid/simple", "https://h.invalid/simple/a/", True),
        ("https://h.invalid/simple", "https://H.invalid:443/files/a.zip", True),
        ("https://h.invalid/simple", "http://h.invalid/simple/a/", False),
        ("http://h.invalid:8080/simple", "https://h.invalid/simple/a/", False),
        ("https://h.invalid/simple", "https://files.h.invalid/a.zip", False),
    ],
)
def test_where_an_indexs_credentials_go(tmp_path, index, url, is_sent):
    credentials = Credentials(NetworkSettings({"HOME": str(tmp_path)}))
    credentials.remember_index(SafeUrl.parse(index.replace("//", "//me:pw@")))

    assert bool(credentials.authorization(SafeUrl(url))) == is_sent
    assert bool(credentials.authorization_after_401(SafeUrl(url))) <= is_sent


@pytest.mark.parametrize(
    ("trusted", "url", "expected"),
    [
        ("[fd00::1]", "https://[fd00::1]:8443", True),
        ("[fd00::1]:8443", "https://[fd00::1]:8443", True),
        ("H.invalid:8443", "https://h.invalid:8443", True),
        ("h.invalid:8443", "https://h.invalid", False),
        ("invalid", "https://h.invalid", False),
    ],
)
def test_trusted_hosts(trusted, url, expected):
    assert NetworkSettings(trusted_hosts=(trusted,)).trusts(origin_of(SafeUrl(url))) == expected
