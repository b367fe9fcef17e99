"""A lock records its inputs, and `lock` without a requirement uses them."""

import os
import shutil

import pytest
import tomli

from tests.support.archives import Package, write_tree
from tests.support.index import Index
from tests.support.world import MUSA

PYPROJECT = """
[project]
name = "mine"
version = "1"
dependencies = ["app"]
optional-dependencies = { viz = ["plot"] }

[dependency-groups]
test = ["runner"]
"""


@pytest.fixture
def project(musa):
    musa.public.add("app 1: torch | lib", "lib 1", "plot 1", "runner 1", "cupy 1")
    musa.write("r.in", "app\n")
    musa.write("pyproject.toml", PYPROJECT)
    return musa


def load(world, name="pylock.toml"):
    return tomli.loads((world.folder / name).read_text())


def arguments(world, name="pylock.toml"):
    return load(world, name)["tool"]["accelpin"]["inputs"]["arguments"]


def versions(world, name="pylock.toml"):
    return {package["name"]: package.get("version") for package in load(world, name)["packages"]}


def check_offline(world, status=0, more=""):
    """It needs neither an index nor the cache."""
    world.public.log.clear(), world.vendor.log.clear()
    result = world.run(f"lock --check --offline --no-cache-dir {more}", status)
    assert world.public.log == world.vendor.log == []
    return result.message


def test_an_update_of_every_lock_in_the_directory(project):
    project.write("c.txt", "runner<3")
    project.run(f"lock {MUSA} -r pyproject.toml --extra viz --group test -c c.txt")
    project.run("lock --accel cpu lib -o lock.txt")
    project.public.add("lib 2", "plot 2", "runner 2", "runner 3")
    assert (
        project.run("lock --check").message == "lock.txt is up to date\npylock.toml is up to date\n"
    )
    assert project.run("lock").err.count("no package has changed") == 2

    said = project.run("lock -U").err

    assert "  changes:\n    lib 1 -> 2\nLocked" in said
    assert said.endswith("  changes:\n    lib 1 -> 2\n    plot 1 -> 2\n    runner 1 -> 2\n")
    assert "lib==2" in (project.folder / "lock.txt").read_text()
    assert check_offline(project).count("matches its inputs and the rules") == 2


def test_a_package_to_upgrade_may_be_in_only_one_lock(project):
    project.run("lock --accel cpu lib")
    project.run("lock --accel cpu lib plot -o pylock.viz.toml")
    project.public.add("lib 2", "plot 2")

    project.run("lock -P plot")

    assert versions(project, "pylock.viz.toml") == {"lib": "1", "plot": "2"}
    assert "do not list plat" in project.run("lock -P plat", 2).err


def test_locks_of_different_inputs_are_not_made_to_agree(project):
    project.public.add("lib 2")
    project.run("lock --accel cpu lib")
    project.run("lock --accel cpu lib==1 -o pylock.oldest.toml")

    project.run("lock -U")

    assert versions(project) == {"lib": "2"}


def test_a_lock_with_an_extra_of_its_own_still_agrees(project):
    project.public.add("plot 2: lib==1")
    project.vendor.add("torch 2.9.1+cpu")
    project.run("lock --accel musa --accel cpu --sdk musa=5.2.0 -r pyproject.toml")
    project.run("lock --accel musa --extra viz")
    project.public.add("lib 2")

    project.run("lock -U")

    assert versions(project, "pylock.cpu.toml")["lib"] == "1"
    assert "plot" in versions(project, "pylock.musa.toml")


def test_a_lock_that_has_lost_a_package(project):
    project.run(f"lock {MUSA} app plot")
    entries = (project.folder / "pylock.toml").read_text().split("[[packages]]\n")
    kept = [text for text in entries if not text.startswith(('name = "lib"', 'name = "plot"'))]
    project.write("pylock.toml", "[[packages]]\n".join(kept))

    assert "plot is required, but is not in the lock" in check_offline(project, 1)
    assert "app 1 requires lib, which is not in the lock" in project.run("sync").err


