"""Predicts what the server would store or refuse, without asking it."""
