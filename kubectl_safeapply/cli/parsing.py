"""A click command that reads its arguments as kubectl does, and words its help as kubectl does."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import click

from kubectl_safeapply.cli.flags.types import Flag, parameters_of
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.secrecy.record.keys import IDENTITY_PREFIX

PROGRAM = "kubectl safeapply"

_STRAY_ARGUMENTS = (
    "give each file its own -f, put a glob in quotes, and join a switch to its value with =, "
    "as in --dry-run=client"
)
_UNDECODED = re.compile("[\udc80-\udcff]")


class Command(click.Command):
    def __init__(self, name: str, *, usage: str, error_code: int = 1, **settings: Any) -> None:
        super().__init__(name, add_help_option=False, **settings)
        self.usage = usage
        self.error_code = error_code
        self.flags = [param for param in self.params if isinstance(param, Flag)]
        self.flags_by_name = {name: flag for flag in self.flags for name in flag.opts}

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Takes the place of click's parser, whose rules are not kubectl's. click converts."""
        given: dict[click.Parameter, list[str]] = {}
        positional = []
        for _, flag_name, value in self.read(args):
            if flag_name is None:
                positional.append(value)
            elif flag_name in ("-h", "--help"):
                raise HelpWanted
            elif flag := self.flags_by_name.get(flag_name):
                if not flag.takes_path and _UNDECODED.search(value):
                    raise click.UsageError(f"the value of {flag_name} is not valid UTF-8")
                given.setdefault(flag, []).append(value)
            else:
                shown = (name for flag in self.flags if not flag.hidden for name in flag.opts)
                advice = suggestion(flag_name, shown, f"{PROGRAM} {self.name}")
                raise click.UsageError(f"unknown flag: {flag_name}{advice}")
        if any(IDENTITY_PREFIX in text.upper() for text in positional):
            raise click.UsageError("an argument is an age identity, which belongs in a key file")
        if positional and len(self.flags) == len(self.params):
            # They are not quoted: one may be a value that has lost its flag.
            advice = _STRAY_ARGUMENTS if "-f" in self.flags_by_name else f"use {self.usage}"
            raise click.UsageError(f"unexpected arguments; {advice}")
        for param in self.params:
            if isinstance(param, Flag):
                ctx.params[str(param.name)] = param.value_from(given.get(param, []), ctx)
            else:
                ctx.params[str(param.name)] = tuple(positional)
        return []

    def read(self, args: Sequence[str]) -> Iterator[tuple[int, str | None, str]]:
        """Yields position, flag and value, as Go's pflag reads them. A positional has no flag."""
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

    @property
    def summary(self) -> str:
        return (self.help or "").strip().partition("\n")[0].removesuffix(".")


class HelpWanted(Exception):
    pass


def command(
    name: str, *, usage: str, error_code: int = 1
) -> Callable[[Callable[[Console, Any], int]], Command]:
    """Makes a function a command. The type of its `flags` says which flags it has."""

    def decorate(function: Callable[[Console, Any], int]) -> Command:
        group = function.__annotations__["flags"]

        def run(console: Console, /, **values: Any) -> int:
            return function(console, group(values))

        return Command(
            name,
            usage=usage,
            error_code=error_code,
            help=function.__doc__,
            params=parameters_of(group),
            callback=click.pass_obj(run),
        )

    return decorate


def suggestion(word: str, known: Iterable[str], program: str = PROGRAM) -> str:
    close = get_close_matches(word, list(known), n=1, cutoff=0.7)
    return f"; did you mean {close[0]}?" if close else f"; see `{program} --help`"
