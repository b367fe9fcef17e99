"""Find out whether a project will import in the target environment."""
