"""The temporary Secret that holds an object while `--force` deletes it and creates it again.

Its name follows from the object's, so the next run finds it. See docs/reference/formats.md.
"""

import base64
import hashlib
import json
import re

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.cluster.resources import SECRETS, Address
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.json_patch import conditional_patch
from kubectl_safeapply.merge.secret_data import decode_base64
from kubectl_safeapply.objects import (
    DATA_KINDS,
    DATA_SECTIONS,
    Object,
    ObjectRef,
    as_map,
    holds_values,
    is_secret,
    uid_of,
)
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.secrecy.record import parse_json_object

_TYPE = "kubectl-safeapply/backup"
_OBJECT_KEY = "kubectl-safeapply.object.json"


def backup_address(ref: ObjectRef) -> Address:
    digest = hashlib.sha256(f"{ref.group}/{ref.kind}/{ref.name}".encode()).hexdigest()[:12]
    readable = re.sub(r"[^a-z0-9]", "-", ref.name.lower())[:40]
    return SECRETS.address(ref.namespace, f"safeapply-backup-{readable}-{digest}")


def may_have_backup(target: Target) -> bool:
    can_need_one = target.ref.group_kind in DATA_KINDS or target.create_only
    return bool(can_need_one and target.ref.namespace)


def packed(obj: Object) -> Object:
    """A backup's `data`. Each key of the object is one of its own, so that people can read it."""
    data: Object = {}
    rest = dict(obj)
    for section in _sections(obj):
        is_text = section == "data" and not is_secret(obj)
        data |= {key: _encoded(text) if is_text else text for key, text in obj[section].items()}
        rest[section] = dict.fromkeys(obj[section])
    return data | {_OBJECT_KEY: _encoded(json.dumps(rest))}


def unpacked(backup: Object) -> Object | None:
    """None if it is no backup, or a damaged one."""
    data = as_map(backup.get("data"))
    obj = parse_json_object(decode_base64(data.get(_OBJECT_KEY, "")) or b"")
    if backup.get("type") != _TYPE or not obj or not uid_of(obj):
        return None
    try:
        for section in _sections(obj):
            is_text = section == "data" and not is_secret(obj)
            obj[section] = {
                key: base64.b64decode(data[key]).decode() if is_text else data[key]
                for key in obj[section]
            }
    except (KeyError, ValueError):
        return None
    return obj


def _sections(obj: Object) -> list[str]:
    holds_data = ObjectRef.of(obj).group_kind in DATA_KINDS
    return [name for name in DATA_SECTIONS if holds_data and isinstance(obj.get(name), dict)]


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


@holds_values
class Backup:
    """`found` is the Secret as it was read ahead of the apply, if there is one."""

    def __init__(
        self, client: Client, ref: ObjectRef, found: Object | None, write: WriteOptions
    ) -> None:
        self._client = client
        self._ref = ref
        self._secret = found
        self._write = write

    @property
    def exists(self) -> bool:
        return self._secret is not None

    @property
    def name(self) -> str:
        return str(backup_address(self._ref).ref)

    def held(self) -> Object | None:
        if self._secret is None:
            return None
        obj = unpacked(self._secret)
        if obj is None or ObjectRef.of(obj) != self._ref:
            raise ObjectError(f"{self.name} is not a sound backup of it; look at it and delete it")
        return obj

    def save(self, obj: Object) -> None:
        address, data = backup_address(self._ref), packed(obj)
        if self._secret is None:
            meta = {"name": address.name}
            new = {"apiVersion": "v1", "kind": "Secret", "metadata": meta, "type": _TYPE}
            try:
                made = self._client.create(address, new | {"data": data}, self._write).object
                self._secret = None if self._write.dry_run else made
                return
            except ApiError as error:
                # It may be our own, whose answer was lost, or that of a run beside this one.
                is_there = error.reason == "AlreadyExists" or error.may_have_acted
                found = self._client.get(address) if is_there else None
                if found is None or uid_of(unpacked(found)) != uid_of(obj):
                    raise
                self._secret = found
        if self._secret.get("data") != data:
            patch = conditional_patch(self._secret, self._secret | {"data": data})
            self._secret = self._client.patch(address, patch, self._write).object

    def discard(self) -> None:
        if self._secret is None or self._write.dry_run:
            return
        request = {"preconditions": {"uid": uid_of(self._secret)}}
        try:
            self._client.delete(backup_address(self._ref), request)
        except ApiError as error:
            if error.code != 409:  # that one is another run's
                raise ObjectError(
                    f"its backup {self.name} could not be deleted: {error}; "
                    "run the command again to finish"
                ) from None
        self._secret = None
