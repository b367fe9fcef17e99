"""The tables of uv and Poetry in pyproject.toml."""
