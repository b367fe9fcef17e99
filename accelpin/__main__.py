"""`python -m accelpin`."""

from accelpin.cli.main import run

run()
