"""Each form in Poetry's documentation of dependencies gives what the real Poetry installs.

Poetry takes seconds to start, so each project has many forms. TESTS_POETRY names its program.
"""

import re
from pathlib import Path

import pytest

from tests.support.archives import Package
from tests.support.projects import Projects, local_project, needs_poetry

pytestmark = needs_poetry

HEAD = "[tool.poetry]\nname = 'app'\nversion = '1.0'\ndescription = ''\nauthors = []\n"
PROJECT = "[project]\nname = 'app'\nversion = '1.0'\nrequires-python = '>=3.9'\n"
DEPENDENCIES = "[tool.poetry.dependencies]\npython = '^3.9'\n"
BACKEND = "[build-system]\nrequires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'\n"
WHEEL_NAME, WHEEL = Package.parse("member 1.0").wheel()
VERSIONS = ("0.0.3", "0.0.4", "0.2.3", "0.3.0", "1.2.3", "1.2.9", "1.3.0", "2.0.0", "3.1", "4.0a1")
CONSTRAINTS = {
    "^1.2.3": "1.3.0",
    "^0.2.3": "0.2.3",
    "^0.0.3": "0.0.3",
    "^0.0": "0.0.4",
    "^0": "0.3.0",
    "~1.2.3": "1.2.9",
    "~1": "1.3.0",
    "~=1.2": "1.3.0",
    "*": "3.1",
    "1.2.*": "1.2.9",
    "1.2.3": "1.2.3",
    "==2.0": "2.0.0",
    ">= 1.2, < 1.5": "1.3.0",
    ">1 <2": "1.3.0",
    "!= 3.1": "2.0.0",
    "^1.2, !=1.3.0": "1.2.9",
    "~1.2 || >=5": "1.2.9",
    "<0.3 || ^2": "2.0.0",
    ">3.1": "4.0a1",
}


def source(name, priority="primary"):
    return f"[[tool.poetry.source]]\nname = '{name}'\nurl = '${name}'\npriority = '{priority}'\n"


PUBLIC = source("public")
EXCLUSIVE = f"""{PROJECT}dependencies = ["secret (==1.0) ; extra != 'new'"]
[project.optional-dependencies]
new = ['secret (==3.0)']
[tool.poetry.dependencies]
secret = [
    {{ markers = "extra != 'new'", source = 'corp' }},
    {{ markers = "extra == 'new'", source = 'second' }},
]
{PUBLIC}{source("corp", "explicit")}{source("second", "explicit")}"""


def case(name, text, expect, files=None, extras=(), groups=(), default_groups=()):
    """`expect` is a part of the result, so that the two tools cannot agree on nothing."""
    return pytest.param(text, files or {}, expect, extras, groups, default_groups, id=name)


