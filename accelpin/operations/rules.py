"""Rules: the merged rules of one platform, and what its sources have today."""

from __future__ import annotations

from collections.abc import Mapping

from accelpin.config.layers import Layers
from accelpin.config.library_rules import load_library_rules
from accelpin.config.options import Options
from accelpin.config.platforms import choose_platform
from accelpin.config.settings import load_layers
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import scan
from accelpin.environment.interpreter import find_target
from accelpin.environment.remembered import remembered_platforms
from accelpin.models.findings import Finding
from accelpin.models.plan import AvailableRow
from accelpin.models.requirements import Request
from accelpin.models.rules import LibraryRules, Platform, Row, Rules
from accelpin.models.target import TargetPython
from accelpin.models.values import entity
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy, url_for
from accelpin.runtime import Runtime


@entity
class RulesResult:
    platform: Platform
    known_platforms: tuple[str, ...]
    rules: Rules
    library_rules: LibraryRules
    source_urls: Mapping[str, str]  # for the platform's SDK
    rows: tuple[Row, ...]  # in order of preference
    findings: tuple[Finding, ...]


@entity
class AvailableRowsResult:
    platform: Platform
    target: TargetPython
    rows: tuple[AvailableRow, ...]


def show_rules(runtime: Runtime, options: Options) -> RulesResult:
    layers = load_layers(options.settings, runtime.environ)
    platform = detect_platform(runtime, layers)
    rules, findings = layers.effective(platform.name)
    stacks = Rows(Policy(rules, {}), platform.sdk).listed()
    return RulesResult(
        platform=platform,
        known_platforms=tuple(layers.platforms),
        rules=rules,
        library_rules=load_library_rules(rules),
        source_urls={source.id: url_for(source, platform.sdk) for source in rules.sources},
        rows=tuple(stack.row for stack in stacks),
        findings=tuple(findings),
    )


def available_rows(runtime: Runtime, options: Options) -> AvailableRowsResult:
    """Ask the platform's sources which versions they have."""
    # Slow to import, and the plain command needs none of them.
    from accelpin.repository import open_repository
    from accelpin.resolution.available_rows import find_available_rows
    from accelpin.session import Access, open_session

    with open_session(runtime, options, Access.IGNORE) as session:
        one_sdk = session.layers.sdk(session.platform.name) is not None
        with runtime.reporter.activity("Reading the sources"):
            rows = find_available_rows(open_repository(session, Request()).problem, one_sdk)
        return AvailableRowsResult(session.platform, session.target, tuple(rows))


def detect_platform(runtime: Runtime, layers: Layers) -> Platform:
    """Choose the platform. The interpreter is run only if the settings do not name one."""
    machine = Machine(runtime.environ)
    names = layers.value("accel") or []
    if len(names) == 1 and names[0] in layers.platforms:
        return choose_platform(layers, machine)
    search_path = find_target(layers.settings.python, runtime.environ).search_path
    remembered = remembered_platforms(search_path)
    return choose_platform(layers, machine, lambda: scan(search_path), remembered=remembered)
