"""Copies of objects and of server messages that are safe to print."""
