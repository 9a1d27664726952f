"""Resource quantities. The official client's parser costs more to import than a whole apply."""

import re
from decimal import Decimal

from kubectl_safeapply.objects import Json

_QUANTITY = re.compile(
    r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,4}))?", re.ASCII
)


def parse_quantity(value: Json) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value).strip(" "))
    if not match:
        return None
    number, binary, decimal, exponent = match.groups()
    if binary:
        return Decimal(number) * (1 << 10 * ("KMGTPE".index(binary) + 1))
    return Decimal(number).scaleb(
        3 * ("num kMGTPE".index(decimal) - 3) if decimal else int(exponent or 0)
    )


def canonical_quantity(value: Json) -> str:
    """A quantity as the server prints it: a whole number, with the largest suffix that allows."""
    text, amount = str(value).strip(" "), parse_quantity(value)
    if amount is None or (isinstance(value, str) and re.search(r"[eE][+-]?\d", text)):
        return text
    if not amount:
        return "0"
    if text.endswith("i") and amount == int(amount) and abs(amount) >= 1024:
        units = [(f"{prefix}i", Decimal(1024) ** at) for at, prefix in enumerate("KMGTPE", 1)]
        units.insert(0, ("", Decimal(1)))
    else:
        units = [(unit.strip(), Decimal(1000) ** at) for at, unit in enumerate("num kMGTPE", -3)]
    for suffix, size in reversed(units):
        if (count := amount / size) == count.to_integral_value():
            return f"{count.to_integral_value():f}{suffix}"
    return text