CASES = [
    case(
        "constraints",
        HEAD
        + DEPENDENCIES
        + "".join(f"v{number} = '{text}'\n" for number, text in enumerate(CONSTRAINTS))
        + PUBLIC,
        {f"v{number}": version for number, version in enumerate(CONSTRAINTS.values())},
    ),
    case(
        "conditions-extras-and-groups",
        f"""{HEAD}{DEPENDENCIES}
alpha = [{{ version = '<=1.0', python = '<3.9' }}, {{ version = '^1.2', python = '>=3.9' }}]
beta = {{ version = '*', allow-prereleases = true }}
v0 = {{ version = '*', platform = 'darwin' }}
v1 = {{ version = '^1', platform = 'linux', python = '^3.9 || ~2.7' }}
v2 = {{ version = '*', markers = "os_name == 'nt'" }}
v4 = {{ version = '^2', optional = true }}
v5 = {{ version = '*', optional = true }}
windows = '*'
[tool.poetry.dependencies.featured]
version = '*'
extras = ['more']
[tool.poetry.extras]
chosen = ['v4']
unused = ['v5']
[tool.poetry.dev-dependencies]
gamma = '^1'
[tool.poetry.group.docs]
optional = true
include-groups = ['lint']
dependencies.v6 = '*'
[tool.poetry.group.lint]
optional = true
dependencies.v7 = '*'
[tool.poetry.group.bench]
optional = true
dependencies.v8 = '*'
{PUBLIC}""",
        {"alpha": "1.3", "beta": "4.0b1", "v4": "2.0.0", "gamma": "1.0", "v7": "3.1", "omega": "2"},
        extras=["chosen"],
        groups=["docs"],
        default_groups=["dev"],
    ),
    case(
        "paths-urls-and-repositories",
        f"""{HEAD}{DEPENDENCIES}
user = '*'
mylib = {{ path = 'mylib', develop = true }}
member = {{ path = '{WHEEL_NAME}' }}
archive = {{ url = '$wheel' }}
repo = {{ git = '$git', tag = 'v1' }}
inner = {{ git = '$git', branch = 'next', subdirectory = 'inner' }}
secret = {{ version = '^1', source = 'corp' }}
{PUBLIC}{source("corp", "explicit")}""",
        {"mylib": "1.0 -e /app/mylib", "archive": "1.0 host", "repo": "1.0", "secret": "1.0 corp"},
        {"mylib": local_project("mylib 1.0: delta<2"), WHEEL_NAME: WHEEL},
    ),
    case(
        "nested-paths",
        f"{HEAD}{DEPENDENCIES}mylib = {{ path = 'libs/mylib' }}\n{PUBLIC}",
        {"mylib": "1.0 /app/libs/mylib", "inner": "1.0 /app/libs/inner", "gamma": "1.0 public"},
        {
            "libs/mylib/pyproject.toml": HEAD.replace("app", "mylib")
            + f"{DEPENDENCIES}inner = {{ path = '../inner' }}\ngamma = '^1'\n{BACKEND}",
            "libs/mylib/mylib.py": "",
            "libs/inner": local_project("inner 1.0"),
        },
    ),
    case(
        "priorities",
        f"{HEAD}{DEPENDENCIES}beta = '<2'\nsecret = '^3'\ngamma = '*'\nrare = '*'\n"
        + source("second", "supplemental")
        + source("corp")
        + PUBLIC,
        {"beta": "1.5 corp", "secret": "3.0 second", "gamma": "2.0 public", "rare": "1.0 second"},
    ),
    case(
        "enriched-standard-tables",
        f"""{PROJECT}dependencies = ['secret', 'alpha (>=1)', 'mylib', 'beta']
[project.optional-dependencies]
more = ['gamma']
[dependency-groups]
test = ['rare']
[tool.poetry.dependencies]
secret = {{ source = 'corp' }}
alpha = '<1.3'
mylib = {{ path = 'mylib' }}
beta = {{ allow-prereleases = true }}
gamma = {{ source = 'second' }}
omega = '*'
[tool.poetry.group.test.dependencies]
rare = {{ source = 'second' }}
{PUBLIC}{source("corp", "explicit")}{source("second", "explicit")}""",
        {"secret": "2.0 corp", "alpha": "1.2.9", "gamma": "1.5 second", "mylib": "1.0 /app/mylib"},
        {"mylib": local_project("mylib 1.0")},
        extras=["more"],
        default_groups=["test"],
    ),
    case(
        "dynamic-dependencies",
        f"{PROJECT}dynamic = ['dependencies']\noptional-dependencies.more = ['gamma']\n"
        f"[tool.poetry.dependencies]\nalpha = '~1.2'\n{PUBLIC}",
        {"alpha": "1.2.9", "gamma": "2.0"},
        extras=["more"],
    ),
    case("exclusive-extras-without", EXCLUSIVE, {"secret": "1.0 corp"}),
    case("exclusive-extras-with", EXCLUSIVE, {"secret": "3.0 second"}, extras=["new"]),
]


def as_poetry_1_wrote_it(lock):
    """Before version 2.1, a lock did not give each package its groups and markers."""
    head, _, tail = lock.partition("[metadata]")
    head = re.sub(r"(?m)^(?:groups|markers) = .*\n", "", head)
    return head + "[metadata]" + re.sub(r'lock-version = ".*"', 'lock-version = "2.0"', tail)


@pytest.mark.parametrize(("text", "files", "expect", "extras", "groups", "default_groups"), CASES)
def test_same_as_poetry(world, server, text, files, expect, extras, groups, default_groups):
    projects = Projects(world, server)
    projects.add_poetry_core()
    for number in range(len(CONSTRAINTS)):
        world.public.add(*(f"v{number} {version}" for version in VERSIONS))
    projects.write({**files, "pyproject.toml": f"{text}\n{BACKEND}", "app.py": ""})
    choose = [*(f"--extras={name}" for name in extras), *(f"--with={name}" for name in groups)]
    projects.poetry("install", "--no-root", *choose)
    wanted = projects.installed_by_peer()
    assert {name: wanted[name][: len(part)] for name, part in expect.items()} == expect
    private = {name for name, place in wanted.items() if not place.endswith("public")}
    extra_options = " ".join(f"--extra {name}" for name in extras)
    group_options = " ".join(f"--group {name}" for name in groups)
    all_groups = " ".join(f"--group {name}" for name in (*groups, *default_groups))

    def compare(command, with_app=True):
        planned = projects.planned(command)
        assert planned == ({**wanted, "app": "1.0 -e /app"} if with_app else wanted), command
        assert "supplemental" in text or not private & set(world.public.asked()), command

    compare(f"install -r pyproject.toml {extra_options} {all_groups}", with_app=False)
    # pip cannot use a wheel whose metadata has ||, or `extra !=` together with that extra.
    if "|| >=5" not in text and "new" not in extras:
        compare(f"install -e .[{','.join(extras)}] {all_groups}")
    if "|| >=5" not in text:
        compare(f"sync {extra_options} {group_options}")
    compare(f"sync --no-install-project {extra_options} {group_options}", with_app=False)
    compare(f"sync --adapt --no-install-project {extra_options} {group_options}", with_app=False)
    Path("poetry.lock").write_text(as_poetry_1_wrote_it(Path("poetry.lock").read_text()))
    compare(f"sync --no-install-project {extra_options} {group_options}", with_app=False)
