"""`check` on shell scripts and Dockerfiles."""

import json
import re
import shutil
import subprocess

import pytest
import uv
from pip._internal.commands import create_command

from accelpin.inputs.shell.commands import CommandFinder
from accelpin.inputs.shell.installers import PIP
from accelpin.inputs.shell.words import Source
from tests.support.archives import write_tree
from tests.support.world import MUSA

CUDA_INDEX = "https://host.invalid/whl/cu121"
DENIED = "error denied-package"
FOREIGN = "error foreign-index"
UNCHECKED = "warning unchecked"
FILES = {
    "gpu.txt": "cupy\n",
    "sub/more.txt": "\ncupy\n",
    "lib/pyproject.toml": "[project]\nname = 'lib'\noptional-dependencies.gpu = ['cupy']\n",
}


def check(world, name, text):
    write_tree(world.folder, {**FILES, name: text})
    found = world.check(f"--accel musa {name}", None)
    return [finding.removeprefix(f"{name}:") for finding in found]


@pytest.mark.parametrize(
    "command",
    [
        "pip install cupy",
        "pip3.11 -q install -U --no-cache numpy cupy",
        "/opt/venv/bin/python -m pip install 'cupy>=1'",
        "python -mpip install cupy",
        "uv pip install --system --python 3.11 cupy",
        "sudo -H env A=1 pip install cupy",
        "A=1 timeout 60 conda run -n x pip install cupy",
        '"$PYTHON" -m pip install cupy',
        "$PIP install cupy",
        "${BIN}pip install cupy",
        "pip --timeout 5 install --trusted-host $HOST --target=$DIR cupy",
        "pip install >log 2>&1 cupy",
        "cd x && pip install numpy >log cupy",
        "true && false || pip install cupy | tee log",
        "if [ -n x ]; then :; elif y; then pip install cupy; fi",
        "case $1 in a) ;; *) pip install cupy;; esac",
        "for p in numpy cupy; do pip install $p; done",
        "while true; do (pip install cupy); done",
        "never_called() { pip install cupy; }",
        'out=$(pip install "cu""py")',
        "P='numpy cupy'; pip install $P",
        'export P=cu; P+=py; pip install "${P}"',
        'P=(numpy); P+=(cupy); pip install "${P[@]}"',
        "pip install ${P:-cupy}",
        "if a; then P=numpy; fi; pip install ${P:-cupy}",
        "if a; then P=cupy; else P=numpy; fi; pip install $P",
        'P=numpy; [ -n "$1" ] && P=cupy; pip install $P',
        'P=cupy; [ -n "$1" ] && P=numpy; pip install $P',
        "P=cupy; f() { local P=numpy; }; f; (P=six); pip install $P",
        "P=a/cu.py.x; Q=${P##*/}; R=${Q%.*}; pip install ${R//./}",
        "INSTALL='python -m pip install'; $INSTALL cupy",
        'retry() { shift; "$@"; }; retry 3 pip install cupy',
        "docker exec box bash -lc 'pip install cupy'",
        "eval 'pip install cupy'",
        "pip install git+https://host.invalid/me/xformers.git@main",
        "pip install -e 'git+https://host.invalid/x.git#egg=cupy[all]'",
        "git clone -b v1 https://host.invalid/me/xformers && cd xformers && pip install -e .",
        "git clone https://host.invalid/me/xformers /tmp/x; cd /tmp/x; python setup.py install",
        "pip install /tmp/flash_attn-2.7.4-cp311-cp311-linux_x86_64.whl",
        "pip download -d cupy-wheels cupy",
        "python -m pip wheel -w dist cupy",
        "uv add --group gpu --editable cupy",
        "uv add --optional gpu -- 'cupy>=1'",
        "uv -q run --with 'six>1,<2,cupy' -m train",
        "uv run -w cupy pip install six",
        "uv run --with six pip install cupy",
        "poetry add -G gpu cupy@^13.0",
        "python -m poetry add --optional cupy@latest",
        "poetry add 'cupy[all]^13'",
        "pdm add -dG gpu cupy",
        "pipenv install --dev cupy",
        "conda install -y -n base cudatoolkit=$V",
        "micromamba create -n x python=3.10 pytorch-cuda=12.1",
    ],
)
def test_a_command_is_found(world, command):
    assert check(world, "s.sh", f"set -e\n{command}\n") == [f"2 {DENIED}"]


