"""Index pages are read as the JSON, HTML and Simple Repository API standards say."""

import html
import json
import random

import pytest

from accelpin.index.pages import NotAnIndex, PageParser
from accelpin.index.parsed_page import as_lines, from_lines, listing_of, may_be_stored
from accelpin.index.simple_api import UnsupportedApiVersion
from accelpin.models.errors import OperationError
from accelpin.models.urls import SafeUrl

TAGS = ["cp311-cp311-linux_x86_64", "py3-none-any"]
ENDINGS = [*(f"-{tag}.whl" for tag in TAGS), "-cp38-cp38-win32.whl", "-7-py3-none-any.whl", ".zip"]
ODD = [
    {"yanked": 'see },{"url":"a-9.zip"},{'},
    {"yanked": "ends in },{"},
    {"yanked": "naïve\n\\"},
    {"_mirrors": [{"url": "a-8.zip"}, {"url": "a-7.zip"}]},
    {"_notes": [{"a": 1}, {"b": 2}]},
    {"provenance": {"url": "a-6.zip"}},
]


def compact(files, before=(), **more):
    return json.dumps({"_before": before, "files": files, **more}, separators=(",", ":"))


def parse(text):
    data = text.encode(errors="surrogateescape")
    media_type = "text/html" if text.lstrip("\ufeff").startswith("<") else "json"
    return PageParser(TAGS).page(data, media_type, SafeUrl("https://h/simple/a/"), "a")


def listing_in(text):
    """Also serialize the page and read it back, as the cache does."""
    page = from_lines("\n".join(as_lines(parse(text))).split("\n"))
    return listing_of("a", "public", [page], PageParser(TAGS).tag_priority)


def filenames(text):
    return [file.filename for file in listing_in(text).files]


def read(text):
    listing = listing_in(text)
    files = [(f.url.address, f.tag_priority, f.build, f.yanked, f.hash) for f in listing.files]
    return files, listing.incompatible_versions, listing.incompatible_tags


def random_entry(rng):
    name = f"{rng.choice('aaaAb')}-{rng.randint(1, 4)}{rng.choice(['', '%2Bx'])}"
    url = f"{rng.choice(['', '../f/', 'https://f/'])}{name}{rng.choice(ENDINGS)}"
    odd = rng.choice(ODD) if rng.random() < 0.1 else {}
    return {"hashes": {"sha256": f"{rng.getrandbits(256):064x}"}, "url": url, **odd}


def anchor(entry):
    yanked = f' data-yanked="{html.escape(entry["yanked"])}"' if "yanked" in entry else ""
    return f'<a href="{entry["url"]}#sha256={entry["hashes"]["sha256"]}"{yanked}>a</a>'


def test_a_page_says_the_same_however_it_is_formatted():
    rng = random.Random(0)
    for _ in range(1000):
        files = [random_entry(rng) for _ in range(rng.randint(0, 9))]
        more = {"_other": [random_entry(rng), random_entry(rng)]} if rng.random() < 0.1 else {}
        expected = read(json.dumps({"files": files}, indent=1))

        assert read(compact(files, **more)) == expected
        assert read(compact(files, [{"a": 1}, {"b": 2}], **more)) == expected
        assert read(compact(files).replace("/", "\\/")) == expected
        assert (
            read("\ufeff" + json.dumps({"files": files}, indent=1).replace("\n", "\r\n"))
            == expected
        )
        assert read("<!DOCTYPE html>" + "".join(map(anchor, files))) == expected


def test_a_page_that_is_cut_off_is_no_shorter_list():
    text = compact([{"url": f"a-{n}.zip"} for n in range(5)])
    for length in range(len(text)):
        with pytest.raises(NotAnIndex):
            parse(text[:length])


@pytest.mark.parametrize(
    ("damage", "expected", "message"),
    [
        ('"hashes":7', OperationError, "its entry for a 2 is malformed"),
        ('"hashes":{', NotAnIndex, "not the JSON of a package index"),
        ('"yanked":"two\nlines"', NotAnIndex, "not the JSON of a package index"),
    ],
)
def test_a_malformed_entry_is_not_skipped(damage, expected, message):
    text = compact([{"url": f"a-{n}.zip", "size": n} for n in range(5)]).replace('"size":2', damage)

    with pytest.raises(expected, match=message):
        read(text)


