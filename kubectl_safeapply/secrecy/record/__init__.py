"""The record (the last-applied annotation): its format, and the encryption of its values."""
