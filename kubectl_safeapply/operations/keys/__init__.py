"""Reading keys, and adding one to a key file."""
