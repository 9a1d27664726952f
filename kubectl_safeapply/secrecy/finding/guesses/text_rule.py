"""A rule that looks inside a string. To add one, give it an entry in the `RULES` of its file.

The tests run every rule's examples.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.secrecy.finding.detectors import Detector, Sensitive, joined

Hit = tuple[Detector, int, int]


class TextRule(NamedTuple):
    find: Callable[[str, str], Iterator[Hit]]  # given the text, and the same in lower case
    cues: Sequence[str]  # a text is searched only if it has one of these, in lower case
    hides: Sequence[str]  # examples, with what is hidden between « and »
    shows: Sequence[str]  # examples in which nothing is hidden
    needs_a_name: bool = False  # whether the text must also have a credential's name


def found_from(hits: Iterable[Hit], earlier: Sensitive | None = None) -> Sensitive | None:
    """The hits in one string as a finding, which is named after the rule that found the first."""
    listed = [hit for hit in hits if hit[1] < hit[2]]
    if not listed or (earlier and not earlier.spans):
        return earlier
    spans = [hit[1:] for hit in listed]
    if earlier:
        return earlier._replace(spans=joined([*earlier.spans, *spans]))
    return Sensitive(min(listed, key=lambda hit: hit[1])[0], joined(spans))
