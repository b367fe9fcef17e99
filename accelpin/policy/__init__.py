"""Decisions that follow from the rules. No I/O."""
