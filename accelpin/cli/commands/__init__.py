"""One module per command, each with a `run(call)` that returns the exit status."""
