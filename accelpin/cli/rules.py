"""`accelpin rules`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from accelpin.cli.console import Console
from accelpin.cli.options import Given
from accelpin.cli.settings import choose_platform, load_layers
from accelpin.formats.rules import rules_lines
from accelpin.formats.text import platform_line
from accelpin.host.installed import scan
from accelpin.host.interpreter import find_target
from accelpin.model.requirements import Option
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy, url_for


def show_rules(options: Sequence[Option], environ: Mapping[str, str], console: Console) -> None:
    layers = load_layers(Given(options), environ)
    platform = choose_platform(
        layers, environ, lambda: scan(find_target(layers.setting("python"), environ).search_path)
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
