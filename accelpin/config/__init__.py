"""Options, settings and rule files, and the platform that they select."""
