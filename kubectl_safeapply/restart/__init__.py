"""`--restart-dependents`."""
