"""Creating, writing, reading and verifying locks."""
