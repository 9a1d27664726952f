"""Decides whether a new record gets a new envelope of encrypted values, the old one, or none."""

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
    """A run's options for encryption. With no `mode`, a record is sealed only if it was before."""

    mode: SecretsMode | None = None
    keys: Keyring = ()
    recipients: Recipients | None = None  # if set, `mode` is "encrypt"

    @property
    def sealer(self) -> Key | Recipients | None:
        """The recipients to seal to, or else the first shared key."""
        # Don't fall back to the public key of our own age identity: teammates could not decrypt.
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
        """Returns the record that replaces `old`: `stripped`, with an envelope if it needs one.

        `recorded` is the manifest before stripping. `object_changes` says that the write changes
        more than the record. Raises an error if a needed key is missing, or if an envelope would be
        lost without `--secrets strip`. docs/reference/formats.md has the rules, under "What an
        apply does to an envelope".
        """
        was_sealed = envelope_of(old) is not None
        if self.mode == "strip" or not is_stripped(stripped) or not (self.mode or was_sealed):
            return SealedIfDue(stripped)
        if self.mode and not self.sealer:
            raise EnvelopeError("--secrets encrypt needs a key: give --key-file or SAFEAPPLY_KEY")
        old = old or {}
        opened = self._try_to_unseal(old, ref) if was_sealed else None
        if self._may_keep(old, opened, stripped, recorded, object_changes=object_changes):
            sealed, warning = old, None
        elif sealer := self._sealer_to_replace(old):
            sealed, warning = (
                seal(stripped, recorded, ref, sealer),
                _warning_on_resealing(opened, sealer),
            )
        else:
            raise ObjectError(f"its record must be sealed anew, but {opened}; or else {_DROP}")
        if fits(other_annotations, encode_record(sealed)):
            return SealedIfDue(sealed, warning)
        self.refuse_to_drop(old, "its new envelope would not fit in the annotations")
        warning = "the envelope would not fit in the annotations, so the values are not kept"
        return SealedIfDue(stripped, warning)

    def refuse_to_drop(self, old: Object | None, why: str) -> None:
        """Raises an error if `old` has an envelope, unless `--secrets strip` allows dropping it."""
        if envelope_of(old) is not None and self.mode != "strip":
            raise ObjectError(f"{why}; {_DROP}")

    def _may_keep(
        self,
        old: Object,
        opened: Object | EnvelopeError | None,
        stripped: Object,
        recorded: Object,
        *,
        object_changes: bool,
    ) -> bool:
        """Whether `old`'s envelope can stay, because its manifest and recipients are unchanged.

        `opened` is `old` decrypted, or the error from trying, or None if `old` has no envelope.
        """
        if opened is None or not same_record(without_envelope(old), stripped):
            return False
        if self.recipients and not is_sealed_with(old, self.recipients):
            return False
        if isinstance(opened, dict):
            return same_record(opened, recorded)
        # We can't decrypt the envelope, but its values are still right if the object is unchanged.
        lacks_key = isinstance(opened, MissingKeyError) or not (self.keys or self.recipients)
        return lacks_key and not object_changes and (not self.mode or is_for_recipients(old))

    def _sealer_to_replace(self, old: Object) -> Key | Recipients | None:
        """Returns the key or recipients to reseal with, or None if there is no key.

        Raises an error if no recipients are given and `old` is sealed to others' public keys.
        """
        if self.recipients or not is_for_recipients(old):
            return self.sealer
        for identity in identities_in(self.keys):
            if is_sealed_with(old, only_own := Recipients([identity.recipient])):
                return only_own
        raise ObjectError(_NEEDS_RECIPIENTS)

    def _try_to_unseal(self, record: Object, ref: ObjectRef) -> Object | EnvelopeError:
        try:
            return unseal(record, ref, self.keys)
        except EnvelopeError as error:
            return error


def _warning_on_resealing(
    opened: Object | EnvelopeError | None, sealer: Key | Recipients
) -> str | None:
    if not isinstance(opened, EnvelopeError):
        return None
    if isinstance(sealer, Key):
        return f"sealed anew with key {sealer.id}, as {opened}"
    # A user who seals to public keys normally has no private key, so don't warn of a missing key.
    return None if isinstance(opened, MissingKeyError) else f"sealed anew, as {opened}"