def test_options_that_decide_the_result_are_repeated(project, server):
    private = Index(server, "private")
    private.add("secret 1", "secret 2rc1")
    project.wheel("near 1")
    options = "--pre --allow cupy --override app:-lib -f wheels"
    project.run(f"lock {MUSA} {options} --source secret={private.url} -v app cupy secret near")
    before = versions(project)

    project.run("lock -U")

    assert versions(project) == before
    assert before["secret"] == "2rc1" and "lib" not in before
    assert "secret" not in project.public.asked()
    check_offline(project)
    assert "denied-package" in project.run(f"lock --check --rules {project.host_rules}", 1).err


def test_the_index_is_repeated(project, server):
    private = Index(server, "private")
    private.add("lib 0.5")
    project.run(f"lock --accel cpu -i {private.url} lib")

    project.run("lock -U")

    assert versions(project) == {"lib": "0.5"}
    assert project.public.log == []


def test_a_lock_cannot_change_what_the_host_has_locked(project):
    project.run("lock --accel cpu --allow cupy cupy")
    project.write("host.toml", "locked = ['allow']")

    assert "denied-package" in project.run("lock", 1).err


def test_a_rule_file_is_repeated(project):
    project.write("mine.toml", "allow = ['cupy']")
    project.run("lock --accel cpu --rules mine.toml cupy")

    project.run("lock -U")
    check_offline(project)


def test_a_given_option_is_added_to_the_recorded_ones(project):
    project.run(f"lock {MUSA} -r pyproject.toml")

    assert "+ plot 1" in project.run("lock --extra viz").err
    assert arguments(project) == ["--requirement=pyproject.toml", "--extra=viz"]
    assert "- plot 1" in project.run("lock -r pyproject.toml").err


def test_paths_are_relative_and_the_checkout_can_move(project, monkeypatch):
    top = project.folder / "one"
    write_tree(top / "me", {"pyproject.toml": "[project]\nname = 'me'\nversion = '1'"})
    write_tree(top, {"r.in": "plot", "c.txt": "lib", "pyproject.toml": PYPROJECT})
    wheel = project.wheel("near 1", "one/wheels")
    monkeypatch.chdir(top)
    given = f"-r {top}/r.in -c file://{top}/c.txt -e {top}/me -f {top}/wheels"
    project.run(
        f"lock --accel cpu {given} --group {top}/pyproject.toml:test 'near @ file://{wheel}'"
    )

    assert arguments(project, "one/pylock.toml") == [
        "--requirement=r.in",
        "--constraint=c.txt",
        "--editable=./me",
        "--find-links=./wheels",
        "--group=pyproject.toml:test",
        "./wheels/near-1-py3-none-any.whl",
    ]
    assert str(project.folder) not in (top / "pylock.toml").read_text()
    shutil.move(top, project.folder / "two")
    monkeypatch.chdir(project.folder / "two")
    check_offline(project)
    assert "stale-lock" not in project.run("lock --check").err


def test_locks_in_another_directory(project, monkeypatch):
    os.mkdir("locks")
    project.run("lock --accel cpu --accel musa --sdk musa=5.2.0 lib -o locks/pylock.toml")

    for name in ("locks", "locks/pylock.toml"):
        assert project.run(f"lock --check -o {name}").err.count("is up to date") == 2
    assert project.run("lock --check -o locks --accel cpu").err.count("is up to date") == 1
    monkeypatch.chdir("locks")
    assert "run `accelpin lock -o locks/pylock.cpu.toml` there" in project.run("lock", 2).err


def test_no_credentials_are_recorded(project):
    index = project.public.url.replace("://", "://me:hunter2@")
    source = project.vendor.url.replace("://", "://hunter2@")
    direct = project.public.add("one 1").replace("://", "://me:hunter2@")
    given = f"-i {index} --source musa={source} --extra-index-url {project.public.url}?k=hunter2"

    said = project.run(f"lock {MUSA} {given} app 'one @ {direct}'").err

    assert "hunter2" not in (project.folder / "pylock.toml").read_text() + said
    assert "the URL of --index-url are not written to the lock" in said
    assert f"--index-url={project.public.url}" in arguments(project)
    check_offline(project)


def test_no_credentials_of_an_override_are_recorded(project):
    direct = project.public.add("lib 2").replace("://", "://me:hunter2@")

    said = project.run(f"lock {MUSA} app --override 'app:lib @ {direct}'").err

    assert versions(project)["lib"] == "2"
    assert "hunter2" not in (project.folder / "pylock.toml").read_text() + said
    check_offline(project)


