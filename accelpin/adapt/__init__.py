"""`--adapt` and `check --fix`: rewrite requirements that were written for another platform."""