@pytest.mark.parametrize(
    "text",
    [
        "# pip install cupy",
        "echo pip install cupy",
        'log_error "run pip install cupy" >&2',
        "cat <<END\nusage: pip install cupy\nEND",
        "pip uninstall -y cupy; pip show cupy; apt-get install cupy python3-pip; pip install six",
        "pip install \"cupy; sys_platform == 'win32'\"",
        "pip install --no-binary cupy --target cupy six",
        "pip install --no-deps './lib[gpu]'",
        "pip install ./lib",
        "uv run python train.py --with cupy; uv add --group cupy six; poetry remove cupy",
        "poetry add six@~1.16 'idna>=3,<4' tqdm==4.66.0; poetry install --with cupy",
        "pip install -c gpu.txt six",
        "P=cupy; P=six; pip install $P",
        "P=; pip install $P six",
        "pip install -i https://$USER:$TOKEN@host.invalid/simple six",
        f"PIP_INDEX_URL={CUDA_INDEX} pip install -i https://host.invalid/simple six",
        "f() { f; pip install six; }; f",
        "if then fi ( echo 'no installer is named",
    ],
)
def test_what_installs_nothing_bad_passes(world, text):
    assert check(world, "s.sh", text) == []


@pytest.mark.parametrize(
    "command",
    [
        "pip install $PACKAGES",
        'pip install "$@"',
        "pip install torch==$VERSION",
        "read P; pip install ${P:-six}",
        "pip install $(cat gpu.txt)",
        "cat gpu.txt | xargs pip install",
        "pip install -r gone.txt",
        "pip install -r /etc/passwd",
        "cd $WHERE && pip install -r gpu.txt",
        "git clone https://host.invalid/x && cd x && pip install -r gpu.txt",
        "pip install -r https://host.invalid/r.txt",
        "pip install dist/*.whl",
        "pip install -e .",
        "pip install -i $INDEX six",
        "pip install --new-option cupy",
        "pip install nvidia-{cublas,cudnn}",
        "V=; pip install six==$V",
        "$TOOL install cupy  # pip or conda",
        "$PIP_INSTALL cupy",
        "ssh host 'pip install cupy'",
        "echo 'pip install cupy' | bash",
        "echo 'pip install cupy' >> later.sh",
        "uv pip install --torch-backend cu126 torch",
        'pip install "cupy',
    ],
)
def test_what_cannot_be_read_is_a_warning(world, command):
    assert check(world, "s.sh", f"set -e\n{command}\n") == [f"2 {UNCHECKED}"]
    world.check("--accel musa --strict s.sh", 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pip install \\\n  six \\\n  cu\\\npy \\\n  pycuda", [f"3 {DENIED}", f"5 {DENIED}"]),
        ('f() {\n  pip install "$@"\n}\nf six\nf cupy', [f"5 {DENIED}"]),
        ('P=(\n  six  # a comment\n  cupy\n)\npip install "${P[@]}"', [f"3 {DENIED}"]),
        ("f() {\n  $*\n}\nf pip install 'six cupy'", [f"4 {DENIED}"]),
        ("bash <<END\nset -e\npip install cupy\nEND", [f"3 {DENIED}"]),
        ("cat >later.sh <<END\nset -e\npip install cupy\nEND", [f"3 {UNCHECKED}"]),
        ("pip install cupy==$V", [f"1 {UNCHECKED}", f"1 {DENIED}"]),
        (
            "pip install flash_attn-2.7+cu12abi$A-cp3-none-any.whl",
            [f"1 {UNCHECKED}", f"1 {DENIED}"],
        ),
        ("pip install six>=1.0 cupy", ["1 warning ambiguous-line", f"1 {DENIED}"]),
        ("pip install six=1.0", ["1 error invalid-requirement"]),
        ("L=cu118\npip install torch==2.1.0+$L", ["2 error foreign-build"]),
        (f"pip install six --extra-index {CUDA_INDEX}", [f"1 {FOREIGN}"]),
        (
            f"export PIP_EXTRA_INDEX_URL={CUDA_INDEX}\npip install a\npip install b",
            [f"1 {FOREIGN}"],
        ),
        (f"UV_INDEX=cu={CUDA_INDEX} uv pip install six", [f"1 {FOREIGN}"]),
        (f"pip config set global.index-url {CUDA_INDEX}", [f"1 {FOREIGN}"]),
        ("conda config --add channels nvidia", [f"1 {FOREIGN}"]),
        ("conda install -c nvidia six", [f"1 {FOREIGN}"]),
        ("pip install -qr gpu.txt", [f"gpu.txt:1 {DENIED}"]),
        ("uv pip sync gpu.txt", [f"gpu.txt:1 {DENIED}"]),
        ("conda install --file gpu.txt", [f"gpu.txt:1 {DENIED}"]),
        ("pushd lib; popd; cd sub; pip install -r more.txt", [f"sub/more.txt:2 {DENIED}"]),
        ("pip install -e 'lib[gpu]'", [f"lib/pyproject.toml:3 {DENIED}"]),
        ("uv pip install -r lib/pyproject.toml --all-extras", [f"lib/pyproject.toml:3 {DENIED}"]),
    ],
)
def test_each_finding_is_on_its_line(world, text, expected):
    assert check(world, "s.sh", text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "pip install -r gpu.txt",
        'cd "$(dirname "$0")/.."\npip install -r gpu.txt',
        'D="$( cd -- "$( dirname "${BASH_SOURCE[0]}" )" &>/dev/null && pwd )"\npip install -r $D/../gpu.txt',  # noqa: E501
        'pip install -r "$(git rev-parse --show-toplevel)/gpu.txt"',
    ],
)
def test_a_script_in_a_directory_reaches_the_projects_files(world, text):
    assert check(world, "tools/install", f"#!/usr/bin/env bash\n{text}") == [f"gpu.txt:1 {DENIED}"]


