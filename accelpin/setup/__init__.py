"""The decisions of `accelpin setup`: which files, which environment, and which repairs."""
