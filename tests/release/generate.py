"""Make the fixtures with the release: python tests/release/generate.py CHECKOUT

`accelpin` and `tests.support` are imported from that checkout, so the module names below are the
release's. They must not follow a renaming in this repository.
"""

import dataclasses
import gzip
import importlib
import inspect
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomli
from pytest_httpserver import HTTPServer

RELEASE = "68a59f6"
CHECKOUT = Path(sys.argv[1]).resolve()
sys.path.insert(0, str(CHECKOUT))
accelpin, inputs, stored = map(importlib.import_module, ("accelpin", "inputs", "stored"))
Package = importlib.import_module("tests.support.archives").Package
World = importlib.import_module("tests.support.world").World
keys = importlib.import_module("accelpin.policy.keys")
FIXTURES, MUSA, REQUEST = stored.FIXTURES, inputs.MUSA, inputs.REQUEST
UPGRADE = f"install {MUSA} --no-compile lib==2 side"
KILL = """
import os, sys
def hook(event, arguments):
    if event == "os.rename" and all(map(os.path.exists, {paths!r})):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
from accelpin.__main__ import run
run()
"""


def save(name, content):
    path = FIXTURES / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def save_indexes():
    lib = [
        Package.parse(f"lib {n}", files={f"lib/only{n}/m.py": "", f"lib-{n}.data/data/share/n": n})
        for n in "12"
    ]
    direct = Package.parse("direct 1", headers=["Provides-Extra: fast", "Keywords: a,b"])
    public = ("app 1: lib | nvidia-cublas", "side 1", "local 1", "signed 1", "nvidia-allowed 1")
    public += ("nvidia-cublas 1", "triton 3.2.0")
    vendor = ("torch 2.9.1+musa5.2.0", "torch-musa 2.9.1+musa5.2.0", "triton 3.2.0")
    indexes = {
        "public": [*lib, direct, *map(Package.parse, public)],
        "vendor": map(Package.parse, vendor),
    }
    for index, packages in indexes.items():
        for package in packages:
            filename, data = package.wheel(index)
            save(f"indexes/{index}/{filename}", data)
    filename, data = Package.parse("built 1").sdist(static=True, code="SEEN = lambda given: given")
    save(f"indexes/public/{filename}", gzip.compress(gzip.decompress(data), mtime=0))


def locks(world):
    inputs.sign_links(world, "first")
    values = {**stored.places(world), "<commit>": inputs.write_projects(world)}

    def lock(name, arguments):
        world.run(f"lock {MUSA} {arguments} -o {name}")
        save(f"locks/{name}", stored.blank(Path(name).read_text(), values))

    lock("pylock.projects.toml", "-r projects.in")
    lock("projects.txt", "-r files.in")
    for pattern in ("pylock.{}.toml", "{}.txt"):
        lock(pattern.format("plain"), REQUEST)
        lock(pattern.format("other"), f"{inputs.OTHER_MACHINE} {REQUEST}")
    world.have("torch 2.9.1+musa5.2.0", "torch-musa 2.9.1+musa5.2.0", "triton 3.2.0")
    for pattern in ("pylock.{}.toml", "{}.txt"):
        lock(pattern.format("image"), f"--image-stack {REQUEST}")


def download(world):
    world.run(f"download {MUSA} {REQUEST} -d bundle")
    for path in Path("bundle").iterdir():
        if path.suffix == ".whl":
            save(f"download/{path.name}", path.read_bytes())
        else:
            save(f"download/{path.name}", stored.blank(path.read_text(), stored.places(world)))


def record(world):
    world.run(f"install {MUSA} --no-compile --no-undo {REQUEST}")
    for name, data in Package.parse("mine 1: nvidia-cublas").project().items():
        world.write(f"mine/{name}", data)
    world.run(f"install {MUSA} --no-compile --no-undo --adapt ./mine")
    save("environments/record.json", stored.dump_environment(world))


def journals(world):
    """Kill an upgrade in each phase, once some files have moved and others have not."""
    moments = {
        "out": ["journal.out", f"old/{world.site.relative_to(world.prefix)}/lib/__init__.py"],
        "in": ["journal.in", "../../lib/only2"],
        "done": ["journal.done"],
    }
    for phase in (*moments, None):
        world.empty()
        world.run(f"install {MUSA} --no-compile --no-undo lib==1")
        if phase is None:
            save("environments/before.json", stored.dump_environment(world))
            world.run(UPGRADE)
            save("environments/undo.json", stored.dump_environment(world))
            return
        work = world.site / ".accelpin/work"
        code = KILL.format(paths=[os.path.normpath(work / name) for name in moments[phase]])
        environ = {**world.environ, "PYTHONPATH": f"{world.environ['PYTHONPATH']}:{CHECKOUT}"}
        environ["TMPDIR"] = str(world.folder)
        killed = subprocess.run([sys.executable, "-c", code, *UPGRADE.split(), "-q"], env=environ)
        assert killed.returncode == -9, phase
        text = re.sub(
            r"process \d+ on [\w.-]+", "process <id> on <host>", stored.dump_environment(world)
        )
        save(f"environments/journal-{phase}.json", text)


