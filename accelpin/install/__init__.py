"""Plan an install, and apply it to an environment as a transaction."""
