"""`accelpin undo`."""

from __future__ import annotations

from accelpin.cli.call import Call
from accelpin.cli.site import Site
from accelpin.config.platforms import load_layers
from accelpin.environment.interpreter import find_target
from accelpin.install.undo import broken_by_undo, changes_since
from accelpin.models.errors import PolicyError
from accelpin.models.findings import Code, error, format_size


def run(call: Call) -> int:
    target = find_target(load_layers(call.given, call.environ).setting("python"), call.environ)
    console, dry_run = call.console, call.given.has("dry-run")
    console.say(f"Target: {target.python} (Python {target.version}, {target.chosen_by})")
    site = Site(call, target, changing=not dry_run)
    if site.was_restored:
        return 0  # the install that was cut off is the last one, and that is undone now
    journal = site.journal
    kept = format_size(sum(journal.kept().values()))
    if call.given.has("forget"):
        if not dry_run:
            journal.forget()
        console.say(f"{'Would free' if dry_run else 'Freed'} {kept}")
        return 0
    rollback = journal.last()
    if rollback is None:
        hint = "only the last install can be undone, once, and not after --no-undo or --forget"
        raise PolicyError(error(Code.CANNOT_UNDO, "there is nothing to undo", hint=hint))
    if changes := list(changes_since(rollback, site.destination)):
        message = "something else has changed the packages of the last install"
        hint = f"install the versions that you want; `accelpin undo --forget` frees {kept}"
        raise PolicyError(error(Code.CANNOT_UNDO, message, *changes[:8], hint=hint))
    if obstacles := rollback.obstacles():
        message = "the old files cannot be put back"
        hint = "move those files aside (make a folder writable), and run `accelpin undo` again"
        raise PolicyError(error(Code.CANNOT_UNDO, message, *obstacles[:8], hint=hint))
    entry, broken = rollback.entry, list(broken_by_undo(rollback, site.destination))
    if not dry_run:
        console.state = "The undo was cut off; the next run finishes it."
        with console.shield():
            journal.undo()
            console.state = "The undo was complete."
    lines = [(name, "-", version) for name, (version, _) in entry.added.items()]
    lines += [(name, "+", version) for name, version in entry.removed.items()]
    if console.verbosity >= 0:
        console.data(
            f"{sign} {name}=={version}"
            for name, sign, version in sorted(lines, key=lambda line: line[0])
        )
    console.say(
        f"Would undo the last install, for which {kept} is kept"
        if dry_run
        else "Undid the last install"
    )
    console.tell(*broken)
    return 0
