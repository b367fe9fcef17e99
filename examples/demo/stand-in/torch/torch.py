"""A stand-in for Moore Threads' torch."""
