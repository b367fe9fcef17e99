"""Each form in uv's documentation of dependencies gives what the real uv installs."""

import pytest

from tests.support.archives import Package
from tests.support.projects import Projects, local_project

CORP = "[[tool.uv.index]]\nname = 'corp'\nurl = '$corp'\n"
SECOND = "[[tool.uv.index]]\nname = 'second'\nurl = '$second'\n"
SOURCES = "[tool.uv.sources]\n"
SECRET = f"{SOURCES}secret = {{ index = 'corp' }}\n{CORP}explicit = true\n"
EXTRAS = "[project.optional-dependencies]\n"
MYLIB = {"mylib": local_project("mylib 1.0: gamma<2")}
WHEEL_NAME, WHEEL = Package.parse("mylib 1.0").wheel()
CONFLICTING = f"""
{EXTRAS}old = ['beta<2', 'secret']
new = ['beta>=2', 'secret']
[dependency-groups]
one = ['gamma<2']
two = ['gamma>=2']
[tool.uv]
conflicts = [[{{ extra = 'old' }}, {{ extra = 'new' }}], [{{ group = 'one' }}, {{ group = 'two' }}]]
{SOURCES}secret = [{{ index = 'corp', extra = 'old' }}, {{ index = 'second', extra = 'new' }}]
{CORP}explicit = true
{SECOND}explicit = true
"""
WORKSPACE = "[tool.uv.workspace]\nmembers = ['packages/*']\nexclude = ['packages/broken']\n"


def case(name, requires, tables="", files=None, expect=None, choose=""):
    """`expect` is a part of the result, so that the two tools cannot agree on nothing."""
    return pytest.param(requires, tables, files or {}, expect, choose, id=name)


