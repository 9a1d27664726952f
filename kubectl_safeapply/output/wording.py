"""Phrases that several commands print."""

DRY_RUN_SUFFIXES = {None: "", "client": " (dry run)", "server": " (server dry run)"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
