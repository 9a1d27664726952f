"""`--prune` and `delete --applyset`, and the guards that every delete must pass."""
