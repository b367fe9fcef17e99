"""Detect this machine's platform and SDK version as the rules describe, without importing torch."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.rules import DetectRule, Rules, VersionRule
from accelpin.models.values import frozen

_COMMAND_TIMEOUT = 10  # seconds
_MOST_CHARACTERS = 1 << 20  # read from one file
_PCI_DISPLAY_CLASS = "0x03"


@frozen
class Machine:
    """The environment variables and the file system in which a platform is detected."""

    environ: Mapping[str, str]
    root: Path = Path("/")

    def platform(
        self,
        platforms: Sequence[Rules],
        installed: Mapping[str, str | None],
        expected: str | None = None,
    ) -> tuple[str, str] | None:
        """Return the detected platform and the evidence for it.

        `installed` maps each installed package to its local version label. It is used only if the
        machine itself shows no platform. If several are detected, the `expected` one is chosen.
        """
        on_machine = {}
        in_target = {}
        for rules in platforms:
            if evidence := self.evidence(rules.detect):
                on_machine[rules.platform] = evidence
            if evidence := _installed_evidence(rules, installed):
                in_target[rules.platform] = evidence
        found = on_machine or in_target
        detected = [rules for rules in platforms if rules.platform in found]
        for rules in detected:
            for name in rules.detect.overrules:
                found.pop(name, None)
        if not found:
            return None
        if expected and expected in found:
            return expected, found[expected]
        if len(found) == 1:
            return found.popitem()
        details = [f"{name}: {evidence}" for name, evidence in found.items()]
        message = "more than one platform was detected"
        hint = f"pass --accel {' or --accel '.join(found)}"
        raise UsageError(error(Code.AMBIGUOUS_PLATFORM, message, *details, hint=hint))

    def evidence(self, detect: DetectRule) -> str | None:
        """Describe the first evidence of a platform on this machine, or return None."""
        return next(self._all_evidence(detect), None)

    def expand(self, text: str) -> str | None:
        """Expand each $VARIABLE. Return None if one is unset or empty."""
        if not all(self.environ.get(name) for name in re.findall(r"\$(\w+)", text)):
            return None
        return re.sub(r"\$(\w+)", lambda match: self.environ[match[1]], text)

    def sdk(self, rules: Rules) -> tuple[str, str] | None:
        """Return the SDK's version, and the file, variable or program that it was read from."""
        # Several SDKs can be installed, so every rule is tried in one root before the next root.
        for root in [*self._sdk_roots(rules.detect), None]:
            for rule in rules.sdk_version:
                for text, location in self._version_texts(rule, root):
                    if version := _find_version(text, rule):
                        return version, location
        return None

    def _glob(self, pattern: str, below: Path | None = None) -> list[str]:
        base = glob.escape(str(below or self.root))
        return sorted(glob.glob(os.path.join(base, pattern.lstrip("/"))))

    def _which(self, program: str) -> str | None:
        return shutil.which(program, path=self.environ.get("PATH", ""))

    def _sdk_roots(self, detect: DetectRule) -> Iterator[Path]:
        for root in detect.roots:
            if expanded := self.expand(root):
                directory = self.root / expanded.lstrip("/")
                if directory.is_dir():
                    yield directory

    def _all_evidence(self, detect: DetectRule) -> Iterator[str]:
        for pattern in detect.paths:
            for path in self._glob(pattern):
                yield f"found {path}"
        for root in self._sdk_roots(detect):
            yield f"found {root}"
        for variable in detect.variables:
            if self.environ.get(variable):
                yield f"{variable} is set"
        for program in detect.programs:
            if self._which(program):
                yield f"{program} is on PATH"
        if detect.pci_vendors or detect.pci_cards:
            for device in self._glob("/sys/bus/pci/devices/*"):
                vendor = _read_text(f"{device}/vendor").strip()
                is_card = vendor in detect.pci_cards and _is_graphics_card(device)
                if vendor in detect.pci_vendors or is_card:
                    yield f"found a PCI device of vendor {vendor}"

    def _version_texts(self, rule: VersionRule, root: Path | None) -> Iterator[tuple[str, str]]:
        """Yield each text that may contain the SDK's version, with its source."""
        if rule.path:
            # A relative path is in an SDK root. An absolute one is read after all the roots.
            is_absolute = rule.path.startswith("/")
            if is_absolute == (root is None):
                for path in self._glob(rule.path, root):
                    yield _read_text(path), path
        if rule.variable:
            yield self.environ.get(rule.variable, ""), rule.variable
        if rule.command and root is None:
            output = self._command_output(rule.command)
            if output is not None:
                yield output, rule.command[0]

    def _command_output(self, command: Sequence[str]) -> str | None:
        program = self._which(command[0])
        if program is None:
            return None
        try:
            result = subprocess.run(
                [program, *command[1:]],
                capture_output=True,
                stdin=subprocess.DEVNULL,
                env=self.environ,
                timeout=_COMMAND_TIMEOUT,
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        return result.stdout.decode(errors="replace")


def _is_graphics_card(device: str) -> bool:
    """A display device on the first PCI bus is the processor's integrated graphics."""
    is_display = _read_text(f"{device}/class").startswith(_PCI_DISPLAY_CLASS)
    return is_display and ":00:" not in os.path.basename(device)


def _installed_evidence(rules: Rules, installed: Mapping[str, str | None]) -> str | None:
    for name in installed:
        if name in rules.detect.packages:
            return f"{name} is installed"
    label = installed.get(rules.stack.anchor or "")
    for build in rules.builds:
        # A public build is no evidence: plain pip installs CUDA torch on any machine.
        if build.id in rules.stack.native and not build.public_labels and label in build.labels:
            return f"the installed {rules.stack.anchor} has the label +{label}"
    return None


def _read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            return stream.read(_MOST_CHARACTERS)
    except OSError:
        return ""


def _find_version(text: str, rule: VersionRule) -> str | None:
    match = rule.pattern.search(text) if rule.pattern else None
    if match is None:
        return None
    found = match[1]
    if not rule.at_least:
        return found
    # The text has a number, and `at_least` maps the lowest number of each version to that version.
    if not found.isdigit():
        return None
    reached = [minimum for minimum in rule.at_least if int(found) >= int(minimum)]
    return rule.at_least[max(reached, key=int)] if reached else None
