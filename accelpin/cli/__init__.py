"""The command line: parse, call one operation, and print its result. No other code prints."""