@pytest.mark.parametrize("url", ["a-2.zip?token=s3", "https://me:s3@f/a-2.zip"])
def test_a_page_with_a_secret_is_not_stored(url):
    files = [{"url": "a-1.zip", "yanked": "ask me@h?"}, {"url": "a-3.zip"}, {"url": "a-4.zip"}]
    text = compact([files[0], {"url": url}, *files[1:]])

    assert may_be_stored(parse(compact(files)))
    assert not may_be_stored(parse(text))
    assert not may_be_stored(parse(text.replace("?t", "\\u003ft").replace("@f", "\\u0040f")))


@pytest.mark.parametrize("text", ["{}", "[]", '{"files":{}}', '{"files":[{}]}', '{"files":[7]}'])
def test_other_json_is_not_an_empty_page(text):
    with pytest.raises(NotAnIndex):
        parse(text)


@pytest.mark.parametrize(
    "outside",
    [
        "<!-- {} -->",
        "<script>document.write('{}')</script>",
        "<style>/* {} */</style>",
        "<textarea>{}</textarea>",
        "<p title='{}'>",
    ],
)
def test_text_that_only_looks_like_markup_is_ignored(outside):
    markup = '<base href="/other/"><a href="a-9.zip">a</a>'
    (file,) = listing_in(outside.format(markup) + '<a href="a-1.zip">a</a>').files

    assert file.url.address == "https://h/simple/a/a-1.zip"


@pytest.mark.parametrize(
    "text",
    [
        "<A HREF=a-2.zip>x</A><a\nhref = 'a-1.zip'/>",
        "<ul><li><a href=a-2.zip>x\n<li>\n<a href=a-1.zip>y\n<li>end",
        '<a title=" href=a-9.zip" href=" a&#45;2.zip " href=a-8.zip><a href="a-1.zip"><a href><a>',
        "<html><body><a href=a-2.zip>x</a></body></html><a href=a-1.zip>y</a>",
        "\ufeff<p>\udcff\0<a title='\udcff' href=a-2.zip>\udcfe</a><a href=a-1.zip>y</a>",
        "<div>" * 3000 + "<a href=a-2.zip>x</a><a href=a-1.zip>y</a>",
    ],
    ids=["case", "unclosed", "attributes", "after the end", "not UTF-8", "deep"],
)
def test_untidy_html_lists_each_file_once(text):
    assert filenames(text) == ["a-2.zip", "a-1.zip"]


def test_only_the_first_base_counts():
    (file,) = listing_in('<base><base href="/one/"><base href="two/"><a href="a-1.zip">').files

    assert file.url.address == "https://h/one/a-1.zip"


@pytest.mark.parametrize(
    ("attributes", "field", "expected"),
    [
        ("", "yanked", None),
        ("data-yanked", "yanked", ""),
        ('data-yanked="a &amp;lt; b"', "yanked", "a &lt; b"),
        ('data-requires-python=">=3.9,&lt;4"', "requires_python", ">=3.9,<4"),
        ("", "metadata_file", None),
        ("data-core-metadata", "metadata_file", ""),
        ("data-dist-info-metadata=sha256=ab", "metadata_file", "ab"),
        ("data-core-metadata=false data-dist-info-metadata=true", "metadata_file", None),
        ("data-upload-time=2026-01-02T03:04:05.6Z", "uploaded", "2026-01-02T03:04:05"),
    ],
)
def test_html_attributes(attributes, field, expected):
    (file,) = listing_in(f'<a href="a-1-py3-none-any.whl" {attributes}>').files

    assert getattr(file, field) == expected


def test_a_remote_page_cannot_link_to_a_local_file():
    assert filenames('<a href="file:///a-2.zip"></a><a href="//f/a-1.zip"></a>') == ["a-1.zip"]


VERSIONED_PAGES = [
    '{"files":[{"url":"a-1.zip"}],"meta":{"api-version":"VERSION"}}',
    '<meta name="pypi:repository-version" content="VERSION"><a href="a-1.zip">',
]


@pytest.mark.parametrize("page", VERSIONED_PAGES)
@pytest.mark.parametrize("version", ["1.0", "1.99", ""])
def test_any_minor_api_version_is_read(page, version):
    assert filenames(page.replace("VERSION", version)) == ["a-1.zip"]


@pytest.mark.parametrize("page", [*VERSIONED_PAGES, '{"meta":{"api-version":"VERSION"},"x":[]}'])
@pytest.mark.parametrize("version", ["2.0", "10.1"])
def test_a_later_major_api_version_is_refused(page, version):
    with pytest.raises(UnsupportedApiVersion, match=f"version {version} of the"):
        parse(page.replace("VERSION", version))
