"""Render results as text or JSON. Nothing here prints."""
