"""Carrying plans out: the run, one object, recreating, restarting, waiting and pruning."""
