"""The flags, as a dataclass for each group that commands share."""
