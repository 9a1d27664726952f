"""Whether a new record gets an envelope, keeps the old one, or loses it."""

from typing import Literal, NamedTuple

from kubectl_safeapply.errors import EnvelopeError, ObjectError
from kubectl_safeapply.kube.objects import ObjectRef, holds_values
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.secrecy.record.envelope import (
    MissingKeyError,
    is_for_recipients,
    is_sealed_with,
    seal,
    unseal,
)
from kubectl_safeapply.secrecy.record.format import (
    encode_record,
    envelope_of,
    fits,
    is_stripped,
    same_record,
    without_envelope,
)
from kubectl_safeapply.secrecy.record.keys import (
    Key,
    Keyring,
    Recipients,
    identities_in,
    shared_keys_in,
)

SecretsMode = Literal["strip", "encrypt"]

_DROP = "drop the sealed values with --secrets strip"
_NEEDS_RECIPIENTS = (
    "its record is sealed to public keys, and must be sealed anew; give them by --recipient, "
    f"SAFEAPPLY_RECIPIENTS or the rules file, or {_DROP}"
)


@holds_values
class SealedIfDue(NamedTuple):
    record: Object
    warning: str | None = None


class Sealing(NamedTuple):
    """How a run seals records. With no mode, each object stays as it is: sealed or not."""

    mode: SecretsMode | None = None
    keys: Keyring = ()
    recipients: Recipients | None = None  # they imply the mode `encrypt`

    @property
    def sealer(self) -> Key | Recipients | None:
        """The recipients or key to seal with. An identity would shut out the other recipients."""
        return self.recipients or next(iter(shared_keys_in(self.keys)), None)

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
        """The next record: see docs/reference/formats.md, "What an apply does to an envelope"."""
        was_sealed = envelope_of(old) is not None
        if self.mode == "strip" or not is_stripped(stripped) or not (self.mode or was_sealed):
            return SealedIfDue(stripped)
        if self.mode and not self.sealer:
            raise EnvelopeError("--secrets encrypt needs a key: give --key-file or SAFEAPPLY_KEY")
        old = old or {}
        held = self._opened(old, ref) if was_sealed else None
        if self._may_keep(old, held, stripped, recorded, object_changes=object_changes):
            sealed, warning = old, None
        elif sealer := self._sealer_after(old):
            sealed, warning = seal(stripped, recorded, ref, sealer), _why_anew(held, sealer)
        else:
            raise ObjectError(f"its record must be sealed anew, but {held}; or else {_DROP}")
        if fits(other_annotations, encode_record(sealed)):
            return SealedIfDue(sealed, warning)
        self.refuse_to_drop(old, "its new envelope would not fit in the annotations")
        warning = "the envelope would not fit in the annotations, so the values are not kept"
        return SealedIfDue(stripped, warning)

    def refuse_to_drop(self, old: Object | None, why: str) -> None:
        """Refuses to drop an envelope unasked, as someone other than the writer may need it."""
        if envelope_of(old) is not None and self.mode != "strip":
            raise ObjectError(f"{why}; {_DROP}")

    def _may_keep(
        self,
        old: Object,
        held: Object | EnvelopeError | None,
        stripped: Object,
        recorded: Object,
        *,
        object_changes: bool,
    ) -> bool:
        if held is None or not same_record(without_envelope(old), stripped):
            return False
        if self.recipients and not is_sealed_with(old, self.recipients):
            return False
        if isinstance(held, dict):
            return same_record(held, recorded)
        # It can't be opened here, but if the object stays as it is, so do the values.
        lacks_key = isinstance(held, MissingKeyError) or not (self.keys or self.recipients)
        return lacks_key and not object_changes and (not self.mode or is_for_recipients(old))

    def _sealer_after(self, old: Object) -> Key | Recipients | None:
        if self.recipients or not is_for_recipients(old):
            return self.sealer
        for identity in identities_in(self.keys):
            if is_sealed_with(old, only_own := Recipients([identity.recipient])):
                return only_own
        raise ObjectError(_NEEDS_RECIPIENTS)

    def _opened(self, record: Object, ref: ObjectRef) -> Object | EnvelopeError:
        try:
            return unseal(record, ref, self.keys)
        except EnvelopeError as error:
            return error


def _why_anew(held: Object | EnvelopeError | None, sealer: Key | Recipients) -> str | None:
    if not isinstance(held, EnvelopeError):
        return None
    if isinstance(sealer, Key):
        return f"sealed anew with key {sealer.id}, as {held}"
    # Writers are not meant to have an identity.
    return None if isinstance(held, MissingKeyError) else f"sealed anew, as {held}"
