"""The temporary Secret that holds an object while `--force` deletes it and creates it again.

The backup's name is derived from the object's, so the next run finds it. Until the backup is
deleted, the new object has the `BACKUP` annotation, the *mark*. If an object needs no change, a run
looks for its backup only if it has the mark. See docs/reference/formats.md.
"""

import base64
import contextlib
import hashlib
import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import WriteOptions
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.cluster.listing import FEWEST_TO_LIST, get_all, list_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import BACKUP
from kubectl_safeapply.kube.encodings import decode_base64, encode_base64
from kubectl_safeapply.kube.kinds import DATA_KINDS, DATA_SECTIONS
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    holds_values,
    is_being_deleted,
    is_secret,
    kind_of,
    metadata,
    uid_of,
    with_annotation,
    with_metadata,
)
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.resources import SECRETS, Address
from kubectl_safeapply.merge.json_patch import conditional_patch
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.secrecy.record.format import parse_json_object

_TYPE = "kubectl-safeapply/backup"
_OBJECT_KEY = "kubectl-safeapply.object.json"


def backup_address(ref: ObjectRef) -> Address:
    digest = hashlib.sha256(f"{ref.group}/{ref.kind}/{ref.name}".encode()).hexdigest()[:12]
    readable = re.sub(r"[^a-z0-9]", "-", ref.name.lower())[:40]
    return SECRETS.address(ref.namespace, f"safeapply-backup-{readable}-{digest}")


def packed(obj: Object) -> Object:
    """Returns the `data` of a backup of `obj`: one key for the object's JSON, plus its data keys.

    A Secret's or ConfigMap's values stay out of the JSON, so that people can read them easily.
    """
    data: Object = {}
    rest = dict(obj)
    for section in _sections(obj):
        is_text = section == "data" and not is_secret(obj)
        data |= {
            key: encode_base64(text) if is_text else text for key, text in obj[section].items()
        }
        rest[section] = dict.fromkeys(obj[section])
    return data | {_OBJECT_KEY: encode_base64(json.dumps(rest))}


def unpacked(backup: Object) -> Object | None:
    """Returns the object in a backup Secret, or None if the Secret is damaged or is no backup."""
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
    holds_data = kind_of(obj) in DATA_KINDS
    return [name for name in DATA_SECTIONS if holds_data and isinstance(obj.get(name), dict)]


def is_marked(obj: Object | None) -> bool:
    return BACKUP in annotations(obj or {})


def held_in_backups(session: Session, namespaces: Iterable[str]) -> Iterator[Object]:
    """Yields the objects in the namespaces' backups, skipping backups that RBAC hides.

    Each object gets its backup Secret's uid. Deletes are conditional on the uid, so a forged backup
    can't get a real object deleted.
    """
    places = [(SECRETS, namespace) for namespace in sorted(namespaces)]
    lists = list_all(session, places, fields=f"type={_TYPE}", metadata_only=True).values()
    names = (SECRETS.address_of(obj) for each in lists if isinstance(each, list) for obj in each)
    for found in (*lists, *get_all(session, names).values()):
        if isinstance(found, ApiError) and found.code != 403:
            raise ObjectError(f"the backups of --force can't be read: {found}")
        obj = unpacked(found) if isinstance(found, dict) else None
        if obj and backup_address(ObjectRef.of(obj)).ref == ObjectRef.of(as_map(found)):
            yield with_metadata(obj, uid=uid_of(as_map(found)))


