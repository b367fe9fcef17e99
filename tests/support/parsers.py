"""Each parser as a function of bytes that may raise nothing but accelpin's own errors.

`python -m tests.support.parsers NAME [libFuzzer's options]` runs one under atheris.
"""

import contextlib
import functools
import sys
import tempfile
from pathlib import Path

from accelpin.adapt.offline import Adapter
from accelpin.config import rule_files
from accelpin.config.layers import Layers
from accelpin.config.schema import read_document
from accelpin.environment.cross_target import assumed_target
from accelpin.index.pages import NotAnIndex, PageParser
from accelpin.index.parsed_page import listing_of, may_be_stored
from accelpin.inputs.formats import parts_of
from accelpin.inputs.reqfile import RequestReader
from accelpin.lockfile.reader import LockFile
from accelpin.models.errors import AccelpinError
from accelpin.models.requirements import missing_path
from accelpin.models.rules import Layer
from accelpin.models.target import Environment
from accelpin.models.urls import SafeUrl
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.rules import Policy
from accelpin.reporting import findings as gate

DIGEST = "ab" * 32
TERMS = """[tool.accelpin]\nformat = 1\naccel = "musa"\nsdk = "5.2.0"\nenvironment = "os_name == 'posix'"
allow = ["a"]\nsources = {musa = "w"}\nimage = {b = "1"}\ntarget = {platform = ["x86_64"]}
rewrites = [{code = "adapted", package = "a", message = ""}]\n"""
SEEDS = {
    "r.txt": f"""-i https://u:p@h/cu118\ntorch[a]==2.1.0+cu118,<3 ; os_name=='posix' # c\\\n-e ./p[x]
a==1 \\\n --hash=sha256:{DIGEST} -C k=v\nb @ git+https://h/b@v#egg=b\nnumpy=2.1=py38_0\n-r x\n-f .
https://h/whl/cu118/t-1%2Bcu1-cp3-x-y.whl\nsix @ file:///c/six\n${{V}}\njax[cuda12]~=0.4\ntorch===2\n""",
    "pyproject.toml": """[project]\nname = "me"\ndependencies = ["torch==2.1", 'me[a]']\ndynamic = []
optional-dependencies.a = ["cupy"]\n[dependency-groups]\nd = [{include-group = "d"}]
[[tool.uv.index]]\nurl = "https://h/cu118"\n[tool.poetry.dependencies]\nx = {version = "1", extras = ["e"]}\n""",
    "e.yml": "channels: [nvidia]\ndependencies:\n- a::pytorch=2=cuda\n- pip:\n  - cupy\n  - -r x\n",
    "pylock.toml": f"""lock-version = "1.0"\ncreated-by = "x"\n[[packages]]\nname = "torch"\nversion = "2+musa"
marker = "os_name == 'posix'"\nindex = "https://h"\ntool.accelpin = {{source = "musa", config-settings = [["a", "b"]]}}
wheels = [{{url = "https://h/torch-2%2Bmusa-py3-none-any.whl", hashes = {{sha256 = "{DIGEST}"}}}}]
[[packages]]\nname = "g"\nvcs = {{type = "git", url = "https://h/g", commit-id = "a", subdirectory = "s"}}
[[packages]]\nname = "d"\ndirectory = {{path = "d"}}\n{TERMS}""",
    "lock.txt": "".join(f"#: {line}\n" for line in TERMS.splitlines())
    + f"#: [tool.accelpin.origins]\n#: a = 'x'\na==1 --hash=sha256:{DIGEST}\n./b-1.tar.gz --hash=sha256:{DIGEST}\n",
    "rules.toml": """accel = ["musa"]\nsdk = {musa = "5"}\nsource = {torch = "w"}\nallow = "a*"\nlocked = []
override = ["a:b=>c>1"]\nseverity.no-row = "off"\n[denied.x]\nnames = ["[a-c]"]\ninstead = "b"\ndate = 2026-01-01
[platforms.musa.rows.r]\nsdk = "5"\nmembers = {torch = ["2.*"]}\nlimits = "numpy<2"
[pinned.p]\nnames = "q"\nsource = "musa"\nsdk-label = '(\\d)'\nunlabelled = "os_name == 'a'"\n""",
    "page.html": f"""<title>a</title><base href="/x/"><a href="a-1-1b-py3-none-any.whl#sha256={DIGEST}"
data-yanked data-requires-python="&gt;3" data-core-metadata="sha256=0">a</a><a href='a-1.0.tar.gz'>""",
    "page.compact-json": f"""{{"files":[{{"url":"a-1.zip"}},{{"url":"../a-2-py3-none-any.whl?x","hashes":{{"sha256":"{DIGEST}"}},"core-metadata":{{"sha256":"0"}},"yanked":"[x]"}},{{"url":"a-3.zip","size":1}},{{"url":"a-4.zip"}}]}}""",
    "page.json": f"""{{"files": [{{"url": "a-1-py3-none-any.whl", "hashes": {{"sha256": "{DIGEST}"}}, "size": 1,
"yanked": "x", "core-metadata": {{"sha256": ""}}, "requires-python": ">3", "upload-time": "2026"}}]}}""",
}
TARGET = assumed_target()


@functools.cache
def built_in():
    return [read_document(f.text, f.name, Layer.BUILT_IN) for f in rule_files.built_in()]


@functools.cache
def policy():
    return Policy(Layers(built_in()).rules("musa"), TARGET.markers)


def parse(path, data):
    """Return whether the whole was accepted."""
    path.write_bytes(data)
    with contextlib.suppress(AccelpinError, NotAnIndex):
        if path.stem == "page":
            digester = PageParser(TARGET.tags[-9:])
            digest = digester.page(data, path.suffix, SafeUrl("https://h/a/"), "a")
            assert listing_of("a", "public", [digest], digester.tag_priority).files is not None
            may_be_stored(digest)
        elif path.stem == "rules":
            document = read_document(rule_files.read(str(path)).text, "rules", Layer.PROJECT)
            rules, _ = Layers([*built_in(), document]).effective("musa")
            list(
                RequirementChecker(Policy(rules, TARGET.markers), "5.2.0").request(
                    requests(path.with_name("r.txt"), SEEDS["r.txt"])[0]
                )
            )
        elif "lock" in path.stem:
            for target in (None, TARGET):
                gate.sarif_text(
                    list(
                        RequirementChecker(policy(), None).lock(
                            LockFile(str(path), {}).read(target)
                        )
                    )
                )
        else:
            for request in requests(path):
                findings = [
                    *request.findings,
                    *RequirementChecker(policy(), "5.2.0").request(request),
                ]
                gate.sarif_text([*findings, *filter(None, map(missing_path, request.requirements))])
                adapter = Adapter(policy(), "5.2.0", Environment({}, {}))
                adapter.fit_to_rows(adapter.request(request), move=True)
        return True
    return False


def requests(path, text=None):
    if text:
        path.write_text(text)
    return [
        reader.request() for reader in parts_of(str(path), lambda: RequestReader({"V": "v"}, None))
    ]


if __name__ == "__main__":
    import atheris

    with tempfile.TemporaryDirectory() as folder:
        atheris.instrument_all()
        atheris.Setup(sys.argv[1:], functools.partial(parse, Path(folder, sys.argv[1])))
        atheris.Fuzz()
