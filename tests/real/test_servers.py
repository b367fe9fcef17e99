"""accelpin and pip against real index servers, with TLS and credentials. .ci/servers runs this."""

import contextlib
import importlib.util
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.servers import PASSWORD, PROGRAMS, USER, Servers
from tests.support.world import MUSA, PLUGIN, TORCH

MISSING = [program for program in (*PROGRAMS, "keyring") if not shutil.which(program)]
pytestmark = pytest.mark.skipif(
    bool(MISSING), reason=f"needs {', '.join(MISSING)} on the PATH; run .ci/servers"
)

PRIVATE_RESULT = ["Acme_Lib 1.0 private", "dep 2.0 public"]
STACK = [f"{TORCH} private", f"{PLUGIN} private"]
INDEXES = [
    ("devpi", "/root/dev"),
    ("devpi", "/root/dev/+simple/"),
    ("pypiserver", "/simple/"),
    ("nginx", "/simple"),
]
FLAT_PAGES = [("nginx", "/flat"), ("pypiserver", "/packages/")]
KEYRING_BACKEND = """
import keyring.backend, keyring.credentials

class Keyring(keyring.backend.KeyringBackend):
    priority = 1
    get_password = set_password = None

    def get_credential(self, service, username):
        if service == {service!r}:
            return keyring.credentials.SimpleCredential({user!r}, {password!r})
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory, escape_log):
    with contextlib.ExitStack() as cleanup:
        escape_log.write_text("")
        running = Servers(tmp_path_factory.mktemp("servers"), cleanup)
        running.start()
        assert escape_log.read_text() == ""
        yield running


@pytest.fixture
def machine(world, servers):
    """The system's store has the public index's CA, and pip's `cert` has the company's."""
    world.environ["SSL_CERT_FILE"] = str(servers.public_ca)
    world.environ["PIP_CERT"] = str(servers.company_ca)
    world.environ["PIP_INDEX_URL"] = servers.public
    del world.environ["ACCELPIN_SOURCE"]
    return world


def install_with_both(machine, arguments):
    """Return what accelpin installs, which must be what pip installs."""
    result = machine.pip("install", *shlex.split(arguments))
    assert result.returncode == 0, result.stderr
    from_pip = machine.origins()
    machine.empty()
    machine.install(arguments, on="--accel cpu")
    assert machine.origins() == from_pip
    return from_pip


@pytest.mark.parametrize(("kind", "path"), INDEXES)
def test_a_private_extra_index_beside_the_public_one(machine, servers, kind, path):
    url = servers.url_with_password(kind, path)

    assert install_with_both(machine, f"--extra-index-url {url} acme-lib") == PRIVATE_RESULT


@pytest.mark.parametrize(("kind", "path"), FLAT_PAGES)
def test_a_private_page_of_links(machine, servers, kind, path):
    machine.write("home/.netrc", f"default login {USER} password {PASSWORD}")

    assert install_with_both(machine, f"-f {servers.url(kind, path)} acme-lib") == PRIVATE_RESULT


@pytest.mark.parametrize(("kind", "path"), [*INDEXES, *FLAT_PAGES])
def test_a_source_is_locked_checked_and_installed(machine, servers, kind, path):
    machine.write("home/.netrc", f"machine 127.0.0.1 login {USER} password {PASSWORD}")

    machine.run(f"lock {MUSA} --source musa={servers.url(kind, path)} torch")
    machine.run("check --strict pylock.toml")
    machine.run("sync")

    assert machine.origins() == STACK


def test_pips_lock_of_an_inherited_devpi_index_installs(machine, servers):
    machine.write("home/.netrc", f"default login {USER} password {PASSWORD}")
    url = servers.url("devpi", "/root/dev")
    assert machine.pip("lock", "-i", url, "torch", "torch-musa").returncode == 0

    machine.install(f"--source musa={url} -r pylock.toml")

    assert machine.origins() == STACK


def test_pypiservers_fallback_does_not_supply_a_pinned_package(machine, servers):
    url = servers.url_with_password("pypiserver", "/simple/")

    said = machine.install(f"--source musa={url} triton", status=1).err

    assert "redirects to the public index for triton" in said
    assert machine.plan(f"--source musa={url} --source triton=public triton").added


@pytest.mark.parametrize(("kind", "path"), INDEXES)
@pytest.mark.parametrize("userinfo", [None, f"{USER}:wrong"])
def test_refused_credentials_never_lead_to_the_public_package(
    machine, servers, kind, path, userinfo
):
    url = servers.url(kind, path, userinfo)

    said = machine.install(f"--extra-index-url {url} acme-lib", status=3).err

    assert ("no credentials were sent" in said) == (userinfo is None)


def test_an_unknown_certificate_never_leads_to_the_public_package(machine, servers):
    del machine.environ["PIP_CERT"]
    arguments = f"--extra-index-url {servers.url_with_password('nginx', '/simple')} acme-lib"

    assert "pass --cert" in machine.install(arguments, status=3).err
    assert install_with_both(machine, f"--trusted-host 127.0.0.1 {arguments}") == PRIVATE_RESULT


def test_the_company_authority_in_the_systems_store(machine, servers):
    """It has no keyUsage, which the default context of Python 3.13 requires."""
    machine.environ["SSL_CERT_FILE"] = machine.environ.pop("PIP_CERT")
    url = servers.url_with_password("nginx", "/simple")

    assert install_with_both(machine, f"-i {url} --no-deps acme-lib") == PRIVATE_RESULT[:1]


@pytest.mark.parametrize("provider", ["auto", "import", "subprocess"])
def test_the_real_keyring(machine, servers, provider):
    url = servers.url("devpi", "/root/dev")
    backend = KEYRING_BACKEND.format(service=f"{url}/", user=USER, password=PASSWORD)
    paths = [machine.write("backend/company.py", backend).parent]
    if provider == "import":
        paths.append(Path(importlib.util.find_spec("keyring").origin).parents[1])
        machine.environ["PATH"] = "/usr/bin:/bin"
    machine.environ["PYTHONPATH"] += "".join(f":{path}" for path in paths)
    machine.environ["PYTHON_KEYRING_BACKEND"] = "company.Keyring"
    arguments = f"--keyring-provider {provider} --extra-index-url {url} acme-lib"

    assert install_with_both(machine, arguments) == PRIVATE_RESULT
