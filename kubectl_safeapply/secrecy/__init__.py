"""Finds sensitive values, and keeps them out of annotations and output. Sends no requests."""
