"""Finding the install commands in shell code, without running it."""
