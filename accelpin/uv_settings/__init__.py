"""`configure uv`: the rules as settings of uv, in a project's pyproject.toml."""
