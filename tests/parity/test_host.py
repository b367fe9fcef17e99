"""Facts about the target, against packaging, pip and pip-api."""

import os
import sys
from pathlib import Path

import pytest
from packaging.markers import default_environment
from packaging.tags import sys_tags
from packaging.utils import canonicalize_name

from accelpin.config.commands import COMMANDS
from accelpin.environment.installed import scan
from accelpin.environment.interpreter import find_target
from accelpin.environment.pip_config import default_index, pip_settings


@pytest.fixture(scope="module")
def target():
    return find_target((sys.executable, "test"), os.environ)


def test_tags_and_markers(target):
    def portable(tags):  # older releases of packaging put linux_* last, not first
        return [tag for tag in map(str, tags) if "-linux_" not in tag]

    assert set(target.tags) == set(map(str, sys_tags()))
    assert portable(target.tags) == portable(sys_tags())
    assert target.markers == default_environment()


def test_installed_packages(target):
    import pip_api

    seen = pip_api.installed_distributions(paths=[target.site])
    theirs = {canonicalize_name(name): str(package.version) for name, package in seen.items()}

    assert {name: str(package.version) for name, package in scan([target.site]).items()} == theirs


def test_the_default_index_is_pips():
    from pip._internal.cli.cmdoptions import index_url

    assert default_index(os.environ) == index_url().default


PLACES = ["site/pip/pip.conf", "home/.pip/pip.conf", "home/.config/pip/pip.conf", "env/pip.conf"]


@pytest.mark.parametrize("count", range(1, 7))
def test_which_setting_wins(world, count):
    """Each place in turn is added; pip's help shows the value that it would use."""
    del world.environ["PIP_CONFIG_FILE"]
    world.environ["XDG_CONFIG_DIRS"] = str(world.folder / "site")
    for number, place in enumerate([*PLACES, "named.conf"][:count]):
        world.write(place, f"[global]\ntimeout = {101 + number}\n")
    if count > 4:
        world.environ["PIP_CONFIG_FILE"] = "named.conf"
    if count > 5:
        world.environ["PIP_TIMEOUT"] = "106"

    value, _ = pip_settings(Path(world.prefix), world.environ)["timeout"]

    assert value == str(100 + count)
    assert f"(default {value}.0 seconds)" in " ".join(world.pip("install", "--help").stdout.split())


def test_every_option_of_pip_has_a_verdict():
    from pip._internal.commands import create_command

    specs = [spec for group in COMMANDS["install"].sections.values() for spec in group]
    ours = {"--help", "--version", *(flag for spec in specs for flag in spec.flags.split())}
    theirs = create_command("install").parser.option_list_all

    assert [o.get_opt_string() for o in theirs if o.get_opt_string() not in ours] == []