class Backups:
    """Finds the backups that earlier runs left behind. It is thread-safe."""

    def __init__(self, session: Session, refs: Iterable[ObjectRef]) -> None:
        self._session, self.client = session, session.client
        self._objects_in = Counter(ref.namespace for ref in refs)
        self._names_in: dict[str, set[str] | None] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._without_backup: set[ObjectRef] = set()

    def read_ahead(self, refs: Sequence[ObjectRef]) -> None:
        """Learns in parallel which objects have no backup, so `find` needs no request for them."""

        def look(ref: ObjectRef) -> None:
            with contextlib.suppress(ApiError):  # `find` will raise it later, for this object only
                if self.find(ref) is None:
                    self._without_backup.add(ref)

        in_parallel(look, refs, self._session.workers)

    def forget(self, ref: ObjectRef) -> None:
        """Makes `find` ask the server again, for an object that has changed since `read_ahead`."""
        self._without_backup.discard(ref)

    def find(self, ref: ObjectRef) -> Object | None:
        if ref in self._without_backup:
            return None
        address = backup_address(ref)
        names = self._listed_in(ref.namespace) if ref.namespace else set()
        try:
            return self.client.get(address) if names is None or address.name in names else None
        except ApiError as error:
            if error.code != 403:
                raise
        self._names_in[ref.namespace] = set()  # a user who can't read backups can't have made any
        return None

    def _listed_in(self, namespace: str) -> set[str] | None:
        """Returns the names of a namespace's backups, or None if they were not listed."""
        with self._locks.setdefault(namespace, threading.Lock()):
            if namespace not in self._names_in:
                self._names_in[namespace] = None
                places = [(SECRETS, namespace)] * (self._objects_in[namespace] >= FEWEST_TO_LIST)
                lists = list_all(self._session, places, fields=f"type={_TYPE}", metadata_only=True)
                if isinstance(found := lists.get((SECRETS, namespace)), list):
                    self._names_in[namespace] = {metadata(obj)["name"] for obj in found}
            return self._names_in[namespace]


@holds_values
class Backup:
    def __init__(self, backups: Backups, ref: ObjectRef, write: WriteOptions) -> None:
        self._backups = backups
        self._client = backups.client
        self._ref = ref
        self._secret: Object | None = None
        self._write = write

    @property
    def exists(self) -> bool:
        return self._secret is not None

    @property
    def name(self) -> str:
        return str(backup_address(self._ref).ref)

    def look_up(self) -> Object | None:
        """Returns the object in an earlier run's backup, or None. Raises if it is damaged."""
        self._secret = self._backups.find(self._ref)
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
                # A backup may exist, from our own request whose reply was lost or from another run.
                is_there = error.reason == "AlreadyExists" or error.may_have_acted
                found = self._client.get(address) if is_there else None
                if found is None or uid_of(unpacked(found)) != uid_of(obj):
                    raise
                self._secret = found
        if self._secret.get("data") != data:
            patch = conditional_patch(self._secret, self._secret | {"data": data})
            self._secret = self._client.patch(address, patch, self._write).object

    def marking(self, obj: Object) -> Object:
        return with_annotation(obj, BACKUP, self.name if self.exists else None)

    def release(self, state: ConditionalWriter, amend: Callable[[Object], Object]) -> None:
        """Sets the object's `BACKUP` annotation, deletes the backup, and removes the annotation.

        Annotating changes the object's resourceVersion. So if another run relies on this backup and
        is about to delete the object, that delete fails. `amend` makes a further edit to the
        object, which is sent in the same request as the annotation.
        """
        if self._write.dry_run or is_being_deleted(state.live or {}):
            return
        if self.exists:
            state.edit(lambda live: self.marking(amend(live)), self._write)
            if state.live is None:
                raise ObjectError("was deleted by another writer; run the command again to finish")
            self.discard()
        if is_marked(state.live):
            state.edit(self.marking, self._write)

    def discard(self) -> None:
        if self._secret is None or self._write.dry_run:
            return
        request = {"preconditions": {"uid": uid_of(self._secret)}}
        try:
            self._client.delete(backup_address(self._ref), request)
        except ApiError as error:
            if error.code != 409:  # a conflict means that the backup there now is another run's
                raise ObjectError(
                    f"its backup {self.name} could not be deleted: {error}; "
                    "run the command again to finish"
                ) from None
        self._secret = None
