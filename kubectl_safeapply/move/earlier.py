"""Finds out from live objects what earlier runs of `--move-to-secrets` have moved."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import cache

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import LiveObjects, get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import MOVED
from kubectl_safeapply.kube.kinds import CRON_JOB, DATA_KINDS
from kubectl_safeapply.kube.moved import is_moved_config_map, secret_of, source_of
from kubectl_safeapply.kube.objects import ObjectRef, annotations, holds_values, is_being_deleted
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import data_address, is_path_step
from kubectl_safeapply.kube.workloads import RESTARTABLE, WORKLOADS, controller_of, has_ended


@holds_values
class EarlierMoves:
    """A cache of live objects: those of the input, and each Secret or ConfigMap read since."""

    def __init__(self, session: Session, live: LiveObjects) -> None:
        self._session, self.live, self.users = session, dict(live), Users(session)
        self._by_ref = {address.ref: obj for address, obj in live.items()}
        self._in_input = set(self._by_ref)
        workloads = (obj for obj in map(as_map, live.values()) if MOVED in annotations(obj))
        self._used_by_moved_workloads = {ref for obj in workloads for ref in uses_of(obj)}
        self.is_moved = cache(self._is_moved)

    def read(self, refs: Iterable[ObjectRef]) -> None:
        unread = {ref for ref in refs if ref not in self._by_ref and is_path_step(ref.name)}
        for address, obj in get_all(self._session, map(data_address, unread)).items():
            self.live[address] = self._by_ref[address.ref] = obj

    def get(self, ref: ObjectRef) -> Object:
        """Returns the live object, or `{}` if it is missing or forbidden. Other errors raise."""
        if ref.group_kind in DATA_KINDS and ref not in self._by_ref:
            self.read([ref])
        if (refusal := self.refusal(ref)) and refusal.code != 403:
            raise ObjectError(f"cannot tell what was moved, as {ref} can't be read: {refusal}")
        return as_map(self._by_ref.get(ref))

    def refusal(self, ref: ObjectRef) -> ApiError | None:
        return found if isinstance(found := self._by_ref.get(ref), ApiError) else None

    def _is_moved(self, config_map: ObjectRef) -> bool:
        """Whether an earlier move replaced the ConfigMap with a Secret, and was not undone."""
        ref = secret_of(config_map)
        if secret := self.get(ref):
            return is_moved_config_map(secret) and ref not in self._in_input
        if not self.refusal(ref):
            return False
        # We may not read the Secret, so look for a workload that uses it and is marked `MOVED`.
        for kind in () if ref in self._used_by_moved_workloads else (*RESTARTABLE, CRON_JOB):
            with unless_forbidden():
                if any(MOVED in annotations(each) for each in self.users.of(ref, [kind])):
                    return True
        return ref in self._used_by_moved_workloads

    def readers_of(self, data: ObjectRef) -> list[Object]:
        return list(filter(is_active_top_level, self.users.of(data, WORKLOADS)))

    def has_keys_in_a_secret(self, config_map: ObjectRef) -> bool:
        """Whether the ConfigMap is moved, or an old plugin release moved just some of its keys."""
        has_secret = source_of(self.get(secret_of(config_map))) == config_map
        is_split = has_secret and MOVED in annotations(self.get(config_map))
        return is_split or self.is_moved(config_map)


@contextlib.contextmanager
def unless_forbidden() -> Iterator[None]:
    """Ends the block quietly on a 403. Any other ApiError is raised as an ObjectError."""
    try:
        yield
    except ApiError as error:
        if error.code != 403:
            raise ObjectError(f"cannot tell what was moved, as a list failed: {error}") from None


def is_active_top_level(obj: Object) -> bool:
    """Whether a workload has not ended, is not being deleted, and has no workload as controller."""
    owner = controller_of(obj)
    is_controlled = owner and owner.ref.group_kind in WORKLOADS
    return not (is_controlled or has_ended(obj) or is_being_deleted(obj))
