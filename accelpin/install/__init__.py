"""The only code that builds a project or changes an environment."""
