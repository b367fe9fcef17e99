"""Remote and local sources of files."""
