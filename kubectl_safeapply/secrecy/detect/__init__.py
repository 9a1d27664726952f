"""Decides which fields are sensitive, from the rules, the user's pointers and earlier applies."""
