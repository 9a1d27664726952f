"""`--force`: deleting an object whose immutable field must change, and creating it anew."""
