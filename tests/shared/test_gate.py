"""The gate on the model-labelled corpus and names."""

import csv
import json

from tests.support.world import SHARED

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
