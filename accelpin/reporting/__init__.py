"""Findings, plans and rules as text."""
