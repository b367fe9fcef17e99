"""Policies, packages and files in memory, for tests that need no environment."""

from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from accelpin.config.layers import Layers
from accelpin.config.schema import Document, read_document
from accelpin.models.files import Contents, CoreMetadata
from accelpin.models.findings import Origin
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import Layer
from accelpin.models.target import InstalledPackage
from accelpin.models.urls import SafeUrl
from accelpin.policy.rules import Policy
from tests.support.parsers import built_in

MARKERS = {"sys_platform": "linux", "platform_machine": "x86_64", "python_version": "3.10"}


def layers_of(host="", project="", **command_line):
    """Return the built-in rules, below the text of two rule files and some options."""
    return Layers(
        [
            *built_in(),
            read_document(host, "host.toml", Layer.HOST),
            read_document(project, "project.toml", Layer.PROJECT),
            Document(Layer.COMMAND_LINE, "", command_line),
        ]
    )


def policy_of(platform="musa", **layers):
    rules, _ = layers_of(**layers).effective(platform)
    return Policy(rules, MARKERS)


def line_of(text):
    requirement = Requirement(text)
    return RequirementLine(
        canonicalize_name(requirement.name),
        text,
        Origin("r.txt", 1),
        specifier=requirement.specifier,
        extras=frozenset(requirement.extras),
        marker=requirement.marker,
        url=SafeUrl.parse(requirement.url) if requirement.url else None,
    )


def metadata_of(title, *requires):
    """`title` is a name and a version."""
    name, version = title.split()
    return CoreMetadata(canonicalize_name(name), Version(version), requires)


def installed(title, *requires, **fields):
    return InstalledPackage(metadata_of(title, *requires), Path("absent.dist-info"), **fields)


def contents_of(*paths, version=None):
    return Contents(paths, {"pkg/version.py": version} if version else {})


def codes(findings):
    return [f"{finding.severity.value} {finding.code.value}" for finding in findings]
