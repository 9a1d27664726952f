"""Whether a new record gets an envelope, keeps the old one, or loses it."""

from typing import Literal, NamedTuple

from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.objects import Object, ObjectRef, holds_values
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


@holds_values
class SealedIfDue(NamedTuple):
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
    ) -> SealedIfDue:
        """The table of docs/formats.md, "What an apply does to an envelope"."""
        was_sealed = envelope_of(old) is not None
        if self.mode == "strip" or not is_stripped(stripped) or not (self.mode or was_sealed):
            return SealedIfDue(stripped)
        if self.mode and not self.keys:
            raise EnvelopeError("--secrets encrypt needs a key: give --key-file or SAFEAPPLY_KEY")
        old = old or {}
        held = self._opened(old, ref) if was_sealed else None
        has_same_shape = same_record(without_envelope(old), stripped)
        lacks_key = isinstance(held, MissingKeyError) or not self.keys
        match held:
            case dict() if has_same_shape and same_record(held, recorded):
                sealed, warning = old, None
            case dict() | None:
                sealed, warning = seal(stripped, recorded, ref, self.keys[0]), None
            case _ if lacks_key and has_same_shape and not object_changes and not self.mode:
                sealed, warning = old, None
            case error if self.keys:
                warning = f"sealed anew with key {self.keys[0].id}, as {error}"
                sealed = seal(stripped, recorded, ref, self.keys[0])
            case error:
                return SealedIfDue(stripped, f"dropped the outdated envelope: {error}")
        if fits(other_annotations, encode_record(sealed)):
            return SealedIfDue(sealed, warning)
        warning = "the envelope would not fit in the annotations, so the values are not kept"
        return SealedIfDue(stripped, warning)

    def _opened(self, record: Object, ref: ObjectRef) -> Object | EnvelopeError:
        try:
            return unseal(record, ref, self.keys)
        except EnvelopeError as error:
            return error