@pytest.mark.parametrize(
    "words",
    [
        '$A "$A" \'$A\' x${A}y "x $E" $E "$E"',
        '${E:-a b} "${A:+c}" ${E-d} ${A/1/x} ${A//"1"/""} ${A%% *} ${A#* }',
        '"${L[@]}" ${L[@]} "${L[*]}" ${L[1]} "p${L[@]}q"',
        'a\\ b "c\\"d\\e" e\\\nf "$A $A" " $A"',
    ],
)
@pytest.mark.skipif(not shutil.which("bash"), reason="compares with bash")
def test_words_expand_as_in_bash(words):

    script = f"A='1 2'; E=; L=(x 'y z')\nprintf '%s\\n' {words}"
    finder = CommandFinder("s.sh", {})

    finder.add_script(Source.from_text(script))

    expected = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    assert [word.text for word in finder.commands[0].words[2:]] == expected


def test_the_options_have_the_same_values_as_in_pip_and_uv():
    options = create_command("install").parser.option_list_all
    real = [(flag, option.takes_value()) for option in options for flag in option._long_opts]
    manual = subprocess.check_output([uv.find_uv_bin(), "help", "pip", "install"], text=True)
    real += re.findall(r"^  (?:-\w, |    )(--[\w-]+)(?:\.\.\.)?( <)?", manual, re.MULTILINE)
    known = {
        flag[2:]: bool(value) for flag, value in real if flag[2:] in PIP.with_value | PIP.flags
    }

    assert len(known) > 100
    assert known == {name: name in PIP.with_value for name in known}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RUN a \\\n  # why\n\n  && pip install six \\ \n  cupy", [f"6 {DENIED}"]),
        ("run --mount=type=cache,target=/c \\\n --network=host pip install cupy", [f"3 {DENIED}"]),
        ('RUN ["pip", "install", \\\n "cupy"]', [f"3 {DENIED}"]),
        ('RUN ["sh", "-c", "pip install cupy"]', [f"2 {DENIED}"]),
        ("ONBUILD RUN pip install cupy", [f"2 {DENIED}"]),
        ("CMD pip install cupy && serve", [f"2 {DENIED}"]),
        ("RUN <<EOF\nset -e\npip install cupy\nEOF\nRUN pip install pycuda", [f"4 {DENIED}", f"6 {DENIED}"]),  # noqa: E501
        ("RUN bash <<-'EOF'\n\tpip install cupy\n\tEOF", [f"3 {DENIED}"]),
        ("RUN python <<EOF\nFROM = 1\nEOF\nRUN echo 'a <<b' && pip install six", []),
        ("COPY <<EOF /s.sh\npip install cupy\nEOF", [f"3 {UNCHECKED}"]),
        ("ARG A=cu\nENV B=${A}py C='1;2'\nRUN pip install $B", [f"4 {DENIED}"]),
        ("ENV P six cupy\nRUN pip install $P", [f"3 {DENIED}"]),
        ("ARG P\nRUN pip install $P", [f"3 {UNCHECKED}"]),
        ("RUN P=six\nRUN pip install $P", [f"3 {UNCHECKED}"]),
        ("ENV P=cupy\nFROM base\nRUN pip install $P", [f"4 {DENIED}"]),
        ("ENV P=cupy\nFROM other\nRUN pip install $P", [f"4 {UNCHECKED}"]),
        (f"ENV A=1 \\\n PIP_INDEX_URL={CUDA_INDEX}\nRUN pip install six", [f"3 {FOREIGN}"]),
        ("WORKDIR /app\nCOPY . .\nRUN pip install -r sub/more.txt", [f"sub/more.txt:2 {DENIED}"]),
        ("COPY gpu.txt /tmp/r.txt\nRUN pip install -r /tmp/r.txt", [f"gpu.txt:1 {DENIED}"]),
        ("COPY a sub/*.txt /t/\nRUN cd /t; pip install -r more.txt", [f"sub/more.txt:2 {DENIED}"]),
        ("RUN --mount=source=gpu.txt,target=/r pip install -r /r", [f"gpu.txt:1 {DENIED}"]),
        ("COPY lib/pyproject.toml gpu.txt ./\nRUN pip install .[gpu]", [f"lib/pyproject.toml:3 {DENIED}"]),  # noqa: E501
        ("COPY lib/pyproject.toml /a/pyproject.toml\nRUN pip install /a", []),
        ("RUN pip install -r gpu.txt", [f"2 {UNCHECKED}"]),
        ("COPY --from=x . .\nRUN pip install -r gpu.txt", [f"3 {UNCHECKED}"]),
    ],
)  # fmt: skip
def test_a_dockerfile(world, text, expected):
    assert check(world, "docker/Dockerfile.gpu", f"FROM python AS base\n{text}\n") == expected


