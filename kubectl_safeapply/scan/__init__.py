"""The commands that change nothing: `audit`, `drift` and `mask`."""
