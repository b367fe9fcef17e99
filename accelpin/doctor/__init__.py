"""Audits of an environment and its machine. Read-only, and torch is never imported here."""
