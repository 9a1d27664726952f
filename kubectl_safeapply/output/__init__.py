"""The only code that prints. What it is given holds no sensitive value, except with `--reveal`."""
