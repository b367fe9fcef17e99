"""A directory from `download` says where its files are read, and where they first came from."""

import tomli

from tests.support.world import MUSA


def origins(world, directory):
    packages = tomli.loads((world.folder / directory / "pylock.toml").read_text())["packages"]
    return {p["name"]: p["tool"]["accelpin"]["downloaded-from"] for p in packages}


def test_sync_names_the_directory_and_the_first_source(musa, server):
    url = musa.public.add("alpha 1: torch")
    musa.run(f"download {MUSA} alpha -d first")
    musa.run("download -r first/pylock.toml -d bundle")
    musa.environ["PIP_INDEX_URL"] = "https://other.invalid/simple"

    said = musa.run("sync --offline bundle/pylock.toml").err

    host = server.url_for("/").rstrip("/")
    assert f"  2 from TMP/bundle, downloaded from musa ({host}): torch " in said
    assert f"  1 from TMP/bundle, downloaded from public ({host})\n" in said
    assert origins(musa, "bundle")["alpha"] == url


def test_the_origin_has_no_secret(world):
    url = world.public.add("alpha 1")
    world.environ["MY_TOKEN"] = token = world.public.root.rpartition("/")[2]
    with_secrets = url.replace("://", "://me:hunter2@").replace(token, "${MY_TOKEN}")
    world.write("r.txt", f"alpha @ {with_secrets}?key=hunter2")

    world.run(f"download {MUSA} -r r.txt -d bundle")

    assert origins(world, "bundle") == {"alpha": url.replace(token, "****")}


def test_a_lock_without_an_origin_still_names_the_directory(world):
    world.public.add("alpha 1")
    world.run(f"download {MUSA} alpha -d bundle")
    path = world.folder / "bundle/pylock.toml"
    path.write_text(path.read_text().replace("downloaded-from", "#"))

    assert "  1 from public (TMP/bundle)\n" in world.run("sync bundle/pylock.toml").err
