"""The only code that prints. It takes results, which hold no sensitive value."""
