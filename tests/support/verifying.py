"""A project to verify, in a test's own environment."""

import json

from tests.support.archives import write_tree


class Project:
    def __init__(self, world):
        self.world = world
        self.root = world.folder / "project"

    def write(self, files):
        write_tree(self.root, files)

    def have(self, text, module, code="", **submodules):
        """Install a distribution with one package."""
        files = {f"{module}/{name}.py": source for name, source in submodules.items()}
        self.world.have(text, module=module, files={f"{module}/__init__.py": code, **files})

    def run(self, arguments="", status=None, on="--accel cpu"):
        return self.world.run(f"verify {on} {arguments} project", status)

    def findings(self, arguments="", on="--accel cpu"):
        result = self.run(f"--format json {arguments}", on=on)
        assert result.status in (0, 1), result.err
        findings = json.loads(result.out)["findings"]
        assert result.status == any(finding["severity"] == "error" for finding in findings)
        return findings

    def summary(self, arguments="", on="--accel cpu"):
        """Return the findings as sorted "FILE:LINE SEVERITY CODE"."""
        lines = []
        for finding in self.findings(arguments, on):
            file = (finding["file"] or "").removeprefix("project/")
            lines.append(f"{file}:{finding['line']} {finding['severity']} {finding['code']}")
        return sorted(lines)
