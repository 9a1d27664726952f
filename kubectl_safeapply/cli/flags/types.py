"""Flags as kubectl has them, on top of click. Each is declared as a field of a FlagGroup."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import click

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_UNITS)})"


class Flag(click.Option):
    """A flag, which always has a value. Written without `=`, it gets the one in `bare`."""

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
        """The flag's converted value. As in kubectl, the last counts unless it is repeatable."""
        if self.multiple:
            return tuple(self.type(text, self) for text in given)
        return self.type(given[-1] if given else self.initial, self)


class Refused(Flag):
    """A flag of kubectl's that is refused, except with the value at which it does nothing."""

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
    """True, false or, if given, `or_word`. Unlike click's boolean, it refuses an empty value."""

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
    """A class whose fields declare flags, and whose instance has their values.

    It is no dataclass, as making those for all groups would take a tenth of a small apply.
    """

    REFUSED: Sequence[Refused] = ()  # those of its bases count too

    def __init__(self, values: dict[str, Any]) -> None:
        vars(self).update(values)


class Arguments(FlagGroup):
    """The group of a command that takes arguments other than flags."""

    arguments: tuple[str, ...]


def flag(*names: str, **settings: Any) -> Any:
    """A Flag, typed so that its field can have the type of the value."""
    return Flag(*names, **settings)


def switch(*names: str, default: bool | None = False, **settings: Any) -> Any:
    return flag(*names, type=Boolean(), bare="true", default=default, **settings)


def choice(*names: str, of: Iterable[str], **settings: Any) -> Any:
    return flag(*names, type=click.Choice(list(of), case_sensitive=False), **settings)