def guard(world):
    world.write("guarded.toml", "")
    options = f"--source musa={world.vendor.url} --allow nvidia-allowed --rules guarded.toml"
    world.run(f"guard on {MUSA} {options} --no-undo")
    save("environments/guard.json", stored.dump_environment(world))


def output(name):
    def make(world):
        result = inputs.OUTPUTS[name](world)
        if name == "report":
            document = result["document"]
            document["environment"] = {key: f"<marker {key}>" for key in document["environment"]}
            document["pip_version"] = "<pip version>"
        values = {**stored.places(world), '"<accelpin version>"': f'"{accelpin.__version__}"'}
        save(f"outputs/{name}.json", stored.blank(json.dumps(result, indent=1), values) + "\n")

    return make


def rule_files():
    """The rule files are input. Require every key in them, and derive the pyproject.toml."""
    texts = {path.name: path.read_text() for path in (FIXTURES / "rules").glob("*.toml")}
    unused = {(kind, key) for kind in keys.KINDS for key in keys.KINDS[kind].fields}
    unused |= {("", key) for key in (*keys.TOP_LEVEL, *keys.GROUNDS, "format")}
    for top in (tomli.loads(texts[name]) for name in ("accelpin.toml", "host.toml")):
        unused -= {("", key) for key in top}
        for tables in (top, *top.get("platforms", {}).values()):
            for kind in keys.KINDS.keys() & tables.keys():
                for rule in [tables[kind]] if keys.KINDS[kind].single else tables[kind].values():
                    unused -= {(kind, key) for key in rule}
                    unused -= {("", key) for key in rule.keys() & keys.GROUNDS.keys()}
    assert not unused, sorted(unused)
    nested = re.sub(r"(?m)^\[", "[tool.accelpin.", texts["accelpin.toml"])
    head = '[project]\nname = "mine"\nversion = "1"\n\n[tool.accelpin]\n'
    save("rules/in-pyproject.toml", head + nested)


def interface(world):
    commands = {}
    for name, command in importlib.import_module("accelpin.cli.usage").COMMANDS.items():
        specs = [spec for specs in command.sections.values() for spec in specs if not spec.refusal]
        options = {spec.flags: list(spec.choices) or spec.value or None for spec in specs}
        commands[name] = {"actions": command.actions, "options": options}
    names = {}
    for name in accelpin.__all__:
        value = getattr(accelpin, name)
        names[name] = {}
        if callable(value):
            names[name]["parameters"] = [
                f"{parameter.kind.name} {parameter.replace(annotation=parameter.empty)}"
                for parameter in inspect.signature(value).parameters.values()
            ]
        if dataclasses.is_dataclass(value):
            names[name]["fields"] = [field.name for field in dataclasses.fields(value)]
    layers = importlib.import_module("accelpin.policy.layers")
    given = importlib.import_module("accelpin.cli.options").Given([])
    known = importlib.import_module("accelpin.cli.settings").load_layers(given, world.environ)
    source = "".join(path.read_text() for path in (CHECKOUT / "accelpin").rglob("*.py"))
    variables = {*map(layers.variable_for, keys.SETTINGS), *re.findall(r'"(ACCELPIN_\w+)"', source)}
    document = {
        "commands": commands,
        "variables": sorted(variables),
        "codes": [code.value for code in keys.Code],
        "platforms": sorted(known.platforms),
        "python": names,
    }
    save("interface.json", json.dumps(document, indent=1) + "\n")


def main():
    describe = ["git", "-C", CHECKOUT, "describe", "--always", "--dirty", "--exclude=*"]
    state = subprocess.check_output(describe, text=True).strip()
    if not state.startswith(RELEASE) or state.endswith("-dirty"):
        sys.exit(f"{CHECKOUT} is at {state}; give a clean checkout of {RELEASE}")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    rule_files()
    for name in ("indexes", "locks", "download", "environments", "outputs"):
        shutil.rmtree(FIXTURES / name, ignore_errors=True)
    save_indexes()
    steps = (locks, download, record, journals, guard, interface, *map(output, inputs.OUTPUTS))
    with HTTPServer("127.0.0.1", threaded=True) as server:
        for step in steps:
            with tempfile.TemporaryDirectory() as directory:
                os.chdir(directory)
                os.environ["TESTS_ESCAPE_LOG"] = str(Path("escapes").absolute())
                world = World(Path.cwd(), server)
                inputs.serve(world)
                step(world)
                assert not Path("escapes").exists()
                os.chdir(CHECKOUT)


if __name__ == "__main__":
    main()
