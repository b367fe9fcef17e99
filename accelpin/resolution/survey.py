"""The rows that the sources really have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.model.errors import Refused
from accelpin.model.files import IndexFile, Source
from accelpin.model.findings import Code, error
from accelpin.model.plan import Sighting
from accelpin.policy.rows import Lineup, Rows
from accelpin.policy.versions import admits, base_of, in_release, same_sdk
from accelpin.resolution.problem import Problem
from accelpin.resolution.shelf import Shelf


def survey(problem: Problem, one_sdk: bool) -> list[Sighting]:
    """Look at each build of the anchor; and name the rows of which there is none."""
    policy, sdk = problem.policy, problem.sdk if one_sdk else None
    if policy.anchor is None:
        return []
    source = Shelf(problem, Rows(policy, problem.sdk).bare()).source(policy.anchor)
    # The address may depend on the SDK, but every SDK that is at it counts.
    shelf = _FixedShelf(problem, Rows(policy, sdk).bare())
    found: dict[str, Sighting] = {}
    for version in sorted(
        {f.version for f in filter(shelf.vet, shelf.files(policy.anchor))}, reverse=True
    ):
        built_for = policy.sdk_of(policy.anchor, version) or sdk
        for lineup in Rows(policy, built_for).holding([version]):
            sighting = _sighting(_FixedShelf(problem, lineup), version, str(source))
            found.setdefault(sighting.row.id, sighting)
    if not shelf.listing(policy.anchor).files:
        pin, message = policy.pin(policy.anchor), f"the source {source} lists no {policy.anchor}"
        hint = f"name an index or a folder with --source {pin.source if pin else 'NAME'}=WHERE"
        raise Refused(error(Code.NOT_AT_SOURCE, f"{message} for this target", hint=hint))
    for row in (lineup.row for lineup in Rows(policy, sdk).listed()):
        anchor = f"{policy.anchor} {' or '.join(row.members.get(policy.anchor, ()))}"
        found.setdefault(row.id, Sighting(replace(row, members={}), True, (anchor,), str(source)))
    return list(found.values())


class _FixedShelf(Shelf):
    def source(self, name: NormalizedName) -> Source:
        pin = self.problem.policy.pin(name)
        return (
            self.problem.policy.source(pin, self.problem.sdk, self.problem.primary)
            if pin
            else self.problem.public
        )


def _sighting(shelf: Shelf, version: Version, source: str) -> Sighting:
    lineup, policy, row = shelf.lineup, shelf.problem.policy, shelf.lineup.row
    assert policy.anchor
    is_listed = not lineup.derived and (
        not row.sdk or any(same_sdk(s, lineup.sdk or s) for s in row.sdk)
    )
    members: dict[NormalizedName, tuple[str, ...]] = {policy.anchor: (str(base_of(version)),)}
    for name in sorted({*policy.row_members, *policy.rules.stack.plugins} - {policy.anchor}):
        exact = name in policy.rules.stack.exact
        fitting = _fitting(shelf, lineup, name, version) if policy.pin(name) else ()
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
        name for name in policy.rules.stack.plugins if policy.pin(name) and name not in members
    ]:
        missing, members = missing or [f"a matching {name}" for name in lacking], {}
    row_id = (
        row.id
        if is_listed
        else "-".join(
            filter(None, (policy.platform, lineup.sdk, policy.anchor, str(base_of(version))))
        )
    )
    sdks = row.sdk if is_listed else tuple(filter(None, [lineup.sdk]))
    return Sighting(
        replace(row, id=row_id, sdk=sdks, members=members), is_listed, tuple(missing), source
    )


def _fitting(
    shelf: Shelf, lineup: Lineup, name: NormalizedName, anchor: Version
) -> Iterator[IndexFile]:
    """A release that the row does not list must name this anchor, or be its plugin."""
    policy = shelf.problem.policy
    for file in filter(shelf.vet, shelf.files(name)):
        needs = policy.needs(shelf.problem.catalog.metadata(file))
        pins = [
            n.specifier for n in needs if canonicalize_name(n.name) == policy.anchor and n.specifier
        ]
        if name in policy.rules.stack.plugins:
            belongs = lineup.pairs(anchor, name, file.version)
        else:
            belongs = name in lineup.row.members or bool(pins)
        if belongs and all(admits(pin, anchor) for pin in pins):
            yield file
