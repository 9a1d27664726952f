"""`mask`: hiding the sensitive values in manifests and exports, without a cluster."""

from collections.abc import Callable, Iterator
from functools import partial

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import SENSITIVE
from kubectl_safeapply.kube.objects import ObjectRef, annotations, metadata
from kubectl_safeapply.kube.paths import format_path
from kubectl_safeapply.kube.pointers import annotated_pointers
from kubectl_safeapply.manifests.manifest import Manifest, manifests_to_mask
from kubectl_safeapply.results import HiddenField
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.detect.known import known_values
from kubectl_safeapply.secrecy.mask.objects import Masked, mask_and_mark
from kubectl_safeapply.secrecy.record.format import read_record


class Masker:
    def __init__(
        self,
        read_input: Callable[..., list[Manifest]],
        knowledge: Knowledge,
        warn: Callable[[str], None],
    ) -> None:
        manifests = read_input(unpack=manifests_to_mask)
        if not manifests:
            raise InputError("no objects passed to mask")
        alone = {each: _findings_in(each, knowledge) for each in manifests}
        known = known_values(list(alone.values()))
        self._findings = {each: findings.with_known(known) for each, findings in alone.items()}
        knowledge.warn_of_unmatched(warn)

    def objects(self) -> list[Masked]:
        return list(map(mask_and_mark, self._findings.values()))

    def fields(self) -> Iterator[HiddenField]:
        for manifest, findings in self._findings.items():
            ref, sensitive = ObjectRef(*map(str, ObjectRef.of(manifest.body))), findings.sensitive
            for path in sorted(sensitive, key=str):
                rule = sensitive[path].detector
                is_decrypted = rule == "record" and path in (manifest.decrypted or ())
                yield HiddenField(ref, format_path(path), "sops" if is_decrypted else rule)


def _findings_in(manifest: Manifest, knowledge: Knowledge) -> Findings:
    obj = manifest.body
    if SENSITIVE in annotations(obj):
        place = partial(manifest.where, ("metadata", "annotations", SENSITIVE))
        try:
            pointers = annotated_pointers(obj, SENSITIVE, strict=True)
        except InputError as error:
            raise InputError(f"{place()}: {error}") from None
        knowledge.usage.note_misses(place, pointers, obj)
    if flagged := knowledge.flagged(obj):
        knowledge.usage.note_misses(manifest.where, flagged, obj)
    annotated = knowledge.annotated(obj)
    findings = Findings.of_manifest(annotated, knowledge, decrypted=manifest.decrypted).of(obj)
    # If the object was exported from a cluster, a list index in a sensitive pointer refers to the
    # manifest that was applied. The item may have moved since, so also search it as a live object.
    return (
        findings.with_clues_from(annotated)
        if read_record(obj) or "uid" in metadata(obj)
        else findings
    )
