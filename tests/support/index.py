"""A package index on loopback, with the features that real ones may or may not have."""

import hashlib
import html
import json
import re
import uuid
from dataclasses import dataclass
from typing import Optional
from urllib.parse import quote

from packaging.utils import canonicalize_name
from werkzeug import Response

from tests.support.archives import Package


@dataclass
class File:
    project: str
    data: bytes
    metadata: Optional[bytes] = None
    yanked: Optional[str] = None
    requires_python: Optional[str] = None
    sha256: str = ""


class Index:
    def __init__(self, server, name):
        self.name = name
        self.root = server.url_for(f"/{name}-{uuid.uuid4().hex[:8]}")
        self.url = f"{self.root}/simple"
        self.files = {}
        self.log = []  # (kind, project or file name)
        self.requests = []
        self.json = self.sidecars = self.ranges = self.hashes = True
        self.max_age = 0
        self.intercept = lambda request: None
        prefix = "/" + self.root.rpartition("/")[2]
        server.expect_request(re.compile(re.escape(prefix) + "/.*")).respond_with_handler(
            lambda request: self._handle(request, request.path[len(prefix) :])
        )

    def add(self, *texts, yanked=None, requires_python=None, **more):
        """List wheels, each given as in Package.parse. Return the last one's URL."""
        for text in texts:
            package = Package.parse(text, **more)
            filename, data = package.wheel(self.name)
            url = self.put(
                package.name, filename, data, package.metadata(), yanked, requires_python
            )
        return url

    def add_sdist(self, text, files=None, **options):
        package = Package.parse(text, files=files or {})
        return self.put(package.name, *package.sdist(**options))

    def put(self, project, filename, data, *more):
        self.files[filename] = File(canonicalize_name(project), data, *more)
        self.files[filename].sha256 = hashlib.sha256(data).hexdigest()
        return f"{self.root}/files/{quote(filename)}"

    def answer(self, status, body="", **headers):
        """Give every request the same answer from now on."""
        self.intercept = lambda request: Response(body, status, headers, content_type="text/html")

    def asked(self, kind="page"):
        return [name for logged, name in self.log if logged == kind]

    def _handle(self, request, path):
        self.requests.append(request)
        area, _, name = path.strip("/").partition("/")
        if area == "files":
            sidecar = name.endswith(".metadata")
            kind = "metadata" if sidecar else "range" if request.range and self.ranges else "file"
        else:
            kind = "page"
        self.log.append((kind, name))
        if (response := self.intercept(request)) is not None:
            return response
        if area == "flat":
            return self._page(request, self.files, False) if not name else Response("", 404)
        if area == "simple":
            files = {key: file for key, file in self.files.items() if file.project == name}
            as_json = self.json and "json" in request.headers.get("Accept", "")
            return self._page(request, files, as_json) if files else Response("", 404)
        file = self.files.get(name.removesuffix(".metadata"))
        data = file and (file.metadata if kind == "metadata" else file.data)
        if not data:
            return Response("", 404)
        response = Response(data, content_type="application/octet-stream")
        response.add_etag()
        return response.make_conditional(request, self.ranges, len(data))

    def _page(self, request, files, as_json):
        entries = [self._entry(filename, file) for filename, file in files.items()]
        if as_json:
            body = json.dumps({"meta": {"api-version": "1.0"}, "name": "", "files": entries})
            response = Response(body, content_type="application/vnd.pypi.simple.v1+json")
        else:
            body = "".join(map(_anchor, entries))
            response = Response(f"<html><body>{body}</body></html>", content_type="text/html")
        response.headers["Cache-Control"] = f"max-age={self.max_age}"
        response.add_etag()
        return response.make_conditional(request)

    def _entry(self, filename, file):
        path = self.root[self.root.rindex("/") :]
        return {
            "filename": filename,
            "url": f"{path}/files/{quote(filename)}",
            "hashes": {"sha256": file.sha256} if self.hashes else {},
            "core-metadata": self.sidecars and filename.endswith(".whl"),
            "yanked": False if file.yanked is None else file.yanked or True,
            "requires-python": file.requires_python,
        }


def _anchor(entry):
    fragment = "".join(f"#{name}={digest}" for name, digest in entry["hashes"].items())
    attributes = {
        "href": entry["url"] + fragment,
        "data-core-metadata": "true" if entry["core-metadata"] else None,
        "data-yanked": {True: "", False: None}.get(entry["yanked"], entry["yanked"]),
        "data-requires-python": entry["requires-python"],
    }
    text = " ".join(f'{k}="{html.escape(v)}"' for k, v in attributes.items() if v is not None)
    return f"<a {text}>{entry['filename']}</a>\n"
