"""The commands that show or rewrite records: `scrub`, `rekey` and the last-applied commands."""
