"""accelpin's shims, as they run in the target. `pip uninstall accelpin-shims` removes them.

These files run on Python 3.8 and must not import accelpin.
"""

# The `__version__` of a package that a shim stands in for. It is lower than every real version.
VERSION = "0.0.0"
