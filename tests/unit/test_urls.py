import pytest

from accelpin.models.urls import SafeUrl, redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-i https://me:p@ss@host/simple", "-i https://****@host/simple"),
        ("https://token@host/", "https://****@host/"),
        ("https://me:a/b@host/", "https://****@host/"),
        ("https://host/a.whl?sig=1&t=2#sha256=3", "https://host/a.whl?sig=****&t=****#sha256=3"),
        ("https://me:a#b@host/", "https://****@host/"),
        ("-i me:secret@host/simple", "-i ****@host/simple"),
        ("(https://host/a?token), x", "(https://host/a?****), x"),
        ("git+https://host/a.git@v1", "git+https://host/a.git@v1"),
        ("git+https://host:8443/a.git@v1", "git+https://host:8443/a.git@v1"),
    ],
)
def test_redact(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "login", ["me:secret", "secret", "me:secret#1", "me:secret/#", "me:secret@"]
)
def test_a_url_shows_no_secret(login):
    url = SafeUrl.parse(f"https://{login}@host/a?token=secret&secret")

    assert url.userinfo == login
    assert "secret" not in f"{url} {url!r}"


@pytest.mark.parametrize(
    ("other", "expected"),
    [("/whl/cpu/a.whl", True), ("/whl/cpu-x/a.whl", False), ("/whl/cpu/%2e%2e/cu121/a.whl", False)],
)
def test_holds(other, expected):
    assert SafeUrl("https://host/whl/cpu").contains(SafeUrl(f"https://host{other}")) is expected
