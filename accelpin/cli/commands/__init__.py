"""One module for each command, with a `run(invocation)` that returns the exit status."""
