"""The built-in sources on loopback: the real rule files, with nothing changed but the host."""

import hashlib
import re
import uuid
from urllib.parse import quote

from packaging.utils import canonicalize_name
from werkzeug import Response

from tests.support.archives import Package, write_tree
from tests.support.world import ROOT

TAG = "cp312-cp312-linux_x86_64"
TARGET = "--python-version 3.12 --platform linux_x86_64"


class VendorHosts:
    """Serves `https://HOST/PATH` of the rules at `root/HOST/PATH`, as static HTML pages."""

    def __init__(self, server):
        prefix = f"/vendors-{uuid.uuid4().hex[:8]}/"
        self.root = server.url_for(prefix)
        self.asked = []
        self.is_down = lambda path: False
        self._prefix = prefix
        self._pages = {}
        self._files = {}
        server.expect_request(re.compile(f"{prefix}.*")).respond_with_handler(self._handle)

    def write_rules(self, directory):
        """Copy the built-in rule files, so that they stay the built-in layer."""
        files = {
            path.name: path.read_text(encoding="utf-8").replace('"https://', f'"{self.root}')
            for path in (ROOT / "rules").glob("*.toml")
        }
        write_tree(directory, files)

    def add(self, index, *texts, tag=TAG):
        """List wheels at an index, which is given without its scheme."""
        for text in texts:
            package = with_extras(Package.parse(text, tag=tag))
            self.put(index, package, *package.wheel("vendor"))

    def put(self, index, package, filename, data):
        name = canonicalize_name(package.name)
        if index.startswith("download.pytorch.org"):
            # Its tritons are directly below /whl/, and it writes + as %2B.
            directory = "download.pytorch.org/whl" if "triton" in name else index
            path = f"{directory}/{filename}"
            href = self._prefix + quote(path)
        elif index.endswith("/simple"):  # Nexus and Artifactory
            below = f"packages/{name}/{package.version}/{filename}"
            path = f"{index.removesuffix('/simple')}/{below}"
            href = f"../../{below}#sha256={hashlib.sha256(data).hexdigest()}"
        else:
            path = f"{index}/{name}/{filename}"
            href = quote(filename)
        self._files[path] = data
        self._pages.setdefault(f"{index}/{name}", []).append(f'<a href="{href}">{filename}</a><br>')

    def _handle(self, request):
        path = request.path[len(self._prefix) :].rstrip("/")
        self.asked.append(path)
        if self.is_down(path):
            return Response("", 500)
        if path in self._files:
            data = self._files[path]
            response = Response(data, content_type="application/octet-stream")
            return response.make_conditional(request, True, len(data))
        if path in self._pages:
            body = f"<!DOCTYPE html><html><body>{''.join(self._pages[path])}</body></html>"
            return Response(body, content_type="text/html")
        return Response("", 403 if path.startswith("download.pytorch.org") else 404)


def with_extras(package):
    """Declare the extras that a package's markers name."""
    extras = dict.fromkeys(re.findall(r"extra == '(.*?)'", " ".join(package.requires)))
    package.headers += [f"Provides-Extra: {extra}" for extra in extras]
    return package
