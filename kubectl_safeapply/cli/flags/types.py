"""kubectl-style flags, built on click. Each flag is declared as a field of a FlagGroup."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import click

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_UNITS)})"


class Flag(click.Option):
    """A command-line flag. `bare` is its value when given alone, like `client` for `--dry-run`."""

    def __init__(
        self,
        *names: str,
        bare: str | None = None,
        is_global: bool = False,
        takes_path: bool = False,
        default: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(names, default=default, **settings)
        self.initial = default
        self.bare = bare
        self.is_global = is_global
        self.takes_path = takes_path

    def value_from(self, given: list[str]) -> Any:
        """Converts the values given for this flag. Unless it is repeatable, the last one wins."""
        if self.multiple:
            return tuple(self.type(text, self) for text in given)
        return self.type(given[-1] if given else self.initial, self)


class Refused(Flag):
    """A kubectl flag that we don't support. Giving it is an error, unless its value is `unless`."""

    def __init__(
        self, name: str, advice: str, *, unless: str | None = None, bare: str | None = None
    ) -> None:
        super().__init__(name, bare=bare, hidden=True)
        self._refusal = f"{name} is not supported; {advice}"
        self._harmless = unless

    def check(self, given: list[str]) -> None:
        if given and given[-1].lower() != self._harmless:
            raise click.UsageError(self._refusal)


class Boolean(click.ParamType):  # type: ignore[type-arg]
    """Accepts true, false, or the word `or_word`. Unlike click.BOOL, it refuses an empty string."""

    name = "boolean"

    def __init__(self, or_word: str | None = None) -> None:
        self._word = or_word
        self.choices = ("true", "false", or_word) if or_word else ("true", "false")

    def convert(self, value: Any, param: Any, ctx: Any) -> bool | str:
        text = str(value).lower()
        if text == self._word:
            return text
        if text not in ("1", "t", "true", "0", "f", "false"):
            self.fail(f"write {' or '.join(self.choices)}", param, ctx)
        return text[0] in "1t"


class Duration(click.ParamType):  # type: ignore[type-arg]
    """A length of time: Go's `1m30s`, or a number of seconds."""

    name = "duration"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        text = f"{value}s" if re.fullmatch(r"[\d.]+", str(value)) else str(value)
        if not re.fullmatch(f"(?:{_PART})+", text):
            self.fail("write a duration such as 30s, 5m or 1h30m", param, ctx)
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


class FlagGroup:
    """A group of flags. Class attributes declare the flags, and an instance holds their values.

    It is not a dataclass, because creating one for every group would slow a small apply by a tenth.
    """

    REFUSED: Sequence[Refused] = ()  # a subclass lists only its own; `Reader` combines them

    def __init__(self, values: dict[str, Any]) -> None:
        vars(self).update(values)


class Arguments(FlagGroup):
    """A base class for the flags of a command that also takes positional arguments."""

    arguments: tuple[str, ...]


def flag(*names: str, **settings: Any) -> Any:
    """Returns a Flag, typed as Any so that its field can be annotated with the value's type."""
    return Flag(*names, **settings)


def switch(*names: str, default: bool | None = False, **settings: Any) -> Any:
    return flag(*names, type=Boolean(), bare="true", default=default, **settings)


def choice(*names: str, of: Iterable[str], **settings: Any) -> Any:
    return flag(*names, type=click.Choice(list(of), case_sensitive=False), **settings)
