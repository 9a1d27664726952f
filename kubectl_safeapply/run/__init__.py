"""A whole apply or diff, phase by phase. Start at `phases`."""
