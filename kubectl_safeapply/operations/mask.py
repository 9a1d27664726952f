"""Masking manifests and exports, with no cluster."""

from collections.abc import Callable, Iterator

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import Manifest, printable_manifests
from kubectl_safeapply.merge.pointers import (
    annotated_pointers,
    format_pointer,
    matches,
    paths_by_pointer,
)
from kubectl_safeapply.objects import (
    Object,
    ObjectRef,
    Path,
    annotations,
    format_path,
    is_secret,
    metadata,
)
from kubectl_safeapply.results import HiddenField
from kubectl_safeapply.secrecy.finding.detectors import Sensitive
from kubectl_safeapply.secrecy.finding.findings import Mask, Sensitivity
from kubectl_safeapply.secrecy.finding.named_fields import PUBLIC, SENSITIVE
from kubectl_safeapply.secrecy.records.record import read_record
from kubectl_safeapply.secrecy.showing.masking import Masked, mask_for_good


class Masker:
    """Making one reads the input."""

    def __init__(
        self,
        read_input: Callable[..., list[Manifest]],
        sensitivity: Sensitivity,
        warn: Callable[[str], None],
    ) -> None:
        manifests = read_input(unpack=printable_manifests)
        if not manifests:
            raise InputError("no objects passed to mask")
        self._masks = [(each.body, _mask_of(each, sensitivity, warn)) for each in manifests]
        for field in sensitivity.fields:
            of_kind = (each.body for each in manifests if field.names_kind_of(each.body))
            if not any(any(matches(body, [field.pointer])) for body in of_kind):
                warn(f"--sensitive {field.kind}:{format_pointer(field.pointer)} matches nothing")
        sensitivity.rules.warn_of_idle(warn)

    def objects(self) -> list[Masked]:
        return [mask_for_good(mask, obj) for obj, mask in self._masks]

    def fields(self) -> Iterator[HiddenField]:
        for obj, mask in self._masks:
            for path, found in sorted(mask.hidden(obj, read_record(obj)).items(), key=_by_path):
                yield HiddenField(_ref_of(obj), format_path(path), found.detector)


def _mask_of(manifest: Manifest, sensitivity: Sensitivity, warn: Callable[[str], None]) -> Mask:
    _check_pointers(manifest, warn)
    annotated = sensitivity.rules.annotated(manifest.body)
    mask = sensitivity.of_manifest(annotated, decrypted=manifest.decrypted)
    # In an export, positions are those of the manifest that was applied, and items may have moved.
    if read_record(annotated) or "uid" in metadata(annotated):
        mask = mask.including(annotated)
    return mask._replace(public=annotated_pointers(annotated, PUBLIC))


def _check_pointers(manifest: Manifest, warn: Callable[[str], None]) -> None:
    """A mistyped pointer would leave a value in the clear without a word."""
    if SENSITIVE not in annotations(manifest.body):
        return
    place = manifest.where(("metadata", "annotations", SENSITIVE))
    try:
        pointers = annotated_pointers(manifest.body, SENSITIVE, strict=True)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    for pointer, paths in paths_by_pointer(manifest.body, pointers).items():
        if not paths and not is_secret(manifest.body):
            warn(f"{place}: the sensitive field {format_pointer(pointer)} matches nothing")


def _ref_of(obj: Object) -> ObjectRef:
    return ObjectRef(*map(str, ObjectRef.of(obj)))


def _by_path(entry: tuple[Path, Sensitive]) -> str:
    return str(entry[0])
