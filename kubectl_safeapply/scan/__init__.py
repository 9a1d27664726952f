"""The commands that only look: `audit`, `drift` and `mask`."""
