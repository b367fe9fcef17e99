"""`check` on setup.py and setup.cfg."""

import pytest

from tests.support.archives import Package, write_tree

DENIED = "error denied-package"
UNCHECKED = "warning unchecked"
IN_FILE = [f"requirements/gpu.txt:2 {DENIED}"]
LITERAL = "from setuptools import setup\nsetup(install_requires=[\n'cupy'])\n"
CONFIG = "[options]\ninstall_requires =\n    cupy\n"


def check(world, name, text):
    write_tree(world.folder, {"requirements/gpu.txt": "six\ncupy\n", name: text})
    return [finding.removeprefix(f"{name}:") for finding in world.check(name, None)]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("setup(install_requires=[\n'six',\n'cupy'])", 3),
        ("setuptools.setup(setup_requires=('cupy',))", 1),
        ("from setuptools import setup as s\ns(install_requires='six\\ncupy')", 2),
        ('setup(install_requires="""\nsix  # why\ncupy\n""")', 3),
        ('A = """six\ncupy pip""".split()\nsetup(install_requires=A)', 2),
        ("A = ['cupy']\nB: list = A + ['six']\nsetup(install_requires=[*B])", 1),
        ("A = []\nA += ['six']\nA.extend(['cupy'])\nsetup(install_requires=sorted(A))", 3),
        ("A = []\nK = dict(install_requires=A)\nA.append('cupy')\nsetup(**K)", 3),
        ("A = ['cupy']\nif x:\n  A = ['six']\nsetup(install_requires=A)", 1),
        ("A = []\nif sys.platform != 'win32':\n  A.append('cupy')\nsetup(install_requires=A)", 3),
        ("try:\n  import x\nexcept E:\n  A = ['cupy']\nsetup(install_requires=A)", 4),
        ("V = '1'\nsetup(install_requires=[f'cupy=={V}', 'a==%s' % V, 'b=={}'.format(V)])", 2),
        ("E = {}\nE['gpu'] = ['cupy']\nE['all'] = sum(E.values(), [])\nsetup(extras_require=E)", 2),
        ("setup(extras_require={':os_name==\"posix\"': ['cupy']})", 1),
        (
            "def f(a):\n  setup(install_requires=a)\nif __name__ == '__main__':\n  f(['cupy'])",
            4,
        ),
    ],
)
def test_a_literal_requirement_is_found_on_its_line(world, text, line):
    assert check(world, "setup.py", text) == [f"{line} {DENIED}"]


@pytest.mark.parametrize(
    "text",
    [
        "setup(name='x', keywords=['cupy'], tests_require=['cupy'], version=compute())",
        "A = ['cupy']\nA = ['six']\nsetup(install_requires=A)",
        "A = ['cupy', 'six']\nA.remove('cupy')\nsetup(install_requires=A)",
        "A = []\nif platform.system() == 'Windows':\n  A += ['cupy']\nsetup(install_requires=A)",
        "setup(install_requires=['six' if sys.platform.startswith('linux') else 'cupy'])",
        "setup(extras_require={'x:os_name==\"nt\"': ['cupy']})",
        "setup(name='cupy', extras_require={'a': ['six'], 'all': ['cupy[a,all]']})",
        "P = '\\d'\nsetup(install_requires=None)",
    ],
)
def test_what_is_not_installed_passes(world, text):
    assert check(world, "setup.py", text) == []


@pytest.mark.parametrize(
    "text",
    [
        "setup(install_requires=open('requirements/gpu.txt').read().splitlines())",
        "with open(os.path.join(os.path.dirname(__file__), 'requirements', 'gpu.txt')) as f:\n"
        "  A = [x.strip() for x in f if x and not x.startswith('#')]\n"
        "setup(install_requires=A)",
        "D = Path(__file__).resolve().parent / 'requirements'\n"
        "setup(install_requires=(D / 'gpu.txt').read_text().split('\\n'))",
        "def read(name='gpu'):\n  found = []\n"
        "  for line in io.open(f'requirements/{name}.txt'):\n"
        "    if line.startswith('-r'):\n      found += read(line.split()[1])\n"
        "    else:\n      found.append(line)\n  return found\n"
        "setup(install_requires=read())",
        "setup(install_requires=[str(r) for r in parse_requirements('requirements/gpu.txt')])",
        "setup(extras_require={k: list(open('requirements/' + k + '.txt')) for k in ['gpu']})",
    ],
)
def test_a_requirements_file_that_it_reads_is_checked(world, text):
    assert check(world, "setup.py", text) == IN_FILE


