"""The Python interface. Its values are its own, so that the rest is free to change."""
