"""Making a plain `pip install` obey the rules."""
