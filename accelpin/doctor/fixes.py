"""The commands that several checks suggest as a fix."""

REPAIR = "accelpin doctor --fix"
UPGRADE_STACK = "accelpin install --upgrade-stack -U"
