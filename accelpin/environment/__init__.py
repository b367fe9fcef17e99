"""Facts about the machine and the target environment. Read-only."""
