"""Check the installed vendor packages: where they came from, and whether their versions match."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.doctor.files import damaged_files
from accelpin.doctor.fixes import FORCED_REPAIR, REPAIR, UPGRADE_STACK
from accelpin.doctor.leftovers import leftovers
from accelpin.environment.installed import wheel_tags
from accelpin.models.health import ERROR, NOTE, OK, WARNING, Diagnostic
from accelpin.models.metadata import format_requirement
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
from accelpin.policy.versions import matches_entry


class StackAudit:
    """The anchor is the package that the others are built against, normally torch."""

    def __init__(
        self, policy: Policy, environment: Environment, target: TargetPython, sdk: str | None
    ) -> None:
        self._policy = policy
        self._environment = environment
        self._target = target
        self._sdk = sdk

    def results(self) -> Iterator[Diagnostic]:
        """Check each vendor package, their versions, other platforms' packages, and the files."""
        for _, package in sorted(self._environment.stack.items()):
            yield self._check_package(package)
        yield from self._check_versions()
        yield from leftovers(self._policy, self._environment, self._target)
        yield from damaged_files(self._policy, self._environment)

    def _check_package(self, stack_package: StackPackage) -> Diagnostic:
        package = stack_package.installed
        if stack_package.provenance is Provenance.FOREIGN:
            return self._foreign_build(stack_package)
        tags = wheel_tags(package)
        if tags and set(tags).isdisjoint(self._target.tags):
            return Diagnostic(
                check=package.name,
                status=ERROR,
                message=str(package.version),
                cause=f"it was built for {tags[0]}, and this is {self._target.title}",
                fix="use a Python with that ABI, or create a new environment",
            )
        if has_replaced_vendor_build(self._policy, stack_package):
            return self._replaced_build(package)
        message = f"{package.version}, {stack_package.provenance.value}: {stack_package.reason}"
        if package.record:
            message += f" ({package.record.url})"
        return Diagnostic(package.name, OK if self._is_verified(package.name) else NOTE, message)

    def _foreign_build(self, stack_package: StackPackage) -> Diagnostic:
        package = stack_package.installed
        name = package.name
        for provider in sorted(self._policy.conflicting_names(name)):
            if self._environment.usable(provider):
                return Diagnostic(name, OK, f"{package.version}, overwritten by {provider}")
        fix = REPAIR
        if not stack_package.replaceable:
            fix = f"check --accel; to replace or remove this build: {FORCED_REPAIR}"
        install: tuple[str, ...] = ()
        remove: tuple[str, ...] = ()
        if self._policy.denial(name) or not self._has_vendor_source(name):
            remove = (name,)
        elif stack_package.is_overwritten:
            install = (f"{name}=={package.version}",)  # only its files are wrong
        else:
            install = (name,)
        return Diagnostic(
            check=name,
            status=ERROR,
            message=str(package.version),
            cause=stack_package.reason,
            fix=fix,
            install=install,
            remove=remove,
        )

    def _replaced_build(self, package: InstalledPackage) -> Diagnostic:
        """Report a package that another tool has installed over the one that accelpin installed."""
        name = package.name
        version = str(package.version)
        previous = package.previous_record
        assert previous
        cause = f"another tool installed it, replacing {previous.version} from {previous.source}"
        if self._may_be_vendor_build(package):
            fix = f"to be sure of its source: {UPGRADE_STACK} --force-reinstall --no-deps {name}"
            return Diagnostic(name, WARNING, version, cause=cause, fix=fix)
        return Diagnostic(
            name, ERROR, version, cause=cause, fix=REPAIR, install=(name,), damaged=(name,)
        )

    def _may_be_vendor_build(self, package: InstalledPackage) -> bool:
        """If a vendor publishes without local labels, any version in its rows may be its own."""
        binding = self._policy.binding(package.name)
        if binding and self._policy.expects_label(binding):
            return False
        return any(
            matches_entry(listed, package.version)
            for row in self._policy.rules.rows
            for listed in row.members.get(package.name, ())
        )

    def _has_vendor_source(self, name: NormalizedName) -> bool:
        return any(self._policy.binding(other) for other in (name, *self._policy.providers(name)))

    def _is_verified(self, name: NormalizedName) -> bool:
        package = self._environment.stack.get(name)
        return package is not None and package.provenance is Provenance.VERIFIED

    def _check_versions(self) -> Iterator[Diagnostic]:
        policy = self._policy
        if not policy.anchor:
            return
        if policy.anchor not in self._environment.installed:
            yield from self._missing_anchor(policy.anchor)
            return
        anchor = self._environment.usable(policy.anchor)
        if anchor is None:
            return  # it is reported as another platform's build
        built_for = policy.sdk_of(anchor.name, anchor.version)
        if built_for and self._sdk and not self._policy.sdks.accepts(built_for, self._sdk):
            yield Diagnostic(
                check="sdk",
                status=ERROR,
                message=f"{anchor} is for SDK {built_for}, and the machine has {self._sdk}",
                cause="a vendor's packages run only on the SDK that they were built for",
                fix=f"{UPGRADE_STACK} {anchor.name}; or switch to SDK {built_for}",
            )
        rows = Rows(policy, built_for or self._sdk)
        candidates = list(rows.for_anchor_versions([anchor.version])) or [rows.empty()]
        selected = min(candidates, key=lambda candidate: len(self._mismatches(candidate, anchor)))
        failures = [*self._mismatches(selected, anchor), *self._broken_limits(selected, anchor)]
        if failures:
            yield from failures
        elif selected.derived:
            yield Diagnostic("row", NOTE, f"the rules do not list {anchor}")
        else:
            yield Diagnostic("row", OK, selected.row.id)

    def _missing_anchor(self, anchor: NormalizedName) -> Iterator[Diagnostic]:
        message = f"{anchor} is not installed"
        for plugin in self._policy.rules.stack.plugins:
            if self._environment.usable(plugin):
                cause = f"{plugin} requires it"
                yield Diagnostic("row", ERROR, message, cause=cause, fix=REPAIR, install=(anchor,))
                return
        yield Diagnostic("row", NOTE, message, fix=f"accelpin install {anchor}")
        pythons: set[str] = set()
        for selected in Rows(self._policy, self._sdk).listed():
            pythons.update(selected.row.python)
        if pythons and self._policy.markers["python_version"] not in pythons:
            yield Diagnostic(
                check="python",
                status=WARNING,
                message=f"the rules list {anchor} only for Python {', '.join(sorted(pythons))}",
                cause="the vendor's source may have no wheel for this Python's ABI",
                fix=f"accelpin explain {anchor}",
            )

    def _mismatches(self, selected: SelectedStack, anchor: InstalledPackage) -> list[Diagnostic]:
        """Report the missing plugins, and the packages whose versions do not fit a row."""
        plugins = self._policy.rules.stack.plugins
        diagnostics = []
        for name in sorted({*self._policy.row_members, *plugins} - {anchor.name}):
            package = self._environment.usable(name)
            if name in plugins and name not in self._environment.installed:
                diagnostics.append(_missing_plugin(name, anchor))
            elif package and self._is_mismatch(selected, anchor, package):
                diagnostics.append(self._mismatch(selected, anchor, package))
        return diagnostics

    def _is_mismatch(
        self, selected: SelectedStack, anchor: InstalledPackage, package: InstalledPackage
    ) -> bool:
        stack_package = self._environment.stack.get(package.name)
        if stack_package and has_replaced_vendor_build(self._policy, stack_package):
            return False  # it is already reported
        if selected.rank(package.name, package.version) is None:
            return True
        is_plugin = package.name in self._policy.rules.stack.plugins
        return is_plugin and not selected.plugin_matches(
            anchor.version, package.name, package.version
        )

    def _mismatch(
        self, selected: SelectedStack, anchor: InstalledPackage, package: InstalledPackage
    ) -> Diagnostic:
        name = package.name
        message = f"{package} is not compatible with {anchor}"
        if name in selected.row.members:
            expected = f"{name} {' or '.join(selected.row.members[name])}"
        else:
            expected = f"a {name} that is built for the same SDK"
        cause = _requires(selected, anchor, expected)
        # The rules can be out of date, and a vendor's image may be right. So a mismatch is an
        # error only if both packages are verified, and it does not depend on an unlisted row.
        is_certain = (
            name in self._policy.rules.stack.plugins
            or selected.other_sdk(name, package.version)
            or not selected.derived
        )
        if is_certain and self._is_verified(anchor.name) and self._is_verified(name):
            return Diagnostic(
                "row", ERROR, message, cause=cause, fix=REPAIR, install=(name,), damaged=(name,)
            )
        return Diagnostic("row", WARNING, message, cause=cause, fix=f"{UPGRADE_STACK} {name}")

    def _broken_limits(
        self, selected: SelectedStack, anchor: InstalledPackage
    ) -> Iterator[Diagnostic]:
        for limit in self._policy.limits(selected.row):
            package = self._environment.installed.get(canonicalize_name(limit.name))
            if package and not limit.specifier.contains(package.version, prereleases=True):
                required = format_requirement(limit)
                yield Diagnostic(
                    check=package.name,
                    status=ERROR,
                    message=str(package.version),
                    cause=_requires(selected, anchor, required),
                    fix=REPAIR,
                    install=(required,),
                )


def _missing_plugin(name: NormalizedName, anchor: InstalledPackage) -> Diagnostic:
    return Diagnostic(
        check="row",
        status=ERROR,
        message=f"{name} is not installed",
        cause=f"{anchor} needs it to use the device",
        fix=REPAIR,
        install=(name,),
    )


def _requires(selected: SelectedStack, anchor: InstalledPackage, requirement: str) -> str:
    text = f"{anchor} requires {requirement}"
    if not selected.derived:
        text += f" (rule {selected.row.id})"
    return text
