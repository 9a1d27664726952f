"""Whether a new record gets an envelope, keeps the old one, or loses it."""

from typing import Literal, NamedTuple

from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.objects import Object, ObjectRef
from kubectl_safeapply.secrecy.envelope import MissingKeyError, seal, unseal
from kubectl_safeapply.secrecy.keys import Keyring
from kubectl_safeapply.secrecy.record import (
    encode_record,
    envelope_of,
    fits,
    is_stripped,
    same_record,
    without_envelope,
)

SecretsMode = Literal["strip", "encrypt"]


class NextRecord(NamedTuple):
    record: Object
    warning: str | None = None


class Sealing(NamedTuple):
    """With no mode, each object stays as it is: sealed or not."""

    mode: SecretsMode | None = None
    keys: Keyring = ()

    def next_record(
        self,
        stripped: Object,
        recorded: Object,
        ref: ObjectRef,
        old: Object | None,
        *,
        other_annotations: Object,
        object_changes: bool,
    ) -> NextRecord:
        was_sealed = envelope_of(old) is not None
        if self.mode == "strip" or not is_stripped(stripped) or not (self.mode or was_sealed):
            return NextRecord(stripped)
        if self.mode and not self.keys:
            raise EnvelopeError("--secrets encrypt needs a key: give --key-file or SAFEAPPLY_KEY")
        warning = None
        if old and was_sealed:
            same_shape = same_record(without_envelope(old), stripped)
            try:
                if same_record(unseal(old, ref, self.keys), recorded) and same_shape:
                    return _if_it_fits(NextRecord(old), stripped, other_annotations)
            except EnvelopeError as error:
                lacks_key = isinstance(error, MissingKeyError) or not self.keys
                if lacks_key and same_shape and not object_changes and not self.mode:
                    return _if_it_fits(NextRecord(old), stripped, other_annotations)
                if not self.keys:
                    return NextRecord(stripped, f"dropped the outdated envelope: {error}")
                warning = f"sealed anew with key {self.keys[0].id}, as {error}"
        sealed = seal(stripped, recorded, ref, self.keys[0])
        return _if_it_fits(NextRecord(sealed, warning), stripped, other_annotations)


def _if_it_fits(sealed: NextRecord, stripped: Object, other_annotations: Object) -> NextRecord:
    if fits(other_annotations, encode_record(sealed.record)):
        return sealed
    return NextRecord(
        stripped, "the envelope would not fit in the annotations, so the values are not kept"
    )
