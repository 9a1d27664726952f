"""Parses a command's arguments by kubectl's rules. click only converts the flags' values."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

import click

from kubectl_safeapply.cli.flags.types import Arguments, Flag, FlagGroup
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.secrecy.record.keys import IDENTITY_PREFIX

PROGRAM = "kubectl safeapply"

_Run = Callable[[Console, Any], int]

_STRAY_ARGUMENTS = (
    "give each file its own -f, put a glob in quotes, and join a switch to its value with =, "
    "as in --dry-run=client"
)
_UNDECODED = re.compile("[\udc80-\udcff]")


class Reader:
    """Splits arguments into flags and values, given the flags that a FlagGroup declares."""

    def __init__(self, group: type[FlagGroup]) -> None:
        self._group = group
        bases = [vars(base) for base in self._group.__mro__]
        members = {field: each for base in reversed(bases) for field, each in base.items()}
        self._fields = {field: each for field, each in members.items() if isinstance(each, Flag)}
        self._refused = [flag for base in bases for flag in base.get("REFUSED", ())]
        self.flags = list(self._fields.values())  # for help, so without the refused flags
        self.flags_by_name = {
            name: flag for flag in (*self.flags, *self._refused) for name in flag.opts
        }

    def read(self, args: Sequence[str]) -> Iterator[tuple[int, str | None, str]]:
        """Yields (position, flag, value) like Go's pflag. Positional arguments have no flag."""
        pending = iter(enumerate(args))

        def value_of(name: str) -> str:
            flag = self.flags_by_name.get(name)
            if flag is None or flag.bare is not None:
                return (flag and flag.bare) or ""
            if (following := next(pending, None)) is None:
                raise click.UsageError(f"flag needs an argument: {name}")
            return following[1]

        for position, arg in pending:
            if arg == "--":
                yield from ((at, None, text) for at, text in pending)
            elif arg.startswith("--"):
                name, equals, value = arg.partition("=")
                name = name.replace("_", "-")
                yield position, name, value if equals else value_of(name)
            elif arg.startswith("-") and arg != "-":
                for end in range(2, len(arg) + 1):
                    name, rest = f"-{arg[end - 1]}", arg[end:]
                    flag = self.flags_by_name.get(name)
                    if rest and (rest[0] == "=" or flag is None or flag.bare is None):
                        yield position, name, rest.removeprefix("=")
                        break
                    yield position, name, value_of(name)
            else:
                yield position, None, arg


class Command(Reader):
    """A command that calls `run`. The type of `run`'s `flags` parameter declares its flags."""

    def __init__(self, name: str, usage: str, error_code: int, run: _Run) -> None:
        super().__init__(run.__annotations__["flags"])
        self.name = name
        self.usage = usage
        self.error_code = error_code
        self.run = run
        self.help = inspect.cleandoc(run.__doc__ or "")
        self.summary = self.help.partition("\n")[0].removesuffix(".")

    def parse(self, args: list[str]) -> FlagGroup | None:
        """Returns the values of the flags, or None for `--help`."""
        given: defaultdict[Flag, list[str]] = defaultdict(list)
        positional = []
        for _, flag_name, value in self.read(args):
            if flag_name is None:
                positional.append(value)
            elif flag_name in ("-h", "--help"):
                return None
            elif flag := self.flags_by_name.get(flag_name):
                if not flag.takes_path and _UNDECODED.search(value):
                    raise click.UsageError(f"the value of {flag_name} is not valid UTF-8")
                given[flag].append(value)
            else:
                shown = (name for flag in self.flags for name in flag.opts)
                advice = suggestion(flag_name, shown, f"{PROGRAM} {self.name}")
                raise click.UsageError(f"unknown flag: {flag_name}{advice}")
        if any(IDENTITY_PREFIX in text.upper() for text in positional):
            raise click.UsageError("an argument is an age identity, which belongs in a key file")
        if positional and not issubclass(self._group, Arguments):
            # Don't quote the arguments, because one may be a password whose flag was left out.
            advice = _STRAY_ARGUMENTS if "-f" in self.flags_by_name else f"use {self.usage}"
            raise click.UsageError(f"unexpected arguments; {advice}")
        values = {field: flag.value_from(given[flag]) for field, flag in self._fields.items()}
        for refused in self._refused:
            refused.check(given[refused])
        return self._group(values | {"arguments": tuple(positional)})


def command(name: str, *, usage: str, error_code: int = 1) -> Callable[[_Run], Command]:
    return partial(Command, name, usage, error_code)


def suggestion(word: str, known: Iterable[str], program: str = PROGRAM) -> str:
    close = get_close_matches(word, list(known), n=1, cutoff=0.7)
    return f"; did you mean {close[0]}?" if close else f"; see `{program} --help`"
