"""The commands. The only code that prints, exits or reads the process's environment."""
