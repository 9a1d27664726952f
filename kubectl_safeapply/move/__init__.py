"""`--move-to-secrets`."""
