"""A repository in memory, to run the resolver without HTTP, a subprocess or an environment.

Packages are written as "NAME VERSION: REQUIREMENT | REQUIREMENT".
"""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from packaging.version import Version

from accelpin.config import rule_files
from accelpin.config.keys import override
from accelpin.config.layers import Layers
from accelpin.config.schema import Document, read_document
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import OperationError
from accelpin.models.files import (
    DIRECT,
    PUBLIC,
    Contents,
    CoreMetadata,
    FileKind,
    IndexFile,
    Listing,
    Source,
)
from accelpin.models.findings import Code, Origin, error
from accelpin.models.requirements import SelectionPreferences
from accelpin.models.rules import Layer
from accelpin.models.target import Environment, InstalledPackage, Provenance, StackPackage
from accelpin.models.urls import SafeUrl
from accelpin.policy.rules import Policy
from accelpin.resolution.problem import Problem
from tests.support.archives import Package

VENDOR = "vendor"  # stands for every source other than the public index
SDKS = {"musa": "5.2.0", "ascend": "9.1.0"}
MARKERS = {
    "python_version": "3.11",
    "python_full_version": "3.11.0",
    "platform_machine": "x86_64",
    "platform_system": "Linux",
    "sys_platform": "linux",
}


class MemoryRepository:
    """Has a public index and a vendor's. `asked` holds each (index, name) that was listed."""

    def __init__(self, public=(), vendor=()):
        self.asked = set()
        self.failing = set()  # indexes that are down
        self._files = {}
        self._by_url = {}
        self._metadata = {}
        self.add(PUBLIC, *public)
        self.add(VENDOR, *vendor)

    def add(self, index, *packages, **fields):
        """Add wheels to an index. `fields` are those of IndexFile, such as `yanked`."""
        for text in packages:
            metadata = parse_package(text)
            name = metadata.name
            filename = f"{name.replace('-', '_')}-{metadata.version}-py3-none-any.whl"
            url = SafeUrl(f"https://{index}.invalid/{filename}")
            file = IndexFile(name, metadata.version, url, index, FileKind.WHEEL, **fields)
            self._files.setdefault((index, name), []).append(file)
            self._metadata[file] = metadata

    def add_url(self, url, package, kind):
        """Say which package is found at a requirement's URL."""
        self._by_url[url] = (parse_package(package), kind)

    def listing(self, name, source):
        index = PUBLIC if source.name == PUBLIC else VENDOR
        self.asked.add((index, name))
        if index in self.failing:
            raise OperationError(error(Code.SOURCE_FAILED, f"the {index} index is down"))
        files = self._files.get((index, name), [])
        versions = sorted({file.version for file in files}, reverse=True)
        by_version = [[file for file in files if file.version == v] for v in versions]
        return Listing(list(map(str, versions)), versions.__iter__, by_version.__getitem__)

    def metadata(self, file):
        return self._metadata[file]

    def contents(self, file):
        return Contents((), {})

    def locate(self, line):
        if (DIRECT, line.url) not in self._files:
            metadata, kind = self._by_url[line.url.address]
            file = IndexFile(metadata.name, metadata.version, line.url, DIRECT, kind, direct=line)
            self._files[DIRECT, line.url] = [file]
            self._metadata[file] = metadata
        return self._files[DIRECT, line.url][0]

    def prefetch(self, task):
        """Run at once, so that `asked` shows a guess that breaks the rules."""
        with suppress(OperationError):
            task()


def parse_package(text):
    """Return a package's metadata. It provides the extras that its markers name."""
    package = Package.parse(text)
    extras = frozenset(re.findall(r"extra == '(.*?)'", text))
    requires = tuple(package.requires)
    return CoreMetadata(package.name, Version(package.version), requires, extras=extras)


@cache
def _built_in_documents():
    return [read_document(file.text, file.name, Layer.BUILT_IN) for file in rule_files.built_in()]


@cache
def built_in_policy(platform, *overrides):
    """Return the built-in rules of a platform, with any values of --override."""
    settings = Document(Layer.COMMAND_LINE, "", {"override": [override(o) for o in overrides]})
    rules, _ = Layers([*_built_in_documents(), settings]).effective(platform)
    return Policy(rules, MARKERS)


def read_request(lines, constraints=()):
    """Read lines as if they were in r.txt, and constraints as if they were in c.txt."""

    def read(file, texts):
        reader = RequestReader({}, None)
        for number, text in enumerate(texts, start=1):
            reader.add_line(text, Origin(file, number))
        return reader.request()

    return replace(read("r.txt", lines), constraints=read("c.txt", constraints).requirements)


def make_environment(policy, packages, provenance=Provenance.VERIFIED, upgrade_stack=False):
    """Return an environment with these packages. `provenance` is that of the stack's."""
    installed = {}
    stack = {}
    for text in packages:
        package = InstalledPackage(parse_package(text), Path("unused.dist-info"))
        installed[package.name] = package
        if policy.in_stack(package.name):
            stack[package.name] = StackPackage(package, provenance, "the test says so")
    return Environment(installed, stack, upgrade_stack)


def make_problem(repository, policy, request, **fields):
    """Return a Problem for Python 3.11 and an empty environment, unless `fields` say otherwise."""
    public = Source(PUBLIC, ())
    defaults = {
        "environment": Environment({}, {}),
        "python": Version("3.11"),
        "sdk": SDKS.get(policy.platform),
        "public": public,
        "primary": public,
        "requirements": request.requirements,
        "constraints": request.constraints,
        "selection": SelectionPreferences.of(request),
    }
    return Problem(policy=policy, repository=repository, **{**defaults, **fields})


def musa_repository(*public):
    """Two rows for MUSA SDK 5.2.0 and a build for 5.1.0, with CUDA torch on the public index."""
    return MemoryRepository(
        public=[
            "torch 2.16.0: nvidia-cublas",
            "triton 3.7.0",
            "nvidia-cublas 13.0",
            "numpy 1.26.4",
            "numpy 2.2.0",
            *public,
        ],
        vendor=[
            "torch 2.9.1+musa5.2.0",
            "torch-musa 2.9.1+musa5.2.0",
            "torchvision 0.24.1.post1+musa5.2.0: torch",
            "torch 2.11.0+musa5.2.0",
            "torch-musa 2.11.0+musa5.2.0",
            "torchvision 0.26.0+musa5.2.0: torch",
            "torch 2.9.1+musa5.1.0",
            "torch-musa 2.9.1+musa5.1.0",
            "triton 3.2.0",
        ],
    )


def versions(resolution):
    """Return the chosen version of each package, as text."""
    return {name: str(package.version) for name, package in resolution.packages.items()}
