"""The gate on the model-labelled corpus and names."""

import csv
import json
import re
import shutil
from pathlib import Path

from pip._internal.req.constructors import install_req_from_parsed_requirement
from pip._internal.req.req_file import parse_requirements

from accelpin.models.text import decode_requirements, requirements_encoding
from tests.support.world import MUSA, SHARED

CORPUS = SHARED / "cases/corpus"
CODES = {
    "nvidia-package": "denied-package",
    "cuda-only-package": "denied-package",
    "cuda-build-pin": "foreign-build",
    "cuda-wheel-url": "foreign-build",
    "foreign-index": "foreign-index",
    "unparsable": "invalid-requirement",
}


def table(path):
    lines = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    return list(csv.DictReader(lines, delimiter="\t"))


def findings(world, files):
    command = f"check --accel musa --python-version 3.11 --format json {' '.join(map(str, files))}"
    return json.loads(world.run(command, 1).out)["findings"]


def test_corpus(world, monkeypatch):
    monkeypatch.chdir(CORPUS)
    labels = table(CORPUS / "labels.tsv")

    found = findings(world, sorted({label["file"] for label in labels}))

    seen = {(f["file"], f["line"], f["severity"], f["code"]) for f in found}
    sure = [label for label in labels if label["certainty"] == "sure" and label["kind"] != "clean"]
    for label in sure:
        kind = (
            ("error", CODES[label["kind"]])
            if label["kind"] in CODES
            else ("warning", "missing-path")
        )
        assert (label["file"], int(label["line"]), *kind) in seen
    errors = {(f["file"], f["line"]) for f in found if f["severity"] == "error"}
    assert errors - {(label["file"], int(label["line"])) for label in labels} == set()
    print(len(sure), "sure labels;", len(errors), "lines with errors")


def test_names(world):
    names = [name for name in table(SHARED / "cases/names.tsv") if name["certainty"] == "sure"]
    world.write("names.txt", "\n".join(name["name"] for name in names))

    errors = {f["line"] - 1 for f in findings(world, ["names.txt"]) if f["severity"] == "error"}

    for kinds, refused in (
        ({"innocent", "optional-cuda"}, False),
        ({"nvidia-runtime", "cuda-only"}, True),
    ):
        group = {n: name["name"] for n, name in enumerate(names) if name["label"] in kinds}
        wrong = {name for n, name in group.items() if (n in errors) != refused}
        # On MUSA the first is the vendor's port. The corpus calls a file with the second clean.
        assert wrong <= {"flashinfer-python", "cpm-kernels"}
        print(len(group), kinds)


def test_fix_on_the_corpus(world, monkeypatch):
    """Each file is fixed in a copy of its own project, since includes are fixed too."""
    files = sorted({label["file"] for label in table(CORPUS / "labels.tsv")})
    changed = 0
    for number, file in enumerate(files):
        project, _, name = file.partition("/")
        copy = shutil.copytree(
            CORPUS / project, world.folder / str(number), copy_function=shutil.copyfile
        )
        for folder in (copy, *filter(Path.is_dir, copy.rglob("*"))):
            folder.chmod(0o755)
        monkeypatch.chdir(copy)
        before = Path(name).read_bytes()

        world.run(f"check {MUSA} --fix {name}")

        after = Path(name).read_bytes()
        world.run(f"check {MUSA} --diff {name}")
        for line in parse_requirements(name, session=None):
            assert line.is_editable or install_req_from_parsed_requirement(line)
        old, new = (
            decode_requirements(data, "utf-8").splitlines(keepends=True) for data in (before, after)
        )
        assert requirements_encoding(before, "utf-8") == requirements_encoding(after, "utf-8")
        for was, now in zip(old, new):
            assert was[len(was.rstrip("\r\n")) :] == now[len(now.rstrip("\r\n")) :]
            assert "".join(re.findall(r"(?:^|\s)(#.*)", was)).strip() in now
        assert len(old) == len(new)
        changed += before != after
    print(changed, "of", len(files), "files changed")
