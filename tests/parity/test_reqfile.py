"""The parser against pip's own, which only tests may import."""

import random

import pytest
from packaging.utils import canonicalize_name
from pip._internal.exceptions import PipError
from pip._internal.req.constructors import install_req_from_parsed_requirement
from pip._internal.req.req_file import parse_requirements

from accelpin.inputs import reqfile
from tests.support.archives import write_tree
from tests.support.reading import address, read

DIGEST = "ab" * 32
GOOD = [
    "one", "One_Two.three [b, a] >= 1.0 , != 1.5.*", "two (~=1.4)", "three===odd", "four==1+cpu",
    "five; python_version < '3' or os_name == 'posix'", "six==${VERSION}", "  seven  # why", "",
    "# only a comment \\", "eight>=1,\\\n  <2", f"nine==1 \\\n  --hash=sha256:{DIGEST}",
    "ten @ https://host.invalid/ten-1.tar.gz ; os_name == 'nt'",
    "https://host.invalid/eleven-2%2Bcpu-py3-none-any.whl",
    "https://host.invalid/x.zip; os_name=='a'",
    "git+https://me@host.invalid/a.git@v1#egg=twelve&subdirectory=py", "./proj[x]", "-e ./proj",
    "--editable=proj[x,y]", "-r sub/more.txt", "-csub/limits.txt", "--requirem sub/more.txt",
    "--pre", "--no-binary one,two", "thirteen -C a=1", "wheels/w-1-py3-none-any.whl",
]  # fmt: skip
BAD = [
    "a=1",
    "a>=1.*",
    "a b",
    "a; x < 3",
    "--upgrade",
    "--no",
    "-r gone",
    "./gone",
    "-e a",
    "a --hash=md5:0",
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VERSION", "6")
    files = {"proj/setup.py": "", "sub/more.txt": "more\n-c limits.txt", "sub/limits.txt": "more<2"}
    return write_tree(tmp_path, {**files, "wheels/w-1-py3-none-any.whl": ""})


def by_pip(path):
    for parsed in parse_requirements(path, session=None):
        line = install_req_from_parsed_requirement(parsed)
        yield (
            parsed.constraint,
            int(parsed.comes_from.rpartition(" ")[2][:-1]),
            canonicalize_name(line.req.name) if line.req else None,
            sorted(map(str, line.req.specifier)) if line.req else [],
            set(line.extras),
            str(line.markers),
            line.link.url if line.link else None,
            line.editable,
            {(name, digest) for name, digests in line.hash_options.items() for digest in digests},
        )


def by_accelpin(request):
    for constraint, lines in ((False, request.requirements), (True, request.constraints)):
        for line in lines:
            yield (
                constraint,
                line.origin.line,
                line.name,
                sorted(map(str, line.specifier)),
                set(line.extras),
                str(line.marker),
                address(line.url) if line.url else None,
                line.editable,
                set(line.hashes),
            )


@pytest.mark.parametrize("seed", range(40))
def test_random_files_read_as_in_pip(folder, seed):
    rng = random.Random(seed)
    text = rng.choice(["\n", "\r\n"]).join("\n".join(rng.sample(GOOD, 8)).split("\n"))
    (folder / "r.txt").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))

    request = read("r.txt", {"VERSION": "6"})

    assert request.findings == ()
    assert list(by_accelpin(request)) == sorted(by_pip("r.txt"), key=lambda line: line[0])


@pytest.mark.parametrize("line", BAD)
def test_what_pip_rejects_is_located(folder, line):
    (folder / "r.txt").write_text(f"first\n{line}\nlast")
    with pytest.raises((PipError, ValueError)):  # older pips let InvalidMarker out
        list(by_pip("r.txt"))

    request = read("r.txt")

    assert [(f.is_error, str(f.origin), bool(f.hint)) for f in request.findings] == [
        (True, "r.txt:2", True)
    ]
    assert [wanted.name for wanted in request.requirements] == ["first", "last"]


@pytest.mark.parametrize(
    ("data", "names", "warns"),
    [
        ("# \u6df1\u5ea6\none # \u6838\u5fc3".encode("gbk"), ["one"], False),  # pip crashes
        (b"# video encoding: ffmpeg\none", ["one"], False),  # pip crashes
        (b"one  # C:\\deps\\\ntwo", ["one", "two"], True),  # pip loses two
        (b"--pre one", ["one"], True),  # pip loses one
        (b"-r sub/more.txt -r sub/limits.txt", ["more", "more"], True),  # pip loses the second
    ],
)
def test_where_accelpin_does_better(folder, data, names, warns):
    (folder / "r.txt").write_bytes(data)

    request = read("r.txt")

    assert [wanted.name for wanted in request.requirements] == names
    assert [finding.is_error for finding in request.findings] == [False] * warns


def test_garbage_never_raises(folder):
    rng = random.Random(0)
    alphabet = [
        *"ab1.-=<[]@;#\\/:\"' \t\n\0\u00a0\ufeff%${}",
        "://",
        "--hash",
        "-r",
        "-e",
        ".whl",
        "file:",
    ]
    for _ in range(1500):
        (folder / "r.txt").write_text("".join(rng.choices(alphabet, k=12)), encoding="utf-8")
        assert all(finding.origin.line for finding in read("r.txt").findings)


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"r.txt": "-r sub/a.txt", "sub/a.txt": "-r ../r.txt"}, "include-cycle"),
        ({"r.txt": "\n" * (reqfile.MAX_LINES + 1)}, "limit-exceeded"),
        ({"r.txt": "#" * (reqfile.MAX_BYTES + 1)}, "limit-exceeded"),
        ({"r.txt": "-r 0", **{str(n): f"-r {n + 1}" for n in range(150)}}, "limit-exceeded"),
    ],
    ids=["cycle", "lines", "bytes", "depth"],
)
def test_limits(folder, files, code):
    write_tree(folder, files)

    assert [finding.code.value for finding in read("r.txt").findings] == [code]
