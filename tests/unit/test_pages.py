"""Compact JSON is cut up and not parsed. That must not change what a page says."""

import json
import random

import pytest

from accelpin.index.pages import NotAnIndex, PageParser
from accelpin.index.parsed_page import as_lines, from_lines, listing_of, may_be_stored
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


def digest_of(text):
    return PageParser(TAGS).page(text.encode(), "json", SafeUrl("https://h/simple/a/"), "a")


def read(text):
    """Also by way of the cache's spelling."""
    digest = from_lines("\n".join(as_lines(digest_of(text))).split("\n"))
    listing = listing_of("a", "public", [digest], PageParser(TAGS).tag_priority)
    files = [(f.url.address, f.tag_priority, f.build, f.yanked, f.hash) for f in listing.files]
    return files, listing.unfit_versions, listing.unfit_tags


def random_entry(rng):
    name = f"{rng.choice('aaaAb')}-{rng.randint(1, 4)}{rng.choice(['', '%2Bx'])}"
    url = f"{rng.choice(['', '../f/', 'https://f/'])}{name}{rng.choice(ENDINGS)}"
    odd = rng.choice(ODD) if rng.random() < 0.1 else {}
    return {"hashes": {"sha256": f"{rng.getrandbits(256):064x}"}, "url": url, **odd}


def test_a_page_says_the_same_however_it_is_spelt():
    rng = random.Random(0)
    for _ in range(1000):
        files = [random_entry(rng) for _ in range(rng.randint(0, 9))]
        more = {"_other": [random_entry(rng), random_entry(rng)]} if rng.random() < 0.1 else {}
        expected = read(json.dumps({"files": files}, indent=1))

        assert read(compact(files, **more)) == expected
        assert read(compact(files, [{"a": 1}, {"b": 2}], **more)) == expected
        assert read(compact(files).replace("/", "\\/")) == expected


def test_a_page_that_is_cut_off_is_no_shorter_list():
    text = compact([{"url": f"a-{n}.zip"} for n in range(5)])
    for length in range(len(text)):
        with pytest.raises(NotAnIndex):
            digest_of(text[:length])


@pytest.mark.parametrize("damage", ['"hashes":7', '"hashes":{'])
def test_a_malformed_entry_is_not_passed_over(damage):
    text = compact([{"url": f"a-{n}.zip", "size": n} for n in range(5)]).replace('"size":2', damage)

    with pytest.raises(OperationError, match="its entry for a 2 is malformed"):
        read(text)


@pytest.mark.parametrize("url", ["a-2.zip?token=s3", "https://me:s3@f/a-2.zip"])
def test_a_page_with_a_secret_is_not_stored(url):
    files = [{"url": "a-1.zip", "yanked": "ask me@h?"}, {"url": "a-3.zip"}, {"url": "a-4.zip"}]
    text = compact([files[0], {"url": url}, *files[1:]])

    assert may_be_stored(digest_of(compact(files)))
    assert not may_be_stored(digest_of(text))
    assert not may_be_stored(digest_of(text.replace("?t", "\\u003ft").replace("@f", "\\u0040f")))
