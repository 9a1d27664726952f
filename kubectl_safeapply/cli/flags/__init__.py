"""The flags, as a class for each group that commands share."""
