"""Checks of an environment and its machine. They change nothing, and never import torch."""
