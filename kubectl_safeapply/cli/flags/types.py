"""Flags as kubectl has them, on top of click. Each is declared as a field of a FlagGroup."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import click

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_UNITS)})"


class Flag(click.Option):
    """A flag, which always has a value. Written without `=`, it gets the one in `bare`."""

    def __init__(
        self,
        *args: Any,
        bare: str | None = None,
        is_global: bool = False,
        takes_path: bool = False,
        default: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(*args, default=default, **settings)
        self.initial = default
        self.bare = bare
        self.is_global = is_global
        self.takes_path = takes_path

    def value_from(self, given: list[str], ctx: click.Context) -> Any:
        """The flag's converted value. As in kubectl, the last counts unless it is repeatable."""
        values = given if self.multiple else given[-1] if given else self.initial
        value = None if values is None else self.type_cast_value(ctx, values)
        return self.callback(ctx, self, value) if self.callback else value


class Boolean(click.ParamType):  # type: ignore[type-arg]
    """A true or false value. Unlike click's, it does not take an empty one for false."""

    name = "boolean"
    choices: tuple[str, ...] = ("true", "false")

    def convert(self, value: Any, param: Any, ctx: Any) -> bool:
        text = str(value).lower()
        if text not in ("1", "t", "true", "0", "f", "false"):
            self.fail(f"write {' or '.join(self.choices)}", param, ctx)
        return text[0] in "1t"


class BooleanOr(Boolean):
    """A switch that has one more setting."""

    def __init__(self, word: str) -> None:
        self._word = word
        self.choices = (*Boolean.choices, word)

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        is_word = str(value).lower() == self._word
        return self._word if is_word else super().convert(value, param, ctx)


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

    def __init__(self, values: dict[str, Any]) -> None:
        vars(self).update(values)


class _Declaration:
    def __init__(self, parameter_named: Callable[[str], click.Parameter]) -> None:
        self.parameter_named = parameter_named


def flag(*names: str, **settings: Any) -> Any:
    return _Declaration(lambda name: Flag([*names, name], **settings))


def switch(*names: str, default: bool | None = False, **settings: Any) -> Any:
    return flag(*names, type=Boolean(), bare="true", default=default, **settings)


def choice(*names: str, of: Iterable[str], **settings: Any) -> Any:
    return flag(*names, type=click.Choice(list(of), case_sensitive=False), **settings)


def positional() -> Any:
    return _Declaration(lambda name: click.Argument([name], nargs=-1))


def refused(name: str, advice: str, *, unless: str | None = None, **settings: Any) -> Flag:
    """A flag of kubectl's that is refused, except with the value at which it does nothing."""

    def refuse(_context: click.Context, _flag: click.Parameter, value: str | None) -> None:
        if value is not None and value.lower() != unless:
            raise click.UsageError(f"{name} is not supported; {advice}")

    return Flag([name], callback=refuse, hidden=True, **settings)


def parameters_of(group: type[FlagGroup]) -> list[click.Parameter]:
    """A group's flags: those of its fields, and the `REFUSED` ones of it and of its bases."""
    fields = {name: each for base in reversed(group.__mro__) for name, each in vars(base).items()}
    declared = [
        each.parameter_named(name)
        for name, each in fields.items()
        if isinstance(each, _Declaration)
    ]
    return declared + [each for base in group.__mro__ for each in vars(base).get("REFUSED", ())]