CASES = [
    case(
        "markers-and-forks",
        "beta<2; python_version < '3.8' | beta>=2; python_version >= '3.8'"
        " | featured[more] | windows",
        expect={"beta": "3.0 public", "omega": "2.0 public"},
    ),
    case(
        "path-and-index-also-below-a-public-package",
        "user | mylib | secret",
        f"{SOURCES}mylib = {{ path = 'mylib' }}\n{SECRET.removeprefix(SOURCES)}",
        MYLIB,
        {"mylib": "1.0 /app/mylib", "secret": "2.0 corp", "gamma": "1.0 public"},
    ),
    case(
        "sources-of-a-group-that-is-not-installed",
        "user",
        "[dependency-groups]\nlint = ['mylib', 'secret']\n"
        f"{SOURCES}mylib = {{ path = 'mylib' }}\n{SECRET.removeprefix(SOURCES)}",
        MYLIB,
        {"mylib": "1.0 /app/mylib", "secret": "2.0 corp"},
    ),
    case(
        "editable-and-nested",
        "mylib",
        f"{SOURCES}mylib = {{ path = 'libs/mylib', editable = true }}",
        {
            "libs/mylib": local_project(
                "mylib 1.0: inner | secret", SECRET + "[tool.uv.sources.inner]\npath = '../inner'"
            ),
            "libs/inner": local_project("inner 1.0"),
        },
        {"mylib": "1.0 -e /app/libs/mylib", "inner": "1.0 /app/libs/inner", "secret": "2.0 corp"},
    ),
    case(
        "files-and-urls",
        "mylib | archive",
        f"{SOURCES}mylib = {{ path = '{WHEEL_NAME}' }}\narchive = {{ url = '$wheel' }}",
        {WHEEL_NAME: WHEEL},
        {"mylib": f"1.0 /app/{WHEEL_NAME}", "archive": "1.0 host"},
    ),
    case("sdist-url", "archive", f"{SOURCES}archive.url = '$sdist'", {}, {"archive": "1.1 host"}),
    case(
        "url-in-the-requirement",
        "user | mylib @ $app/mylib",
        "",
        MYLIB,
        {"mylib": "1.0 /app/mylib"},
    ),
    *(
        case(
            f"git-{name}", "repo", f"{SOURCES}repo = {{ git = '$git'{key} }}", {}, {"repo": version}
        )
        for name, key, version in (
            ("default", "", "3.0"),
            ("tag", ", tag = 'v1'", "1.0"),
            ("branch", ", branch = 'next'", "2.0"),
            ("rev", ", rev = '$commit'", "1.0"),
        )
    ),
    case(
        "git-subdirectory-with-its-own-sources",
        "other",
        f"{SOURCES}other = {{ git = '$git', subdirectory = 'other' }}",
        expect={"other": "1.0 /repository@", "inner": "1.0 /repository@"},
    ),
    case(
        "sources-by-marker",
        "mylib | secret | archive",
        f"""{SOURCES}
mylib = [
    {{ path = 'mylib', marker = "sys_platform == 'linux'" }},
    {{ index = 'everyone', marker = "sys_platform != 'linux'" }},
]
secret = [
    {{ index = 'corp', marker = "sys_platform == 'darwin'" }},
    {{ index = 'second', marker = "sys_platform == 'linux'" }},
]
archive = {{ url = '$wheel', marker = "sys_platform == 'darwin'" }}
{CORP}explicit = true
{SECOND}explicit = true
[[tool.uv.index]]
name = 'everyone'
url = '$public'
explicit = true
""",
        MYLIB,
        {"mylib": "1.0 /app/mylib", "secret": "3.0 second", "archive": "9.0 public"},
    ),
    case(
        "conflicts-first",
        "alpha",
        CONFLICTING,
        expect={"beta": "1.0 public", "secret": "2.0 corp", "gamma": "2.0 public"},
        choose="--extra old --group two",
    ),
    case(
        "conflicts-second",
        "alpha",
        CONFLICTING,
        expect={"beta": "3.0 public", "secret": "3.0 second", "gamma": "1.0 public"},
        choose="--extra new --group one",
    ),
    case(
        "groups",
        "alpha",
        f"""
[dependency-groups]
dev = [{{ include-group = 'lint' }}]
lint = ['secret']
docs = ['omega']
[tool.uv]
dev-dependencies = ['delta']
{SOURCES}secret = {{ index = 'corp', group = 'dev' }}
{CORP}explicit = true
""",
        expect={"delta": "2.0 public", "secret": "2.0 corp"},
        choose="--group dev",
    ),
    case(
        "extra-that-names-extras",
        "",
        f"{EXTRAS}a = ['gamma']\nb = ['delta']\nall = ['app[a]', \"app[b]; os_name == 'nt'\"]",
        expect={"gamma": "2.0 public"},
        choose="--extra all",
    ),
    case(
        "first-index",
        "secret | beta | gamma | alpha",
        CORP + SECOND,
        expect={"secret": "2.0 corp", "beta": "1.5 corp", "gamma": "1.5 second"},
    ),
    case(
        "default-index",
        "secret | beta",
        f"{CORP}default = true\n{SECOND}",
        expect={"secret": "3.0 second", "beta": "1.5 corp"},
    ),
    case(
        "first-match",
        "secret>=3 | beta",
        f"[tool.uv]\nindex-strategy = 'unsafe-first-match'\n{CORP}{SECOND}",
        expect={"secret": "3.0 second", "beta": "1.5 corp"},
    ),
    case(
        "best-match",
        "secret<9 | beta",
        f"[tool.uv]\nindex-strategy = 'unsafe-best-match'\n{CORP}{SECOND}",
        expect={"secret": "3.0 second", "beta": "3.0 public"},
    ),
    case(
        "flat-indexes",
        "mylib | secret",
        "[[tool.uv.index]]\nurl = './wheelhouse'\nformat = 'flat'\n"
        "[[tool.uv.index]]\nurl = '$flat'\nformat = 'flat'",
        {f"wheelhouse/{WHEEL_NAME}": WHEEL},
        {"mylib": "1.0 local", "secret": "3.0 second"},
    ),
    case(
        "index-options-of-pip",
        "secret | alpha | mylib<9",
        "[tool.uv]\nextra-index-url = ['$corp']\nfind-links = ['wheelhouse']",
        {f"wheelhouse/{WHEEL_NAME}": WHEEL},
        {"secret": "2.0 corp", "mylib": "1.0 local"},
    ),
    case(
        "uv-toml",
        "secret | mylib",
        f"[tool.uv]\nextra-index-url = ['$second']\n{SOURCES}mylib.path = 'mylib'",
        {"uv.toml": "[[index]]\nurl = '$corp'", **MYLIB},
        {"secret": "2.0 corp", "gamma": "1.0 public"},
    ),
    case(
        "workspace",
        "member",
        f"{WORKSPACE}{SECRET}[tool.uv.sources.member]\nworkspace = true\n"
        "[tool.uv.sources.other]\nworkspace = true",
        {
            "packages/member": local_project("member 1.0: other | secret"),
            "packages/other": local_project("other 1.0"),
            "packages/unused": local_project("unused 1.0: omega"),
            "packages/broken/pyproject.toml": "[",
        },
        {"other": "1.0 -e /app/packages/other", "secret": "2.0 corp"},
    ),
    case(
        "virtual",
        "mylib | inner",
        f"{SOURCES}mylib = {{ path = 'mylib', package = false }}\ninner.path = 'inner'",
        {**MYLIB, "inner": local_project("inner 1.0: delta", "[tool.uv]\npackage = false")},
        {"gamma": "1.0 public", "delta": "2.0 public"},
    ),
    case(
        "constraints-overrides-exclusions",
        "capper | alpha<1 | windows | featured[more] | user",
        """[tool.uv]
constraint-dependencies = ['gamma<2', 'rare<1']
override-dependencies = ['beta==2.0', 'alpha==1.3', 'delta<2', "secret; os_name == 'nt'"]
exclude-dependencies = ['omega', { package = { name = 'user' }, dependencies = ['mylib'] }]
""",
        expect={"beta": "2.0", "alpha": "1.3", "gamma": "1.0", "delta": "1.0"},
    ),
    case(
        "dependency-metadata",
        "capper",
        "[[tool.uv.dependency-metadata]]\nname = 'capper'\nrequires-dist = ['beta>2', 'omega']",
        expect={"beta": "3.0", "omega": "2.0"},
    ),
    case(
        "exclude-newer",
        "beta | gamma | delta | secret",
        "[tool.uv]\nexclude-newer = '2021-12-31T00:00:00Z'\n"
        "exclude-newer-package = { beta = '2022-12-31', delta = false }\n"
        f"{SECRET}exclude-newer = false",
        expect={"beta": "2.0", "gamma": "1.0", "delta": "2.0", "secret": "2.0"},
    ),
    case("prerelease", "beta", "[tool.uv]\nprerelease = 'allow'", {}, {"beta": "4.0b1"}),
    case(
        "settings-without-effect",
        "secret | mylib",
        "[tool.uv]\nno-sources-package = ['mylib']\nlink-mode = 'copy'\n"
        "environments = [\"sys_platform == 'linux'\"]\n"
        f"{SECRET}[tool.uv.sources.mylib]\npath = 'mylib'",
        MYLIB,
        {"mylib": "9.0 public", "secret": "2.0 corp"},
    ),
]


