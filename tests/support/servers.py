"""A real devpi-server, pypiserver and nginx on loopback. nginx adds TLS to all of them."""

import base64
import contextlib
import grp
import hashlib
import os
import pwd
import socket
import subprocess
import time
from urllib.parse import quote

import httpx
import trustme

from tests.support.archives import Package, write_tree
from tests.support.certificates import company_authority
from tests.support.world import GUARD, PLUGIN, TORCH

PROGRAMS = ("devpi-init", "devpi-server", "pypi-server", "nginx")
USER = "me"
PASSWORD = "s3cr@t/:x"
PRIVATE = ("Acme_Lib 1.0: dep", "Acme_Lib 0.9", TORCH, PLUGIN)
PUBLIC = ("acme-lib 0.1", "dep 2.0", "triton 3.2.0")
PADDING = {"padding": bytes(200_000)}  # so that metadata takes a Range request

NGINX = """
user {user} {group};
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    default_type application/octet-stream;
    gzip on;
    autoindex on;
    ssl_certificate company-server.pem;
    ssl_certificate_key company-server.pem;
    auth_basic_user_file htpasswd;
    server {{
        listen 127.0.0.1:{devpi} ssl;
        auth_basic devpi;
        location / {{
            proxy_pass http://127.0.0.1:{devpi_backend};
            proxy_set_header X-Outside-Url https://$http_host;
            proxy_set_header Authorization "";
        }}
    }}
    server {{
        listen 127.0.0.1:{pypiserver} ssl;
        location / {{
            proxy_pass http://127.0.0.1:{pypiserver_backend};
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-Proto https;
        }}
    }}
    server {{
        listen 127.0.0.1:{nginx} ssl;
        auth_basic files;
        root private;
    }}
    server {{
        listen 127.0.0.1:{public} ssl;
        ssl_certificate public-server.pem;
        ssl_certificate_key public-server.pem;
        root public;
    }}
}}
"""


class Servers:
    """Three private indexes that need credentials and `company_ca`, and a public one."""

    def __init__(self, directory, cleanup):
        self._directory = directory
        self._cleanup = cleanup
        self._started = {}
        names = ("devpi", "devpi_backend", "pypiserver", "pypiserver_backend", "nginx", "public")
        self._ports = dict(zip(names, _free_ports(len(names))))
        self.company_ca = directory / "company-ca.pem"
        self.public_ca = directory / "public-ca.pem"
        self.public = self.url("public", "/simple")
        # The guard stops the Python servers from reaching any other host.
        self._environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "PYTHONPATH": str(GUARD),
            "TESTS_ESCAPE_LOG": os.environ["TESTS_ESCAPE_LOG"],
        }

    def url(self, server, path, userinfo=None):
        prefix = f"{userinfo}@" if userinfo else ""
        return f"https://{prefix}127.0.0.1:{self._ports[server]}{path}"

    def url_with_password(self, server, path):
        return self.url(server, path, f"{USER}:{quote(PASSWORD, safe='')}")

    def start(self):
        self._write_files()
        ports = self._ports
        self._spawn("nginx", f"nginx -p {self._directory} -e stderr -c nginx.conf")
        self._spawn(
            "pypiserver_backend",
            f"pypi-server run -i 127.0.0.1 -p {ports['pypiserver_backend']} -P htpasswd"
            f" -a list,download,update --fallback-url {self.public} private/flat",
        )
        subprocess.run(
            ["devpi-init", "--serverdir", "devpi", "--no-root-pypi", "--root-passwd", "pw"],
            cwd=self._directory,
            env=self._environ,
            check=True,
        )
        self._spawn(
            "devpi_backend",
            f"devpi-server --serverdir devpi --offline-mode --host 127.0.0.1"
            f" --port {ports['devpi_backend']}",
        )
        for name in self._started:
            self._wait_for(name)
        self._fill_devpi()

    def _write_files(self):
        digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
        user = pwd.getpwuid(os.getuid()).pw_name
        group = grp.getgrgid(os.getgid()).gr_name
        files = {
            "htpasswd": f"{USER}:{{SHA}}{digest}\n",
            "nginx.conf": NGINX.format(user=user, group=group, **self._ports),
        }
        for name, authority in (("company", company_authority()), ("public", trustme.CA())):
            server = authority.issue_cert("127.0.0.1")
            files[f"{name}-ca.pem"] = authority.cert_pem.bytes()
            files[f"{name}-server.pem"] = server.private_key_and_cert_chain_pem.bytes()
        for project, filename, data in _wheels(PRIVATE, "private"):
            files[f"private/flat/{filename}"] = data
            files[f"private/simple/{project}/{filename}"] = data
        for project, filename, data in _wheels(PUBLIC, "public"):
            files[f"public/simple/{project}/{filename}"] = data
        write_tree(self._directory, files)

    def _spawn(self, name, command):
        with (self._directory / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                command.split(), cwd=self._directory, env=self._environ, stdout=log, stderr=log
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        self._started[name] = process

    def _wait_for(self, name):
        deadline = time.monotonic() + 90
        while self._started[name].poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                socket.create_connection(("127.0.0.1", self._ports[name])).close()
                return
            time.sleep(0.1)
        raise AssertionError((self._directory / f"{name}.log").read_text())

    def _fill_devpi(self):
        """Upload to root/base, from which root/dev inherits, so its files are outside root/dev."""
        base_url = f"http://127.0.0.1:{self._ports['devpi_backend']}"
        headers = {"Accept": "application/json"}
        with httpx.Client(base_url=base_url, headers=headers, trust_env=False, timeout=60) as devpi:
            login = devpi.post("/+login", json={"user": "root", "password": "pw"})
            devpi.auth = ("root", login.json()["result"]["password"])
            devpi.put("/root/base", json={"bases": []}).raise_for_status()
            devpi.put("/root/dev", json={"bases": ["root/base"]}).raise_for_status()
            for project, filename, data in _wheels(PRIVATE, "private"):
                form = {":action": "file_upload", "name": project}
                form["version"] = filename.split("-")[1]
                files = {"content": (filename, data)}
                devpi.post("/root/base/", data=form, files=files).raise_for_status()


def _wheels(texts, origin):
    for text in texts:
        package = Package.parse(text)
        project = package.name.lower().replace("_", "-")
        package.module = project.replace("-", "_")
        package.files = {f"{package.module}/{name}": data for name, data in PADDING.items()}
        yield project, *package.wheel(origin)


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in sockets:
            listener.bind(("127.0.0.1", 0))
        return [listener.getsockname()[1] for listener in sockets]
