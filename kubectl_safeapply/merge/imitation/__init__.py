"""What the server would do with an object, worked out here: its defaults, checks and refusals."""
