"""Choose the shims that a project needs, and build them into one wheel."""
