"""The credentials of many objects, to be hidden wherever else they stand."""

from collections.abc import Iterator, Sequence
from itertools import chain

from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.findings import Findings


def known_values(every: Sequence[Findings]) -> KnownValues:
    sources = [each.credentials(are_copies=False) for each in every]
    copies = [each.credentials(are_copies=True) for each in every]

    def values() -> Iterator[str]:
        found = set(chain.from_iterable(sources))
        yield from found
        # A field that an earlier run hid as a copy counts whole, unless it is clear now which part
        # of it is the credential.
        if unexplained := set(chain.from_iterable(copies)):
            explained = KnownValues(found)
            yield from (text for text in unexplained if not explained.present_in([text]))

    return KnownValues(values())
