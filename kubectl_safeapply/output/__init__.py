"""The only code that prints. Its input holds no sensitive value, except with `--reveal`."""
