"""How a page that cannot be read ends a run, and which parsers a run imports."""

import subprocess

import pytest
from werkzeug import Response

VERSION_2_HTML = '<meta name="pypi:repository-version" content="2.0"><a href="torch-1.zip">'
VERSION_2_JSON = '{"meta": {"api-version": "2.0"}, "files": []}'
REFUSAL = "the page uses version 2.0 of the Simple Repository API"


@pytest.mark.parametrize(
    ("body", "media_type"),
    [(VERSION_2_HTML, "text/html"), (VERSION_2_JSON, "application/vnd.pypi.simple.v1+json")],
)
def test_a_later_api_version_is_never_a_fallback(musa, body, media_type):
    musa.vendor.intercept = lambda request: Response(body, content_type=media_type)

    result = musa.install("torch", status=3)

    assert REFUSAL in result.err
    assert "upgrade accelpin" in result.err
    assert musa.public.log == []


@pytest.mark.parametrize(
    ("body", "cause"), [(VERSION_2_HTML, REFUSAL), ('<base href="//[">', "has an invalid URL")]
)
def test_an_unreadable_page_on_disk(world, body, cause):
    world.write("wheels/index.html", body)

    result = world.plan("--no-index -f wheels alpha", status=3)

    assert "cannot read TMP/wheels/index.html" in result.err
    assert cause in result.err


@pytest.mark.parametrize(("as_json", "parser"), [(True, "msgspec"), (False, "selectolax")])
def test_a_warm_run_imports_no_parser(world, as_json, parser):
    world.public.json = as_json
    world.public.max_age = 600
    world.public.add("alpha 1.0")
    world.environ["PYTHONPROFILEIMPORTTIME"] = "1"

    def imported():
        process = world.spawn("install --dry-run --accel cpu alpha", stderr=subprocess.PIPE)
        log = process.communicate()[1].decode()
        assert process.returncode == 0, log
        return {name for name in ("httpx", "msgspec", "selectolax") if f" {name}\n" in log}

    assert imported() == {"httpx", parser}
    assert imported() == set()


def test_a_cookie_is_sent_back_to_its_server(world):
    world.public.add("alpha 1.0")

    def start_session(request):
        if request.cookies.get("session") != "1":
            return Response("", 302, {"Location": request.path, "Set-Cookie": "session=1; Path=/"})
        return None

    world.public.intercept = start_session

    assert world.plan("alpha").added == ["alpha==1.0 (public)"]
