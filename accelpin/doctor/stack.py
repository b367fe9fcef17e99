"""The installed stack: whose builds they are, whether they belong together and are whole."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import partial

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.environment.installed import is_intact, recorded_files, wheel_tags
from accelpin.models.filenames import is_module
from accelpin.models.findings import format_size, join_first
from accelpin.models.health import ERROR, NOTE, OK, WARNING, Diagnostic
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.target import (
    Environment,
    InstalledPackage,
    Provenance,
    StackPackage,
    TargetPython,
)
from accelpin.policy.provenance import has_replaced_vendor_build
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.versions import in_release, same_sdk

FIX = "accelpin doctor --fix"
_MOVE = "accelpin install --upgrade-stack -U"


class StackAudit:
    def __init__(
        self, policy: Policy, environment: Environment, target: TargetPython, sdk: str | None
    ):
        self._policy, self._environment, self._target, self._sdk = policy, environment, target, sdk
        self._files = {name: recorded_files(p) for name, p in environment.installed.items()}
        self._parents: dict[NormalizedName, list[InstalledPackage]] = {}
        for package in environment.installed.values():
            for dependency in requirements_of(package.metadata, policy.markers)[0]:
                self._parents.setdefault(canonicalize_name(dependency.name), []).append(package)

    def results(self) -> Iterator[Diagnostic]:
        for _, member in sorted(self._environment.stack.items()):
            yield self._member(member)
        yield from self._row()
        yield from self._leftovers() or [Diagnostic("leftovers", OK, "none of another platform")]
        yield from list(self._overwritten()) or [
            Diagnostic("files", OK, "none is lost or written over")
        ]

    def _member(self, member: StackPackage) -> Diagnostic:
        package, name, policy = member.installed, member.installed.name, self._policy
        say = partial(Diagnostic, name, message=str(package.version))
        if member.provenance is Provenance.FOREIGN:
            providers = [
                r for r in sorted(policy.conflicting_names(name)) if self._environment.usable(r)
            ]
            if providers:
                return say(status=OK, message=f"{package.version}, under {providers[0]}'s files")
            if not member.replaceable:
                fix = f"check --accel; if that build is to go: {FIX} --upgrade-stack"
            else:
                fix = FIX
            wanted = not policy.denial(name) and (policy.binding(name) or self._has_provider(name))
            # One whose files were written over is wanted again as it was.
            exact = f"=={package.version}" if member.is_overwritten else ""
            install = (f"{name}{exact}",) if wanted else ()
            return say(
                status=ERROR,
                cause=member.reason,
                fix=fix,
                install=install,
                remove=() if wanted else (name,),
            )
        tags = wheel_tags(package)
        if tags and set(tags).isdisjoint(self._target.tags):
            cause = f"it was built for {tags[0]}, and this is {self._target.title}"
            return say(
                status=ERROR, cause=cause, fix="use a Python of that ABI, or a fresh environment"
            )
        if has_replaced_vendor_build(policy, member):
            return self._usurper(package)
        where = f" ({package.record.url})" if package.record else ""
        proven = member.provenance is Provenance.VERIFIED
        return say(
            status=OK if proven else NOTE,
            message=f"{package.version}, {member.provenance.value}: {member.reason}{where}",
        )

    def _usurper(self, package: InstalledPackage) -> Diagnostic:
        """A vendor may publish without a label, so a release that a row lists may be its own."""
        name, before = package.name, package.displaced
        assert before
        cause = f"another tool has put it in the place of {before.version} from {before.source}"
        releases = (r for row in self._policy.rules.rows for r in row.members.get(name, ()))
        binding = self._policy.binding(name)
        if any(in_release(release, package.version) for release in releases) and not (
            binding and self._policy.expects_label(binding)
        ):
            fix = f"to be sure of its source: {_MOVE} --force-reinstall --no-deps {name}"
            return Diagnostic(name, WARNING, str(package.version), cause, fix)
        return Diagnostic(name, ERROR, str(package.version), cause, FIX, (name,), (name,))

    def _has_provider(self, name: NormalizedName) -> bool:
        return any(map(self._policy.binding, self._policy.providers(name)))

    def _row(self) -> Iterator[Diagnostic]:
        policy, environment = self._policy, self._environment
        anchor = environment.usable(policy.anchor) if policy.anchor else None
        if anchor is None:
            if policy.anchor and policy.anchor not in environment.installed:
                yield from self._without_anchor(policy.anchor)
            return
        built_for = policy.sdk_of(anchor.name, anchor.version)
        if built_for and self._sdk and not same_sdk(built_for, self._sdk):
            message = f"{anchor} is for SDK {built_for}, and the machine has {self._sdk}"
            cause = "a stack runs only on the SDK that it was built for"
            yield Diagnostic(
                "sdk", ERROR, message, cause, f"{_MOVE} {anchor.name}; or select that SDK"
            )
        rows = Rows(policy, built_for or self._sdk)
        selected_stacks = list(rows.holding([anchor.version])) or [rows.bare()]
        selected = min(
            selected_stacks, key=lambda selected: len(list(self._misfits(selected, anchor)))
        )
        problems = [*self._misfits(selected, anchor), *self._limits(selected)]
        listed = "no row lists this release" if selected.derived else selected.row.id
        yield from problems or [Diagnostic("row", NOTE if selected.derived else OK, listed)]

    def _without_anchor(self, anchor: NormalizedName) -> Iterator[Diagnostic]:
        plugins = [
            name for name in self._policy.rules.stack.plugins if self._environment.usable(name)
        ]
        if plugins:
            message, cause = f"{anchor} is not installed", f"{plugins[0]} needs it"
            yield Diagnostic("row", ERROR, message, cause, FIX, install=(anchor,))
            return
        yield Diagnostic(
            "row", NOTE, f"{anchor} is not installed", fix=f"accelpin install {anchor}"
        )
        pythons = {
            p for selected in Rows(self._policy, self._sdk).listed() for p in selected.row.python
        }
        if pythons and self._policy.markers["python_version"] not in pythons:
            message = f"the rows list Python {', '.join(sorted(pythons))}"
            cause = "the source may have no wheel for this Python's ABI"
            yield Diagnostic("python", WARNING, message, cause, f"accelpin explain {anchor}")

    def _misfits(self, selected: SelectedStack, anchor: InstalledPackage) -> Iterator[Diagnostic]:
        policy, environment = self._policy, self._environment
        proven = environment.stack[anchor.name].provenance is Provenance.VERIFIED
        for name in sorted({*policy.row_members, *policy.rules.stack.plugins} - {anchor.name}):
            package, is_plugin = environment.usable(name), name in policy.rules.stack.plugins
            member = environment.stack.get(name)
            if is_plugin and name not in environment.installed:
                message, cause = f"{name} is not installed", f"{anchor} needs it to see the device"
                yield Diagnostic("row", ERROR, message, cause, FIX, install=(name,))
            elif (
                package
                and not (member and has_replaced_vendor_build(policy, member))
                and (
                    selected.rank(name, package.version) is None
                    or (is_plugin and not selected.pairs(anchor.version, name, package.version))
                )
            ):
                # Tables lag, and an image may know better: only a proven mismatch is an error.
                sure = proven and member is not None and member.provenance is Provenance.VERIFIED
                sure = sure and bool(
                    is_plugin or selected.other_sdk(name, package.version) or not selected.derived
                )
                message = f"{package} does not go with {anchor}"
                releases = " or ".join(selected.row.members.get(name, ["of its SDK"]))
                cause = f"the row {selected.row.id} has {name} {releases}"
                again = (name,) * sure
                yield Diagnostic(
                    "row",
                    ERROR if sure else WARNING,
                    message,
                    cause,
                    FIX if sure else f"{_MOVE} {name}",
                    again,
                    again,
                )

    def _limits(self, selected: SelectedStack) -> Iterator[Diagnostic]:
        for limit in self._policy.limits(selected.row):
            package = self._environment.installed.get(canonicalize_name(limit.name))
            if package and not limit.specifier.contains(package.version, prereleases=True):
                cause = f"the row {selected.row.id} needs {format_requirement(limit)}"
                yield Diagnostic(
                    package.name,
                    ERROR,
                    str(package.version),
                    cause,
                    FIX,
                    (format_requirement(limit),),
                )

    def _leftovers(self) -> list[Diagnostic]:
        """Group the denied packages by what brought them in."""
        groups: dict[tuple[str, bool], list[InstalledPackage]] = {}
        for name, package in sorted(self._environment.installed.items()):
            if name not in self._environment.stack and self._policy.denial(name):
                groups.setdefault((self._bringer(package), package.record is not None), []).append(
                    package
                )
        results = []
        for (bringer, was_allowed), packages in groups.items():
            names = tuple(package.name for package in packages)
            message = f"{join_first(names, 3)}: {format_size(sum(map(self._size, packages)))}"
            if was_allowed:
                results.append(Diagnostic("leftovers", NOTE, f"{message}, installed with --allow"))
            else:
                results.append(Diagnostic("leftovers", ERROR, message, bringer, FIX, remove=names))
        return results

    def _bringer(self, package: InstalledPackage) -> str:
        """Follow the requirements up to a package that was asked for."""
        chain = [package]
        while not (chain[-1].info / "REQUESTED").exists() or len(chain) == 1:
            parents = [p for p in self._parents.get(chain[-1].name, ()) if p not in chain]
            if not parents:
                break
            chain.append(min(parents, key=lambda parent: bool(self._policy.denial(parent.name))))
        bringers = [p for p in chain[1:] if not self._policy.denial(p.name)] or chain[1:][-1:]
        if bringers:
            return f"brought in by {', for '.join(map(str, bringers))}"
        asked = (package.info / "REQUESTED").exists()
        return "asked for by name" if asked else "what brought it in has gone"

    def _size(self, package: InstalledPackage) -> int:
        paths = (package.info.parent / path for path in self._files[package.name])
        return sum(path.stat().st_size for path in paths if path.is_file())

    def _overwritten(self) -> Iterator[Diagnostic]:
        """Only files that two packages claim are hashed, and only the stack's are looked for."""
        environment = self._environment
        owners: dict[tuple[object, str], list[NormalizedName]] = {}
        for name, files in self._files.items():
            site = environment.installed[name].info.parent
            for path in files:
                owners.setdefault((site, path), []).append(name)
        for name, package in sorted(environment.installed.items()):
            if environment.usable(name) and (
                name in environment.stack or not self._policy.denial(name)
            ):
                yield from self._damage(package, owners)

    def _damage(
        self, package: InstalledPackage, owners: Mapping[tuple[object, str], list[NormalizedName]]
    ) -> Iterator[Diagnostic]:
        name, site = package.name, package.info.parent
        files = {path: digest for path, digest in self._files[name].items() if digest}
        stacked = name in self._environment.stack
        lost = [p for p in files if stacked and not os.path.lexists(f"{site}/{p}")]
        shared = [
            p for p in files if len(owners[site, p]) > 1 and not is_intact(site / p, files[p])
        ]
        others = sorted({other for path in shared for other in owners[site, path]} - {name})
        if not lost and (
            not shared or self._policy.content_allowance(name) or not any(map(_is_code, shared))
        ):
            return
        message = f"{package}{' lacks' if lost else ':'} {join_first(lost or shared, 2)}"
        cause = (
            "removed, as by uninstalling a package that shared them"
            if lost
            else f"written over by {join_first(others)}"
        )
        if (
            stacked
            and not package.record
            and self._environment.stack[name].provenance is not Provenance.VERIFIED
        ):
            yield Diagnostic(
                "files", WARNING, message, cause, f"install your own build of {name} again"
            )
        elif stacked or any(map(self._policy.denial, others)):
            yield Diagnostic(
                "files", ERROR, message, cause, FIX, (f"{name}=={package.version}",), (name,)
            )
        else:
            again = f"accelpin install --force-reinstall --no-deps {name}"
            fix = f"keep one: pip uninstall {' '.join(others)}; {again}"
            yield Diagnostic("files", WARNING, message, cause, fix)


def _is_code(path: str) -> bool:
    """Many wheels ship a tests folder or a licence by mistake, which harms nothing."""
    return is_module(path) or (path.endswith(".py") and "/" not in path)
