"""The commands that several checks suggest as a fix."""

REPAIR = "accelpin doctor --fix"
FORCED_REPAIR = f"{REPAIR} --upgrade-stack"
UPGRADE_STACK = "accelpin install --upgrade-stack -U"
