"""Which platform and SDK this machine has, from the hints in the rules. Never imports torch."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.rules import DetectRule, Rules, VersionRule
from accelpin.models.values import frozen


@frozen
class Machine:
    environ: Mapping[str, str]
    root: Path = Path("/")

    def platform(
        self,
        platforms: Sequence[Rules],
        installed: Mapping[str, str | None],
        expected: str | None = None,
    ) -> tuple[str, str] | None:
        """Return a platform and its sign. `installed` maps each package to its label.

        Of several that are found, the `expected` one is taken.
        """
        on_machine = {r.platform: s for r in platforms if (s := self.sign(r.detect))}
        in_target = {r.platform: s for r in platforms if (s := _installed_sign(r, installed))}
        found = on_machine or in_target
        beaten = {name for r in platforms if r.platform in found for name in r.detect.overrules}
        found = {name: sign for name, sign in found.items() if name not in beaten}
        if expected and expected in found:
            return expected, found[expected]
        if len(found) < 2:
            return next(iter(found.items()), None)
        raise UsageError(
            error(
                Code.AMBIGUOUS_PLATFORM,
                "cannot tell which platform this is",
                *(f"{name}: {sign}" for name, sign in found.items()),
                hint=f"pass --accel {' or --accel '.join(found)}",
            )
        )

    def sign(self, detect: DetectRule) -> str | None:
        """Return the first sign of a platform on this machine."""
        return next(self._signs(detect), None)

    def expand(self, text: str) -> str | None:
        """Fill in $VARIABLES. None if one is not set."""
        if not all(self.environ.get(name) for name in re.findall(r"\$(\w+)", text)):
            return None
        return re.sub(r"\$(\w+)", lambda match: self.environ[match[1]], text)

    def sdk(self, rules: Rules) -> tuple[str, str] | None:
        """Return the SDK's version and where it was read."""
        # All ways are tried in one root before the next: several SDKs can be installed.
        for root in [*self._roots(rules.detect), None]:
            for way in rules.sdk_version:
                for text, location in self._readings(way, root):
                    version = _version_in(text, way)
                    if version:
                        return version, location
        return None

    def _glob(self, pattern: str, below: Path | None = None) -> list[str]:
        base = glob.escape(str(below or self.root))
        return sorted(glob.glob(os.path.join(base, pattern.lstrip("/"))))

    def _which(self, program: str) -> str | None:
        return shutil.which(program, path=self.environ.get("PATH", ""))

    def _roots(self, detect: DetectRule) -> Iterator[Path]:
        for root in detect.roots:
            expanded = self.expand(root)
            if expanded and (directory := self.root / expanded.lstrip("/")).is_dir():
                yield directory

    def _signs(self, detect: DetectRule) -> Iterator[str]:
        for pattern in detect.paths:
            yield from (f"found {path}" for path in self._glob(pattern))
        yield from (f"found {root}" for root in self._roots(detect))
        yield from (f"{name} is set" for name in detect.variables if self.environ.get(name))
        yield from (f"{name} is on PATH" for name in detect.programs if self._which(name))
        for path in (
            self._glob("/sys/bus/pci/devices/*") if detect.pci_vendors or detect.pci_cards else ()
        ):
            vendor = _read(f"{path}/vendor").strip()
            # A display device on the first bus is the processor's own.
            is_card = vendor in detect.pci_cards and _read(f"{path}/class").startswith("0x03")
            if vendor in detect.pci_vendors or (is_card and ":00:" not in os.path.basename(path)):
                yield f"found a PCI device of vendor {vendor}"

    def _readings(self, way: VersionRule, root: Path | None) -> Iterator[tuple[str, str]]:
        if way.path and (root is None) == way.path.startswith("/"):
            yield from ((_read(path), path) for path in self._glob(way.path, root))
        if way.variable:
            yield self.environ.get(way.variable, ""), way.variable
        if way.command and root is None and (program := self._which(way.command[0])):
            try:
                done = subprocess.run(
                    [program, *way.command[1:]],
                    capture_output=True,
                    stdin=subprocess.DEVNULL,
                    env=self.environ,
                    timeout=10,
                )
            except (OSError, subprocess.TimeoutExpired):
                return
            yield done.stdout.decode(errors="replace"), way.command[0]


def _installed_sign(rules: Rules, installed: Mapping[str, str | None]) -> str | None:
    for name in installed:
        if name in rules.detect.packages:
            return f"{name} is installed"
    # A public build proves nothing: plain pip puts CUDA torch on any machine.
    label = installed.get(rules.stack.anchor or "")
    native: Collection[str] = rules.stack.native
    if any(b.id in native and not b.public_labels and label in b.labels for b in rules.builds):
        return f"the installed {rules.stack.anchor} has the label +{label}"
    return None


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            return stream.read(1 << 20)
    except OSError:
        return ""


def _version_in(text: str, way: VersionRule) -> str | None:
    match = way.pattern.search(text) if way.pattern else None
    if match is None or not way.at_least:
        return match[1] if match else None
    reached = [key for key in way.at_least if match[1].isdigit() and int(match[1]) >= int(key)]
    return way.at_least[max(reached, key=int)] if reached else None
