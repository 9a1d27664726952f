"""The rules that guess which values are credentials."""
