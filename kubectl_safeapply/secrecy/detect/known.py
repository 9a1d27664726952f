"""Collects the credentials of all objects in a run, so that their copies can be hidden too."""

from collections.abc import Iterator, Sequence

from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.moved import is_moved_config_map
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.secrecy.detect.copies import Assumed, KnownValues
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.moved_keys import findings_as_config_map
from kubectl_safeapply.secrecy.detect.search import credentials_in
from kubectl_safeapply.secrecy.record.format import is_stripped
from kubectl_safeapply.secrecy.rules.guesser import Guesser
from kubectl_safeapply.secrecy.rules.hits import Fields


def known_values(every: Sequence[Findings]) -> KnownValues:
    sources = [source for each in every for source in _sources_in(each)]

    def credentials(*, are_copies: bool) -> set[str]:
        return {text for each in sources for text in credentials_in(*each, are_copies=are_copies)}

    def values() -> Iterator[str]:
        found = credentials(are_copies=False)
        yield from found
        # An earlier run may have hidden a field for repeating a credential that this run doesn't
        # know. It could be any part of the field, so treat the field's whole text as a credential.
        if unexplained := credentials(are_copies=True):
            explained = KnownValues(found)
            yield from (Assumed(text) for text in unexplained if not explained.present_in([text]))

    return KnownValues(values())


def _sources_in(findings: Findings) -> Iterator[tuple[Object, Fields, Guesser]]:
    """Yields the object and then any unstripped record of it, each with its sensitive fields."""
    findings = findings_as_config_map(findings) if is_moved_config_map(findings.obj) else findings
    guesser, record = findings.knowledge.guesser, findings.record_of(findings.obj)
    yield findings.obj, findings.fields, guesser
    # A record that kubectl wrote may still hold an old password, which a later patch has replaced.
    if findings.fields and record and not is_stripped(record):
        yield record, findings.leaked_in(RECORD) or {}, guesser
