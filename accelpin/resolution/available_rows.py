"""The rows that the sources really have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.errors import PolicyError
from accelpin.models.files import IndexFile, Source
from accelpin.models.findings import Code, error
from accelpin.models.plan import AvailableRow
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.versions import admits, base_of, in_release, same_sdk
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.problem import Problem


def survey(problem: Problem, one_sdk: bool) -> list[AvailableRow]:
    """Look at each build of the anchor; and name the rows of which there is none."""
    policy, sdk = problem.policy, problem.sdk if one_sdk else None
    if policy.anchor is None:
        return []
    source = CandidateEvaluator(problem, Rows(policy, problem.sdk).bare()).source(policy.anchor)
    # The address may depend on the SDK, but every SDK that is at it counts.
    candidates = _FixedSourceEvaluator(problem, Rows(policy, sdk).bare())
    found: dict[str, AvailableRow] = {}
    for version in sorted(
        {f.version for f in filter(candidates.is_usable, candidates.files(policy.anchor))},
        reverse=True,
    ):
        built_for = policy.sdk_of(policy.anchor, version) or sdk
        for selected in Rows(policy, built_for).holding([version]):
            sighting = _sighting(_FixedSourceEvaluator(problem, selected), version, str(source))
            found.setdefault(sighting.row.id, sighting)
    if not candidates.listing(policy.anchor).files:
        binding, message = (
            policy.binding(policy.anchor),
            f"the source {source} lists no {policy.anchor}",
        )
        hint = (
            f"name an index or a folder with --source {binding.source if binding else 'NAME'}=WHERE"
        )
        raise PolicyError(error(Code.NOT_AT_SOURCE, f"{message} for this target", hint=hint))
    for row in (selected.row for selected in Rows(policy, sdk).listed()):
        anchor = f"{policy.anchor} {' or '.join(row.members.get(policy.anchor, ()))}"
        found.setdefault(
            row.id, AvailableRow(replace(row, members={}), True, (anchor,), str(source))
        )
    return list(found.values())


class _FixedSourceEvaluator(CandidateEvaluator):
    def source(self, name: NormalizedName) -> Source:
        binding = self.problem.policy.binding(name)
        return (
            self.problem.policy.source(binding, self.problem.sdk, self.problem.primary)
            if binding
            else self.problem.public
        )


def _sighting(candidates: CandidateEvaluator, version: Version, source: str) -> AvailableRow:
    selected, policy, row = candidates.selected, candidates.problem.policy, candidates.selected.row
    assert policy.anchor
    is_listed = not selected.derived and (
        not row.sdk or any(same_sdk(s, selected.sdk or s) for s in row.sdk)
    )
    members: dict[NormalizedName, tuple[str, ...]] = {policy.anchor: (str(base_of(version)),)}
    for name in sorted({*policy.row_members, *policy.rules.stack.plugins} - {policy.anchor}):
        exact = name in policy.rules.stack.exact
        fitting = _fitting(candidates, selected, name, version) if policy.binding(name) else ()
        releases = dict.fromkeys(
            f.version.public if exact else f.version.base_version for f in fitting
        )
        members.update({name: tuple(releases)} if releases else {})
    missing = [
        f"{name} {release}"
        for name, releases in row.members.items()
        for release in releases
        if is_listed
        and not any(in_release(release, Version(seen)) for seen in members.get(name, ()))
    ]
    # A row without its plugin could not be installed, so it must not be pasted.
    if lacking := [
        name for name in policy.rules.stack.plugins if policy.binding(name) and name not in members
    ]:
        missing, members = missing or [f"a matching {name}" for name in lacking], {}
    row_id = (
        row.id
        if is_listed
        else "-".join(
            filter(None, (policy.platform, selected.sdk, policy.anchor, str(base_of(version))))
        )
    )
    sdks = row.sdk if is_listed else tuple(filter(None, [selected.sdk]))
    return AvailableRow(
        replace(row, id=row_id, sdk=sdks, members=members), is_listed, tuple(missing), source
    )


def _fitting(
    candidates: CandidateEvaluator, selected: SelectedStack, name: NormalizedName, anchor: Version
) -> Iterator[IndexFile]:
    """A release that the row does not list must name this anchor, or be its plugin."""
    policy = candidates.problem.policy
    for file in filter(candidates.is_usable, candidates.files(name)):
        dependencies = policy.dependencies(candidates.problem.repository.metadata(file))
        pins = [
            n.specifier
            for n in dependencies
            if canonicalize_name(n.name) == policy.anchor and n.specifier
        ]
        if name in policy.rules.stack.plugins:
            belongs = selected.pairs(anchor, name, file.version)
        else:
            belongs = name in selected.row.members or bool(pins)
        if belongs and all(admits(pin, anchor) for pin in pins):
            yield file