def test_a_variable_in_a_recorded_url_is_filled_in_again(project):
    project.environ["TOKEN"] = "a-long-secret-token"
    index = project.public.url.replace("://", "://me:${TOKEN}@")
    project.write("r.in", f"-i {index}\nlib")
    project.run(f"lock --accel cpu -r r.in -i {index.replace('${TOKEN}', 'a-long-secret-token')}")
    project.public.requests.clear()

    project.run("lock -U")

    passwords = {request.authorization.password for request in project.public.requests}
    assert passwords == {"a-long-secret-token"}
    assert "a-long-secret-token" not in (project.folder / "pylock.toml").read_text()


def test_a_requirement_that_replaces_recorded_options_warns(project):
    project.run(f"lock {MUSA} -r pyproject.toml --extra viz")

    said = project.run("lock lib").err

    assert "replace the recorded inputs, which had --requirement=pyproject.toml --extra=viz" in said


def test_a_merge_conflict_has_a_way_out(project):
    project.run(f"lock {MUSA} -r r.in")
    text = (project.folder / "pylock.toml").read_text()
    project.write("pylock.toml", f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> other\n")

    assert "`git checkout --ours pylock.toml`" in project.run("lock", 2).err


def test_a_lock_of_a_platform_that_the_project_has_dropped_is_named(project):
    project.write("accelpin.toml", "accel = ['musa', 'cpu']\nsdk = { musa = '5.2.0' }")
    project.run("lock lib")
    project.write("accelpin.toml", "accel = ['musa']\nsdk = { musa = '5.2.0' }")

    assert "pylock.cpu.toml: this lock is for cpu, which" in project.run("lock").err


def test_the_offline_check_needs_no_token(project):
    project.environ["TOKEN"] = "hunter2"
    project.write("r.in", "-i " + project.public.url.replace("://", "://${TOKEN}@") + "\nlib")
    project.run("lock --accel cpu -r r.in")
    del project.environ["TOKEN"]

    check_offline(project)


def test_a_new_platform_of_the_project_gets_a_lock(project):
    project.write("accelpin.toml", "accel = ['musa']\nsdk = { musa = '5.2.0' }")
    project.run("lock lib --platform aarch64")
    project.public.add("lib 2")
    project.write("accelpin.toml", "accel = ['musa', 'cpu']\nsdk = { musa = '5.2.0' }")

    assert "pylock.cpu.toml does not exist" in check_offline(project, 1)
    project.run("lock")

    assert versions(project, "pylock.cpu.toml") == {"lib": "1"}
    assert load(project, "pylock.cpu.toml")["environments"] == load(project)["environments"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("r.in", "app\nplot", "the requirement plot was added"),
        ("r.in", "app>=1", "the requirement app was removed"),
        ("r.in", "app\n-c c.txt", "the constraint lib<1 was added"),
        ("r.in", "--pre\napp", "an option, a hash"),
        ("accelpin.toml", "[denied.x]\nnames = ['lib']", "the rule denied.x now applies"),
        ("accelpin.toml", "override = ['app:-lib']", "now applies"),
        ("accelpin.toml", "sdk = '4.3.0'", "sdk: 5.2.0 -> 4.3.0"),
        ("accelpin.toml", "as-of = '2024-01-01'", "as-of: none -> 2024-01-01"),
        (
            "accelpin.toml",
            "[platforms.musa.rows.'musa-5.2.0-torch-2.9.1']\nlimits = ['lib<1']",
            "the rule rows.musa-5.2.0-torch-2.9.1 has changed",
        ),
    ],
)
def test_the_offline_check_fails(project, name, text, said):
    project.write("c.txt", "lib<1")
    project.run(f"lock {MUSA} -r r.in")
    project.write(name, text)

    message = check_offline(project, 1)

    assert "error[stale-lock]: pylock.toml: this lock is out of date" in message
    assert said in message


