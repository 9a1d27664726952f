"""The record, which is the last-applied annotation: its format, and encryption of its values."""
