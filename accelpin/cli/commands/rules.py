"""`accelpin rules`."""

from __future__ import annotations

from datetime import date

from accelpin.cli.call import Call
from accelpin.config.platforms import choose_platform, load_layers
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import scan
from accelpin.environment.interpreter import find_target
from accelpin.models.requirements import Request
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy, url_for
from accelpin.reporting.rules import live_lines, rules_lines
from accelpin.reporting.text import platform_line


def run(call: Call) -> int:
    if call.given.has("live"):
        return _live(call)
    layers, console = load_layers(call.given, call.environ), call.console
    platform = choose_platform(
        layers,
        Machine(call.environ),
        lambda: scan(find_target(layers.setting("python"), call.environ).search_path),
    )
    rules, remarks = layers.effective(platform.name)
    console.data([platform_line(platform), f"Known platforms: {', '.join(layers.platforms)}"])
    console.tell(*remarks)
    locations = {source.id: url_for(source, platform.sdk) for source in rules.sources}
    rows = [selected.row for selected in Rows(Policy(rules, {}), platform.sdk).listed()]
    console.data(rules_lines(rules, locations, rows, verbose=console.verbosity > 0))
    return 0


def _live(call: Call) -> int:
    from accelpin.cli.job import Job  # slow to import
    from accelpin.resolution.available_rows import survey

    context = Job(call, (), sees_installed=False).context
    with call.console.busy("Asking the sources"):
        sightings = survey(
            context.warehouse(Request()).problem,
            context.layers.sdk(context.platform.name) is not None,
        )
    call.console.data(
        live_lines(context.platform.name, context.target.title, sightings, date.today())
    )
    return 0
