"""The commands that work on records: finding, cleaning, comparing, showing and setting them."""
