"""A short run spends half of its time on imports, so it must not import what it does not use."""

import subprocess

import pytest

UNUSED = {
    *("gzip", "httpx", "msgspec", "rich", "selectolax", "tarfile", "tomlkit", "yaml"),
    *("accelpin.adapt", "accelpin.build.backend", "accelpin.install.transaction"),
    *("accelpin.resolution.conflicts", "accelpin.resolution.learning"),
}


@pytest.mark.parametrize("command", ["check r.txt", "lock --offline -r r.txt", "install present"])
def test_a_short_run_imports_little(world, command):
    world.public.add("alpha 1.0")
    world.have("present 1.0")
    world.write("r.txt", "alpha")
    world.run("lock --accel musa -r r.txt")
    world.environ["PYTHONPROFILEIMPORTTIME"] = "1"

    process = world.spawn(f"{command} --accel musa", stderr=subprocess.PIPE, text=True)
    _, output = process.communicate()

    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert process.returncode == 0, output
    assert "accelpin.cli.main" in imported
    assert imported & UNUSED == set()
