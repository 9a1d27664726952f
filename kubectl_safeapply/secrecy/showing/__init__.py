"""Copies of objects and messages of the server that are safe to print."""
