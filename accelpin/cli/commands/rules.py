"""`accelpin rules`."""

from __future__ import annotations

from accelpin.cli.call import Call
from accelpin.cli.settings import choose_platform, load_layers
from accelpin.formats.rules import rules_lines
from accelpin.formats.text import platform_line
from accelpin.host.accelerator import Machine
from accelpin.host.installed import scan
from accelpin.host.interpreter import find_target
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy, url_for


def run(call: Call) -> int:
    layers, console = load_layers(call.given, call.environ), call.console
    platform = choose_platform(
        layers,
        Machine(call.environ),
        lambda: scan(find_target(layers.setting("python"), call.environ).search_path),
    )
    rules, remarks = layers.effective(platform.name)
    known = (
        f"{name} ({layers.rules(name).stack.title or 'untitled'})" for name in layers.platforms
    )
    console.data([platform_line(platform), f"Known platforms: {', '.join(known)}"])
    console.tell(*remarks)
    places = {source.id: url_for(source, platform.sdk) for source in rules.sources}
    rows = [lineup.row for lineup in Rows(Policy(rules, {}), platform.sdk).listed()]
    console.data(rules_lines(rules, places, rows, verbose=console.verbosity > 0))
    return 0
