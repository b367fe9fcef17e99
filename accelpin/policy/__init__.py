"""Decisions that follow from the rules. Nothing here reads a file or uses the network."""
