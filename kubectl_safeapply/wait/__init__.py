"""Waits for objects to become ready, for `--wait-ready` and between waves."""
