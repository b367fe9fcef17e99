"""conda's version notation, selectors and names, with the built-in rules."""

import pytest

from accelpin.adapt.offline import Adapter
from accelpin.inputs.conda_selectors import parse_selector
from accelpin.inputs.notations import parse_conda
from accelpin.models.findings import Origin
from accelpin.models.requirements import Request
from accelpin.models.target import EMPTY_ENVIRONMENT
from tests.support.memory import built_in_policy, read_request

ORIGIN = Origin("environment.yml", 1)


def adapted(request):
    adapter = Adapter(built_in_policy("musa"), "5.2.0", EMPTY_ENVIRONMENT)
    return [line.text for line in adapter.request(request).requirements], list(adapter.changes)


def in_conda_file(text):
    return adapted(Request(conda=(parse_conda(text, ORIGIN),)))


@pytest.mark.parametrize(
    ("conda", "pip"),
    [
        ("six", "six"),
        ("PyYAML", "pyyaml"),
        ("typing_extensions=4", "typing-extensions==4.*"),
        ("six=1.11", "six==1.11.*"),
        ("six = 1.11", "six==1.11.*"),
        ("six=1.11.2", "six==1.11.2.*"),
        ("six=1.11*", "six==1.11.*"),
        ("six=1.*.*", "six==1.*"),
        ("six 1.11.*", "six==1.11.*"),
        ("six==1.11", "six==1.11"),
        ("six 1.11", "six==1.11"),
        ("six=1.11=py38_0", "six==1.11"),
        ("six 1.11 py38_0", "six==1.11"),
        ("six=1.11.*=py*", "six==1.11.*"),
        ("six=*=py*", "six"),
        ("six=1.0rc1", "six==1.0rc1"),
        ("six=1!2.0", "six==1!2.0.*"),
        ("six >= 1.2 , < 2", "six<2,>=1.2"),
        ("six>=1.2,<=2 py38_0", "six<=2,>=1.2"),
        ("six >=1.2.*,<2.0a0", "six<2.0,>=1.2"),
        ("six=>1.2", "six>1.2"),
        ("six !=1.2.*", "six!=1.2.*"),
        ("six~=1.2", "six~=1.2"),
        ("six 1.11.*|1.13.*", "six!=1.12.*,<1.14,>=1.11"),
        ("six[version='>=1, <2', build=py*]", "six<2,>=1"),
        ("conda-forge::six=1", "six==1.*"),
        ("https://mirror.invalid/cloud/conda-forge::six", "six"),
        ("https://mirror.invalid/conda-forge/noarch/six-1.16.0-pyh_0.tar.bz2", "six==1.16.0"),
        ("unheard-of=1.2=pypi_0", "unheard-of==1.2"),
    ],
)
def test_the_same_meaning_is_no_change_of_the_line(conda, pip):
    requirements, changes = in_conda_file(conda)

    assert requirements == [pip]
    assert [change for change in changes if change.is_line] == []


@pytest.mark.parametrize(
    ("conda", "pip", "why"),
    [
        ("six 1.1|1.3|1.2", "six==1.3", "newest alternative"),
        ("six (>=1,<2)|>3", "six>3", "newest alternative"),
        ("six=1.*.3", "six", "cannot express"),
        ("pytorch=2.9.1", "torch==2.9.1", "conda's name for torch"),
        ("pytorch::pytorch=2.1=*cuda*", "torch==2.1", "conda's name for torch"),
        ("pytorch-gpu", "torch", "conda's name for torch"),
        ("pytorch_scatter", "torch-scatter", "conda's name"),
        ("python-graphviz", "graphviz", "conda's name"),
        ("faiss-gpu", "faiss-cpu", "CUDA build"),
        ("graphviz", None, "not a Python one"),
        ("_libgcc_mutex=0.1=main", None, "not a Python one"),
        ("pip=20.3", None, "not a Python one"),
        ("cudatoolkit=11.3", None, "CUDA software"),
        ("unheard-of=1=py_0", None, "not known"),
        ("acme::six", None, "not known"),
        ("six[channel=acme]", None, "not known"),
    ],
)
def test_any_other_meaning_is_reported(conda, pip, why):
    requirements, changes = in_conda_file(conda)

    assert requirements == ([pip] if pip else [])
    ((new, reason),) = [(change.new, change.why) for change in changes if change.is_line]
    assert new == pip and why in reason


@pytest.mark.parametrize(
    "text", ["six==", "six 1 2 3", "six[version=1", "six[when=python<3]", "-c x", "a" * 600]
)
def test_invalid_entries(text):
    assert parse_conda(text, ORIGIN) is None


@pytest.mark.parametrize(
    ("line", "pip"),
    [
        ("numpy=1.21.2", "numpy==1.21.2"),
        ("numpy=1.21", "numpy==1.21.*"),
        ("numpy 1.21", "numpy==1.21.*"),
        ("unheard-of=1=py_0", "unheard-of==1"),
        ("unheard-of=1=h7b6447c_0", None),
        ("conda-forge::python-lmdb=1.4", "lmdb==1.4.*"),
        ("acme::six=1", None),
        ("glib=2.58.3=py38h73cb85d_1004", None),
        ("ffmpeg=4.3", None),
        ("lmdb=0.9.29=h2531618_0", None),
        ("lmdb=1.4.1", "lmdb==1.4.1"),
        ("lmdb=1.4.1=pypi_0", "lmdb==1.4.1"),
    ],
)
def test_in_a_requirements_file(line, pip):
    requirements, (change,) = adapted(read_request([line], ()))

    assert requirements == ([pip] if pip else [])
    assert change.new == pip


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("linux", True),
        ("not linux64", True),
        ("osx or win", False),
        ("unix and not (x86_64 or osx)", True),
        ("not (linux and aarch64)", False),
    ],
)
def test_selectors_on_linux_aarch64(selector, expected):
    machine = {"sys_platform": "linux", "os_name": "posix", "platform_machine": "aarch64"}

    assert parse_selector(selector).evaluate(machine) is expected


@pytest.mark.parametrize("text", ["optional", "1", "linux or", "linux()", ""])
def test_other_comments_are_no_selectors(text):
    assert parse_selector(text) is None


def test_no_built_in_name_is_in_two_lists():
    rules = built_in_policy("musa").rules.conda_names
    python = [name for rule in rules for name in (*rule.same.items, *rule.renames)]

    assert len(python) == len(set(python)) > 900
    assert [name for name in python if any(name in rule.own for rule in rules)] == []
