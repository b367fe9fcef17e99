"""Compare the rows in the rules with the files that the vendor's sources have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.errors import PolicyError
from accelpin.models.files import IndexFile, Source
from accelpin.models.findings import Code, error
from accelpin.models.plan import AvailableRow
from accelpin.models.rules import Row
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.versions import admits, base_of, matches_entry, same_sdk
from accelpin.resolution.availability import describe_misnamed, describe_other_tags
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.problem import Problem

_Members = Mapping[NormalizedName, tuple[str, ...]]


def find_available_rows(problem: Problem, one_sdk: bool) -> list[AvailableRow]:
    """Return a row for each build of the anchor, and then the listed rows that have no build."""
    policy = problem.policy
    anchor = policy.anchor
    if anchor is None:
        return []
    sdk = problem.sdk if one_sdk else None
    candidates = _FixedSourceEvaluator(problem, Rows(policy, sdk).empty())
    source = str(candidates.source(anchor))
    if not candidates.listing(anchor).files:
        binding = policy.binding(anchor)
        source_name = binding.source if binding else "NAME"
        message = f"the source {source} lists no {anchor} for this target"
        hint = f"give an index or a directory with --source {source_name}=WHERE"
        listing = candidates.listing(anchor)
        skipped = [*describe_misnamed(anchor, listing), *describe_other_tags(anchor, listing)]
        raise PolicyError(error(Code.NOT_AT_SOURCE, message, *skipped, hint=hint))

    found: dict[str, AvailableRow] = {}
    versions = {file.version for file in candidates.files(anchor) if candidates.is_usable(file)}
    for version in sorted(versions, reverse=True):
        built_for = policy.sdk_of(anchor, version) or sdk
        for selected in Rows(policy, built_for).for_anchor_versions([version]):
            available = _available_row(_FixedSourceEvaluator(problem, selected), version, source)
            found.setdefault(available.row.id, available)
    for selected in Rows(policy, sdk).listed():
        row = selected.row
        if row.id not in found:
            missing = f"{anchor} {' or '.join(row.members.get(anchor, ()))}"
            found[row.id] = AvailableRow(
                replace(row, members={}), is_listed=True, missing=(missing,), source=source
            )
    return list(found.values())


class _FixedSourceEvaluator(CandidateEvaluator):
    """A source's URL may depend on the SDK. This uses the run's URL for the rows of every SDK."""

    def source(self, name: NormalizedName) -> Source:
        problem = self.problem
        binding = problem.policy.binding(name)
        if binding is None:
            return problem.public
        return problem.policy.source(binding, problem.sdk, problem.primary)


def _available_row(
    candidates: CandidateEvaluator, anchor_version: Version, source: str
) -> AvailableRow:
    """Return the selected row as the sources have it, for one version of the anchor."""
    policy = candidates.problem.policy
    selected = candidates.selected
    row = selected.row
    members = _available_members(candidates, anchor_version)
    is_listed = _is_listed(selected)
    missing = list(_missing_versions(policy, row, members)) if is_listed else []

    # A row without its plugin cannot be installed, so the user must not copy it into the rules.
    plugins = [name for name in policy.rules.stack.plugins if policy.binding(name)]
    missing_plugins = [name for name in plugins if name not in members]
    if missing_plugins:
        missing = missing or [f"a matching {name}" for name in missing_plugins]
        members = {}

    if not is_listed:
        parts = (policy.platform, selected.sdk, policy.anchor, str(base_of(anchor_version)))
        sdks = (selected.sdk,) if selected.sdk else ()
        row = replace(row, id="-".join(filter(None, parts)), sdk=sdks)
    return AvailableRow(
        replace(row, members=members), is_listed=is_listed, missing=tuple(missing), source=source
    )


def _is_listed(selected: SelectedStack) -> bool:
    """Whether the rules have this row for this SDK, and not only for a similar one."""
    if selected.derived:
        return False
    if not selected.row.sdk or not selected.sdk:
        return True
    return any(same_sdk(sdk, selected.sdk) for sdk in selected.row.sdk)


def _missing_versions(policy: Policy, row: Row, available: _Members) -> Iterator[str]:
    for name, listed_versions in row.members.items():
        if name in policy.paired:
            continue
        versions = [Version(text) for text in available.get(name, ())]
        for listed in listed_versions:
            if not any(matches_entry(listed, version) for version in versions):
                yield f"{name} {listed}"


def _available_members(candidates: CandidateEvaluator, anchor_version: Version) -> _Members:
    policy = candidates.problem.policy
    stack = policy.rules.stack
    assert policy.anchor
    members: dict[NormalizedName, tuple[str, ...]] = {}
    members[policy.anchor] = (str(base_of(anchor_version)),)
    for name in sorted({*policy.row_members, *stack.plugins} - {policy.anchor}):
        if not policy.binding(name) or name in policy.paired:
            continue
        versions = [
            file.version.public if name in stack.exact else file.version.base_version
            for file in candidates.files(name)
            if candidates.is_usable(file) and _matches_anchor(candidates, file, anchor_version)
        ]
        if versions:
            members[name] = tuple(dict.fromkeys(versions))
    return members


def _matches_anchor(
    candidates: CandidateEvaluator, file: IndexFile, anchor_version: Version
) -> bool:
    """A package that the row does not list must require this anchor, or be its plugin."""
    policy = candidates.problem.policy
    selected = candidates.selected
    specifiers = [
        requirement.specifier
        for requirement in policy.dependencies(candidates.problem.repository.metadata(file))
        if canonicalize_name(requirement.name) == policy.anchor and requirement.specifier
    ]
    if not all(admits(specifier, anchor_version) for specifier in specifiers):
        return False
    if file.name in policy.rules.stack.plugins:
        return selected.plugin_matches(anchor_version, file.name, file.version)
    return file.name in selected.row.members or bool(specifiers)
