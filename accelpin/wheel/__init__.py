"""Wheel archives, and the shared libraries in them."""
