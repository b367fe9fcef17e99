"""Writing a lock and reading it back, without an environment."""

from dataclasses import replace

import pytest
import tomli
from packaging.pylock import Pylock
from packaging.version import Version

from accelpin.lockfile.reader import LockFile, NewerLockFormatError
from accelpin.lockfile.urls import UrlFormatter
from accelpin.lockfile.writer import hashed_text, pylock_text
from accelpin.models.errors import UsageError
from accelpin.models.files import DIRECT, PUBLIC, FileKind
from accelpin.models.findings import COMMAND_LINE
from accelpin.models.lock import Lock, LockedPackage, LockMetadata, Rewrite
from accelpin.models.urls import SafeUrl

METADATA = LockMetadata(
    accel="musa",
    environment="os_name == 'posix'",
    sdk="5.2.0",
    rewrites=(Rewrite("adapted", "a", "a message"),),
    needs_no_deps=True,
)


def archive(name, kind, filename, source=PUBLIC, **fields):
    url = SafeUrl.parse(f"https://host.invalid/{filename}")
    hashes = frozenset([("sha256", "ab" * 32)])
    return LockedPackage(name, Version("1.0"), kind, url, source, hashes, **fields)


def every_kind(directory):
    repository = SafeUrl.parse("git+https://host.invalid/e@abc#subdirectory=py")
    local = SafeUrl.from_path(directory / "f")
    return (
        archive("a", FileKind.WHEEL, "a-1.0-py3-none-any.whl", size=5, requires_python=">=3.9"),
        archive("b", FileKind.SDIST, "b-1.0.tar.gz", requested=False, needed_by=("a",)),
        archive("c", FileKind.SDIST, "c-1.0.tar.bz2", build_settings=(("key", "a b"),)),
        archive("d", FileKind.SDIST, "main.zip#subdirectory=py", DIRECT),
        LockedPackage("e", None, FileKind.GIT, repository, DIRECT, commit="abc", revision="v1"),
        LockedPackage("f", None, FileKind.DIRECTORY, local, DIRECT, editable=True),
    )


def write(path, packages=()):
    lock = Lock(str(path), METADATA, packages)
    locations = UrlFormatter(path.parent, path.parent, {})
    if path.suffix == ".toml":
        path.write_text(pylock_text(lock, locations))
    else:
        path.write_text(hashed_text(lock, locations, []))
    return path


@pytest.mark.parametrize("count", [0, 6])
def test_a_pylock_is_what_packagings_model_would_write(tmp_path, count):
    path = write(tmp_path / "pylock.toml", every_kind(tmp_path)[:count])
    document = tomli.loads(path.read_text())

    from_model = Pylock.from_dict(document).to_dict()

    assert from_model == {**document, "environments": ['os_name == "posix"']}


def test_every_kind_of_package_is_read_back(tmp_path):
    packages = every_kind(tmp_path)

    lock = LockFile(str(write(tmp_path / "pylock.toml", packages)), {}).read(None)

    assert lock.metadata == METADATA
    assert tuple(replace(package, origin=COMMAND_LINE) for package in lock.packages) == packages


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("pylock.toml", "format = 1", "format = 3", NewerLockFormatError),
        ("lock.txt", "format = 1", "format = 3", NewerLockFormatError),
        ("pylock.toml", '"1.0"\nenvironments = [', '"2.0"\nextras = [1,', NewerLockFormatError),
        ("pylock.toml", "format = 1", "format = 0", UsageError),
        ("lock.txt", "format = 1", "format = 'upgrade'", UsageError),
        ("pylock.toml", "format = 1", "", UsageError),
        ("pylock.toml", 'lock-version = "1.0"', 'lock-version = "x"', UsageError),
    ],
)
def test_a_newer_format_differs_from_damage_by_type(tmp_path, name, old, new, expected):
    path = write(tmp_path / name)
    path.write_text(path.read_text().replace(old, new))

    with pytest.raises(UsageError) as raised:
        LockFile(str(path), {})

    assert type(raised.value) is expected
    assert raised.value.findings[0].code.value == "invalid-lock"