@pytest.fixture
def projects(world, server):
    return Projects(world, server)


@pytest.mark.parametrize(("requires", "tables", "files", "expect", "choose"), CASES)
def test_same_as_uv(projects, requires, tables, files, expect, choose):
    requires = requires.replace("$app", projects.values["app"])
    projects.write({**files, **local_project(f"app 1.0: {requires}", tables)})
    projects.uv("sync", *choose.split())
    wanted = projects.installed_by_peer()
    assert {name: wanted[name][: len(text)] for name, text in expect.items()} == expect
    private = {name for name, text in wanted.items() if not text.endswith("public")}
    is_pinned = "best-match" not in tables and "find-links" not in tables
    words = choose.split()
    extras = ",".join(name for flag, name in zip(words, words[1:]) if flag == "--extra")
    groups = " ".join(
        f"--group {name}" for flag, name in zip(words, words[1:]) if flag == "--group"
    )

    for command, with_app in (
        (f"install -r pyproject.toml {choose}", False),
        (f"install -e .[{extras}] {groups}", True),
        (f"sync {choose}", True),
        (f"sync --adapt {choose}", True),
    ):
        planned = projects.planned(command)

        assert planned == {n: text for n, text in wanted.items() if with_app or n != "app"}, command
        assert not (is_pinned and private & set(projects.world.public.asked())), command
        assert "Adapted" not in projects.message


def test_a_root_without_a_project_installs_every_member(projects):
    virtual = "[project]\nname = 'other'\nversion = '1'\ndependencies = ['delta']"
    projects.write(
        {
            "pyproject.toml": f"[dependency-groups]\ndev = ['omega']\n{WORKSPACE}{SECRET}",
            "packages/member": local_project("member 1.0: secret"),
            "packages/other/pyproject.toml": virtual,
        }
    )
    projects.uv("sync")
    wanted = projects.installed_by_peer()

    assert sorted(wanted) == ["delta", "member", "omega", "secret"]
    assert projects.planned("sync") == wanted
    assert projects.planned("install -r pyproject.toml --group dev") == wanted


def test_a_member_inherits_its_workspaces_sources_and_settings(projects):
    root = f"[tool.uv]\nconstraint-dependencies = ['beta<2']\n{WORKSPACE}{SECRET}"
    projects.write(
        {
            **local_project("app 1.0", root),
            "packages/member": local_project("member 1.0: secret | beta"),
        }
    )
    projects.uv("sync", "--package", "member")

    assert projects.planned("install -e packages/member") == projects.installed_by_peer()
    assert projects.installed_by_peer()["beta"] == "1.0 public"


@pytest.mark.parametrize(
    "choose", ["", "--no-default-groups", "--no-install-project", "--group docs --extra more"]
)
def test_what_sync_installs_unasked(projects, choose):
    tables = f"""
{EXTRAS}more = ['beta']
[dependency-groups]
dev = ['gamma']
lint = ['delta']
docs = ['omega']
[tool.uv]
default-groups = ['lint']
"""
    projects.write(local_project("app 1.0: alpha", tables))
    projects.uv("sync", *choose.split())

    assert projects.planned(f"sync {choose}") == projects.installed_by_peer()
    assert "gamma" not in projects.installed_by_peer()


@pytest.mark.parametrize(
    "choose", ["", "--extra more", "--group lint", "--extra more --group lint"]
)
def test_a_lock_that_uv_exports(projects, choose):
    tables = f"{EXTRAS}more = ['secret']\n[dependency-groups]\nlint = ['delta']\n{SECRET}"
    projects.write(local_project("app 1.0: alpha", tables))
    projects.uv("sync", *choose.split())
    projects.uv("export", "-o", "pylock.toml", *choose.split())

    for command in ("sync", "sync --adapt"):
        assert projects.planned(command) == projects.installed_by_peer()
        assert "secret" not in projects.world.public.asked()
