"""The only code that prints. It gets a sensitive value only from `--reveal` and `keygen`."""
