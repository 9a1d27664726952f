"""Carrying out one object's plan: for real, as a server dry run, or as a prediction."""
