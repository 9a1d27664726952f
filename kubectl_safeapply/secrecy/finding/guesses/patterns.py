"""Patterns are compiled on first use, as most runs need few of them and each costs a millisecond.

No pattern of this package may take more than linear time: each repetition is bounded, or can start
only where a word does, or is consumed by the match.
"""

import re
from functools import cache


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