def test_an_arg_before_from_counts_where_it_is_declared_again(world):
    text = "ARG P=cupy\nFROM a\nRUN pip install $P\nARG P\nRUN pip install $P"

    assert check(world, "Containerfile", text) == [f"3 {UNCHECKED}", f"5 {DENIED}"]


@pytest.mark.parametrize("text", ["RUN <<EOF\npip install six", "pip install six\nagain"])
def test_a_damaged_dockerfile_gets_one_located_error(world, text):
    world.write("Dockerfile", f"FROM a\n{text}")

    assert world.check("Dockerfile", 2) == ["Dockerfile:2 error unreadable-file"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(("name", "start"), [("s.sh", ""), ("Dockerfile", "RUN ")])
def test_as_windows_saves_it(world, name, start, encoding):
    text = f"# \u4f9d\u8d56\r\n{start}pip install \\\r\n  cupy\r\n"

    assert check(world, name, text.encode(encoding)) == [f"3 {DENIED}"]


def test_an_ignore_comment_covers_its_whole_command(world):
    ignore = "# accelpin: ignore[denied-package]"
    lines = [
        "FROM a",
        ignore,
        "RUN pip install \\\n  cupy",
        f"RUN pip install \\\n  cupy \\\n  six  {ignore}",
        f"RUN pip install six \\\n  {ignore}\n  cupy",
        "RUN pip install cupy",
    ]

    assert check(world, "Dockerfile", "\n".join(lines)) == [f"11 {DENIED}"]
    world.write("trusted.toml", "")
    found = world.check("--rules trusted.toml Dockerfile")
    assert sum(finding.endswith(DENIED) for finding in found) == 4


def test_every_report_has_the_line_and_no_credentials(world):
    world.write("s.sh", "T=hunter2\npip install -i https://me:$T@host.invalid/whl/cu121 six")

    reports = {
        form: world.run(f"check --format {form} s.sh", 1).out
        for form in ("text", "json", "github", "sarif")
    }

    assert "s.sh:2: " in reports["text"] and "  | pip install -i" in reports["text"]
    assert reports["github"].startswith("::error file=s.sh,line=2,")
    (result,) = json.loads(reports["sarif"])["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": 2}
    assert "hunter2" not in "".join(reports.values())


def test_fix_edits_the_requirements_file_and_leaves_the_script(world):
    text = "pip install -r gpu.txt\npip install cupy\n"
    write_tree(world.folder, {**FILES, "s.sh": text})

    result = world.run(f"check {MUSA} --fix s.sh", 1)

    assert "s.sh:2: cupy" in result.out and "edit the file by hand" in result.out
    assert (world.folder / "s.sh").read_text() == text
    assert (world.folder / "gpu.txt").read_text().startswith("# ")


def test_resolve_takes_each_command_by_itself(musa):
    musa.public.add("app 1.0: nvidia-cublas", "six 1.0", "six 2.0")
    musa.write("s.sh", "pip install six==1\npip install six==2 app --no-deps\npip install app")

    assert musa.check(f"{MUSA} --resolve s.sh") == ["s.sh:3 error denied-dependency"]


@pytest.mark.parametrize("name", ["Dockerfile", "install.sh"])
def test_install_refuses_in_one_line(musa, name):
    musa.write(name, "FROM a\nRUN pip install six\n")

    (line,) = musa.install(f"-r {name}", 2).message.splitlines()[:-1]

    assert name in line and "`accelpin run --" in line


@pytest.mark.parametrize(
    "text",
    [
        "A=x\n" + "A=$A$A\n" * 100 + "pip install $A",
        "f0() { :; }\n" + "".join(f"f{n + 1}() {{ f{n}; f{n}; }}\n" for n in range(40)) + "f40; pip install six",  # noqa: E501
        "( " * 2000 + "pip install six" + " )" * 2000,
    ],
    ids=["doubling", "calls", "nesting"],
)  # fmt: skip
def test_a_script_past_the_limits_is_a_warning(world, text):
    assert [finding.partition(" ")[2] for finding in check(world, "s.sh", text)] == [UNCHECKED]


def test_a_script_of_more_than_5_mb_is_skipped_with_a_note(world):
    assert check(world, "s.sh", "pip install cupy\n" + "#" * 5_000_000) == ["None note unchecked"]
