"""Masks objects, diffs, texts and server messages, so that they are safe to print."""
