"""Finding the sensitive values of an object."""
