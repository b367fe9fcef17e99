"""99 requirements files, with what pip 26 reads from each."""

import base64
import json

import pytest

from accelpin.models.requirements import SelectionPreferences
from accelpin.policy.indexes import Indexes
from tests.support.archives import write_tree
from tests.support.reading import address, read
from tests.support.world import SHARED

CASES = json.loads((SHARED / "cases/reqfile-cases.json").read_text(encoding="utf-8"))["cases"]
VENDOR = "https://vendor.example/simple"

# Where accelpin does better: why, the names that it reads, and its options if they differ.
BETTER = {
    "encoding/gbk-comments-utf8-locale": ("only comments are undecodable", ["alpha"], {}),
    "encoding/cookie-on-line-3-is-ignored": ("only a comment is undecodable", ["alpha"], {}),
    "encoding/comment-that-looks-like-a-cookie": ("it names no encoding", ["alpha"], {}),
    "continuation/inline-comment-swallows-next-line": ("pip loses beta", ["alpha", "beta"], {}),
    "typed/nbsp-after-short-option": (
        "no URL starts with a space",
        ["alpha"],
        {"index_urls": [VENDOR]},
    ),
    "option/short-form-with-equals": ("no URL starts with =", [], {"index_urls": [VENDOR]}),
    "include/two-on-one-line": ("pip loses the rest", ["alpha", "beta"], {"index_urls": [VENDOR]}),
    "option/find-links-paths": (
        "pip loses the second -f",
        [],
        {
            "find_links": [
                "{root}/reqs/wheels",
                "absent",
                "https://files.example/a",
                "https://files.example/b",
            ]
        },
    ),
    "option/requirement-after-option-is-lost": (
        "pip loses both",
        ["torch", "alpha"],
        {
            "index_urls": ["{default_index}", "https://extra.example/simple"],
            "all_releases": [":all:"],
        },
    ),
}
ERRORS = {
    "invalid-option": "invalid-option",
    "include-cycle": "include-cycle",
    "missing-file": "unreadable-file",
    "path/missing-folder": "missing-path",  # by the case's name: pip calls it invalid
}


def with_target_options(line):
    hashes, settings = {}, {}
    for algorithm, digest in sorted(line.hashes):
        hashes.setdefault(algorithm, []).append(digest)
    for key, value in line.build_settings:
        settings[key] = [settings[key], value] if key in settings else value
    fields = {
        "name": line.name,
        "specifier": sorted(map(str, line.specifier)),
        "extras": sorted(line.extras),
        "marker": line.marker and str(line.marker),
        "url": line.url and address(line.url),
        "editable": line.editable,
        "hashes": hashes,
        "config_settings": settings,
        "file": line.origin.file,
        "line": line.origin.line,
    }
    return {key: value for key, value in fields.items() if value}


def settings(request):
    options = [option for option in request.options if not option.inline]
    indexes, selection = Indexes().then(options, resets=True), SelectionPreferences.of(request)

    def values(name):
        return [option.value for option in options if option.name == name]

    found = {
        "find_links": values("find-links"),
        "trusted_hosts": values("trusted-host"),
        "features": values("use-feature"),
        "no_binary": sorted(selection.source_only.first),
        "only_binary": sorted(selection.source_only.second),
        "all_releases": sorted(selection.prereleases.first),
        "only_final": sorted(selection.prereleases.second),
        "prefer_binary": selection.prefer_binary,
        "require_hashes": selection.require_hashes,
        "no_require_hashes": bool(values("no-require-hashes")),
        "no_index": indexes.disabled,
    }
    found = {key: value for key, value in found.items() if value}
    if indexes != Indexes(links=indexes.links):
        urls = [indexes.primary.value if indexes.primary else "{default_index}"]
        found["index_urls"] = [] if indexes.disabled else urls + [o.value for o in indexes.extra]
    return found


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, tmp_path, monkeypatch):
    files = {
        path: file["text"] if "text" in file else base64.b64decode(file["base64"])
        for path, file in case["files"].items()
    }
    monkeypatch.chdir(write_tree(tmp_path, files))

    request = read(case["entry"], case.get("env"), case.get("locale_encoding", "utf-8"))

    def local(value):
        return json.loads(json.dumps(value).replace("{root}", str(tmp_path)))

    expected, errors = local(case["expected"]), [f for f in request.findings if f.is_error]
    if case["name"] in BETTER:
        _, names, options = BETTER[case["name"]]
        assert (errors, [line.name for line in request.requirements]) == ([], names)
        assert settings(request) == local(options)
    elif "error" in expected:
        code = ERRORS.get(case["name"]) or ERRORS.get(expected["error"], "invalid-requirement")
        assert errors[0].code.value == code
        assert errors[0].origin.line and errors[0].hint
    else:
        assert errors == []
        assert [with_target_options(line) for line in request.requirements] == expected[
            "requirements"
        ]
        assert [with_target_options(line) for line in request.constraints] == expected[
            "constraints"
        ]
        assert settings(request) == expected["options"]
