"""`--prune`, `--applyset` and `delete --applyset`."""
