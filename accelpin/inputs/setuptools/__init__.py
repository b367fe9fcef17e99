"""Reading the requirements in setup.py and setup.cfg, without running either."""
