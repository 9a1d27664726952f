"""Guessing where credentials are, from names and from the shapes of values."""
