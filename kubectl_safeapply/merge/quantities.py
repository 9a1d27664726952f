"""Resource quantities. The official client's parser costs more to import than a whole apply."""

import re
from decimal import Decimal

from kubectl_safeapply.objects import Json

_QUANTITY = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,4}))?", re.ASCII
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