def test_the_offline_check_ignores_what_has_no_meaning(project, server):
    project.write("r.in", "app>=1,<2\nPlot\n")
    project.run(f"lock {MUSA} -r r.in")
    project.write("r.in", "# a comment\r\nplot\r\n\r\napp <2, >=1  # why\r\n".encode("utf-16"))
    project.write("accelpin.toml", "[denied.x]\nnames = ['unrelated']")
    project.environ["ACCELPIN_SOURCE"] = f"musa={Index(server, 'mirror').url}"

    check_offline(project)
    check_offline(project, more="-r r.in")


def test_the_offline_check_reads_local_projects_and_their_settings(project):
    text = '[project]\nname = "me"\nversion = "1"\ndependencies = ["lib"]\n'
    project.write("me/pyproject.toml", text)
    project.write("pyproject.toml", PYPROJECT + '[tool.uv]\nexclude-newer = "7 days"\n')
    project.run(f"lock {MUSA} -r pyproject.toml -e me")
    check_offline(project)

    project.write("me/pyproject.toml", text.replace('"lib"', '"lib", "plot"'))
    assert "the requirement plot was added" in check_offline(project, 1)
    project.write("me/pyproject.toml", text)
    project.write("pyproject.toml", PYPROJECT + '[tool.uv]\nexclude-newer = "9 days"\n')
    assert "a project's setting" in check_offline(project, 1)


def test_the_offline_check_says_what_only_a_build_can_tell(project):
    write_tree(project.folder / "me", Package.parse("me 1: lib").project())
    project.run("lock --accel cpu ./me")

    assert "warning[unchecked]" in check_offline(project)


def test_a_lock_that_is_the_input(project):
    project.run("lock --accel cpu lib -o pylock.in.toml")
    project.run("lock --accel cpu -r pylock.in.toml")
    check_offline(project)

    project.run("lock plot -o pylock.in.toml")

    assert "the lock that is the input has changed" in check_offline(project, 1)


def test_the_online_check_warns_if_only_the_record_is_out_of_date(project):
    project.run("lock --accel cpu -r r.in -o pylock.toml --no-deps")
    project.write("r.in", "app>=1")

    assert "warning[stale-lock]" in project.run("lock --check").err
    project.run("lock")
    check_offline(project)


def test_every_lock_is_checked_in_one_run(project):
    for name in "abc":
        project.write(f"{name}.in", "lib")
        project.run(f"lock --accel cpu -r {name}.in -o pylock.{name}.toml")
    project.write("a.in", "plot")
    project.write("c.in", "nvidia-cublas")

    said = project.run("lock --check", 1).err

    assert "pylock.a.toml: this lock is out of date" in said
    assert "pylock.b.toml is up to date" in said
    assert "target: pylock.c.toml" in said


def test_without_a_lock_there_is_nothing_to_repeat(project):
    assert "no requirement was given" in project.run("lock --check", 2).err


def test_a_pipe_is_not_recorded(project):
    reading, writing = os.pipe()
    os.write(writing, b"lib\n")
    os.close(writing)

    said = project.run(
        f"lock --accel cpu --python-version 3.10 --python-version 3.11 -r /dev/fd/{reading}"
    ).err

    os.close(reading)
    assert "the inputs are not recorded" in said
    assert [package.get("marker") for package in load(project)["packages"]] == [None]
    assert "does not record its inputs" in project.run("lock", 2).err


def test_a_missing_input_names_the_lock(project):
    project.run(f"lock {MUSA} -r r.in")
    os.remove("r.in")

    for command in ("lock", "lock --check --offline"):
        said = project.run(command, 2).err
        assert "pylock.toml: cannot read r.in" in said
        assert "restore that file, or give the inputs again" in said


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("--requirement=r.in", "--python=/bin/false"),
        ("--requirement=r.in", "--requirement"),
        ('"--requirement=r.in"', "1"),
        ("arguments =", "argument ="),
        ('"--requirement=r.in",', ""),
    ],
)
def test_damaged_inputs(project, old, new):
    project.run("lock --accel cpu --no-deps -r r.in")
    project.write("pylock.toml", (project.folder / "pylock.toml").read_text().replace(old, new))

    assert "tool.accelpin.inputs is damaged" in project.run("lock -U", 2).err
    project.run("sync --dry-run")
    project.run("lock --accel cpu --no-deps -U -r r.in")
    project.run("lock --check")
