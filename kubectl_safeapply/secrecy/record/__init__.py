"""The last-applied record: its format, and sealing the values that are stripped from it."""
