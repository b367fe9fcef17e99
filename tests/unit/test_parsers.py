"""No parser ends in a traceback: on damaged samples, and on what a fuzzer once found."""

import random
import re

import pytest

from tests.support.parsers import SEEDS, parse

ODD = [
    b"\0",
    b"\xff",
    b"[",
    b"{}",
    b"[]",
    b'""',
    b"1",
    b"true",
    b"9" * 5000,
    b"//[",
    b"*",
    b"\r",
    b"+",
]
FOUND = [
    ("page.html", 'href="/x/"', 'href="//["'),
    ("r.txt", "torch===2", "torch===.1.0"),
    ("rules.toml", '"2.*"', '"===.1.0"'),
    pytest.param("r.txt", "a==1", "a==" + "1" * 5000, id="digits"),
]


def damaged(rng, data):
    pieces = re.findall(rb'"[^"\n]*"|\w+|\W' if rng.random() < 0.5 else rb"\w+|\W", data)
    for _ in range(rng.randint(1, 3)):
        pieces[rng.randrange(len(pieces))] = rng.choice([b"", rng.choice(pieces), rng.choice(ODD)])
    return b"".join(pieces)


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_samples(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    rng, sample = random.Random(name), SEEDS[name].encode()

    assert parse(tmp_path / name, sample)
    outcomes = {parse(tmp_path / name, damaged(rng, sample)) for _ in range(500)}

    assert False in outcomes or name in ("r.txt", "page.html")  # those read on past a bad line


@pytest.mark.parametrize(("name", "old", "new"), FOUND)
def test_what_a_fuzzer_found(tmp_path, name, old, new):
    assert old in SEEDS[name]

    assert parse(tmp_path / name, SEEDS[name].replace(old, new).encode()) in (True, False)
