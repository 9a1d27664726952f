"""What the server would store or refuse, worked out without asking it."""
