"""Decides which fields are sensitive, from guesses, the user's declarations and earlier applies."""