@pytest.mark.parametrize(
    "text",
    [
        "setup(install_requires=compute())",
        "setup(install_requires=['six'] + other.LIST)",
        "setup(install_requires=[x for x in ['cupy'] if wanted(x)])",
        "setup(install_requires=['torch==' + open('VERSION.txt').read()])",
        "setup(install_requires=open('gone.txt').readlines())",
        "setup(install_requires=json.load(open('deps.json')))",
        "setup(extras_require=compute())",
        "setup(extras_require={name(): ['cupy']})",
        "setup(**compute())",
        "other.main()",
        "A = ['x']; " + "A = A + [a + 'x' for a in A] + [a + 'y' for a in A]; " * 30,
    ],
)
def test_anything_else_fails_strict(world, text):
    assert check(world, "setup.py", text) == [f"1 {UNCHECKED}"]
    world.check("--strict setup.py", 1)


def test_the_file_is_never_run(world):
    assert check(world, "setup.py", "open('ran', 'w')\n" + LITERAL) == [f"4 {DENIED}"]
    assert not (world.folder / "ran").exists()


def test_setup_cfg(world):
    text = """\
[metadata]
description = 100% cupy
[options]
setup-requires = six; pycuda
install_requires =
    # cupy
    six  # why

    xformers
    cupy; os_name == "nt"
[options.extras_require]
gpu =
    tensorrt
all =
    %(gpu)s
    six
more = file: requirements/gpu.txt
"""

    assert check(world, "setup.cfg", text) == [*(f"{n} {DENIED}" for n in (4, 9, 13)), *IN_FILE]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", "import setuptools\nsetup(install_requires=['six',"),
        ("setup.cfg", "[options]\ninstall_requires\nsix\n"),
        ("setup.cfg", "[options]\ninstall_requires = a @ https://host.invalid/%2B\n"),
        ("setup.cfg", "[options]\n[options]\n"),
    ],
)
def test_a_damaged_file_gets_one_located_error(world, name, text):
    world.write(name, text)

    assert world.check(name, 2) == [f"{name}:2 error unreadable-file"]


@pytest.mark.parametrize(("name", "text"), [("setup.py", LITERAL), ("setup.cfg", CONFIG)])
def test_as_windows_saves_it(world, name, text):
    assert check(world, name, text.replace("\n", "\r\n").encode("utf-8-sig")) == [f"3 {DENIED}"]


@pytest.mark.parametrize("table", ["[build-system]", "[project]\ndynamic = ['dependencies']"])
@pytest.mark.parametrize(("name", "text"), [("setup.py", LITERAL), ("setup.cfg", CONFIG)])
def test_a_pyproject_leads_to_the_file_that_has_its_dependencies(world, table, name, text):
    write_tree(world.folder, {"p/pyproject.toml": table, f"p/{name}": text, "r.txt": "-e ./p"})

    for argument in ("p/pyproject.toml", "r.txt", "p"):
        assert world.check(argument) == [f"p/{name}:3 {DENIED}"]


def test_dependencies_that_only_another_backend_knows_fail_strict(world):
    world.write("pyproject.toml", "[project]\ndynamic = ['dependencies']")

    assert world.check("--strict pyproject.toml") == [f"pyproject.toml:2 {UNCHECKED}"]


def test_an_ignore_comment_works_and_fix_leaves_the_file(world):
    text = "setup(install_requires=[\n'cupy',  # accelpin: ignore[denied-package]\n'pycuda'])"
    path = world.write("setup.py", text)

    assert world.check("--fix setup.py") == [f"setup.py:3 {DENIED}"]
    assert path.read_text() == text


@pytest.mark.parametrize("name", ["setup.py", "setup.cfg", "pyproject.toml"])
def test_install_refuses_with_a_hint_that_works(musa, name):
    musa.public.add("six 1.0")
    project = {**Package.parse("ext 1.0: six").project(), "setup.py": LITERAL, "setup.cfg": ""}
    write_tree(musa.folder / "ext", project)

    assert "with `--only-deps ./ext`" in musa.install(f"-r ext/{name}", 2).err
    assert musa.install("--only-deps ./ext").added == ["six==1.0 (public)"]
