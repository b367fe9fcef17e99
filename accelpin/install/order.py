"""The order in which pip would install a resolution. It decides who wins a shared file.

pip installs in rounds: first whatever has no dependency, then whatever depends only on that, and
so on. Within a round it goes from Z to A. In its graph, NAME[EXTRA] is a node of its own, and so
is Python, on which each package with a Requires-Python depends.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.files import CoreMetadata
from accelpin.models.plan import Resolution
from accelpin.policy.rules import Policy

_Node = tuple[NormalizedName, frozenset[str]]  # a package, with the extras that were asked for
_Graph = dict[_Node, set[_Node]]
_PYTHON: _Node = (NormalizedName(""), frozenset())


def installation_order(
    policy: Policy,
    resolution: Resolution,
    incoming: Mapping[NormalizedName, CoreMetadata],
    *,
    no_deps: bool,
    ignore_requires_python: bool,
) -> list[NormalizedName]:
    """Return the `incoming` packages, first to last. Each is given with its wheel's metadata."""
    metadata = {name: package.metadata for name, package in resolution.packages.items()}
    metadata.update(incoming)
    graph: _Graph = {_PYTHON: set()}
    pending: list[_Node] = [(name, frozenset()) for name in metadata]
    while pending:
        node = pending.pop()
        if node in graph:
            continue
        name, extras = node
        children = set()
        if extras:
            children.add((name, frozenset[str]()))
        elif name in incoming and metadata[name].requires_python and not ignore_requires_python:
            children.add(_PYTHON)
        for extra in () if no_deps else ("", *extras):
            children.update(_nodes(policy.dependencies(metadata[name], extra), metadata))
        graph[node] = children
        pending += children

    order = _remove_in_rounds(graph)
    roots = [node for node in graph if _is_requested(resolution, node)]
    depths = _depths(graph, roots)
    # What is left is in a cycle, or depends on one. The deepest goes first.
    order += sorted(graph, key=lambda node: (depths.get(node, 0), node[0]), reverse=True)
    return [name for name, extras in order if name in incoming and not extras]


def _nodes(
    dependencies: Iterable[Requirement], metadata: Mapping[NormalizedName, CoreMetadata]
) -> set[_Node]:
    nodes = set()
    for dependency in dependencies:
        name = canonicalize_name(dependency.name)
        if name in metadata:
            nodes.add((name, frozenset[str](map(canonicalize_name, dependency.extras))))
    return nodes


def _is_requested(resolution: Resolution, node: _Node) -> bool:
    package = resolution.packages.get(node[0])
    return package is not None and package.requested and not node[1]


def _remove_in_rounds(graph: _Graph) -> list[_Node]:
    """Remove the nodes without children until there is none, and return them in that order."""
    removed: list[_Node] = []
    while leaves := {node for node, children in graph.items() if not children}:
        removed += sorted(leaves, key=lambda node: node[0], reverse=True)
        for leaf in leaves:
            del graph[leaf]
        for children in graph.values():
            children -= leaves
    return removed


def _depths(graph: _Graph, roots: Iterable[_Node]) -> dict[_Node, int]:
    """Return the length of a long path without a cycle from a root to each node."""
    depths: dict[_Node, int] = {}
    paths: list[tuple[_Node, ...]] = [(root,) for root in sorted(roots, key=_sort_key)]
    while paths:
        path = paths.pop()
        node = path[-1]
        if len(path) > depths.get(node, 0):
            depths[node] = len(path)
            children = sorted(graph[node].difference(path), key=_sort_key)
            paths += [(*path, child) for child in children]
    return depths


def _sort_key(node: _Node) -> tuple[str, list[str]]:
    return node[0], sorted(node[1])
