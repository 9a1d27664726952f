"""What earlier moves have left in the cluster."""

from collections.abc import Iterable
from functools import cache

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import LiveObjects, get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import MOVED
from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_KINDS, SECRET
from kubectl_safeapply.kube.moved import (
    as_config_map,
    holds_a_config_map,
    number_of,
    secret_of,
    source_of,
)
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    data_of,
    holds_values,
    is_being_deleted,
)
from kubectl_safeapply.kube.paths import Json, Object, as_map, replace_at
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import CONFIG_MAPS, SECRETS, is_path_step
from kubectl_safeapply.kube.workloads import WORKLOADS, containers_in, controller_of, has_ended
from kubectl_safeapply.move.literals import restored
from kubectl_safeapply.move.references import reading_config_maps
from kubectl_safeapply.move.rewrite import config_maps_read_by


@holds_values
class EarlierMoves:
    """Reads each Secret and ConfigMap once. `live` has the input's objects, and gains those."""

    def __init__(self, session: Session, live: LiveObjects) -> None:
        self._session, self.live, self.users = session, dict(live), Users(session)
        self._by_ref = {address.ref: obj for address, obj in live.items()}
        self._in_input = set(self._by_ref)
        workloads = (
            obj for obj in live.values() if isinstance(obj, dict) and MOVED in annotations(obj)
        )
        self.in_templates = {ref for obj in workloads for ref in uses_of(obj)}
        self.is_moved = cache(self._is_moved)

    def read(self, refs: Iterable[ObjectRef]) -> None:
        unread = (ref for ref in dict.fromkeys(refs) if ref not in self._by_ref)
        wanted = (
            (SECRETS if ref.group_kind == SECRET else CONFIG_MAPS).address(ref.namespace, ref.name)
            for ref in unread
            if is_path_step(ref.name) and ref.namespace
        )
        for address, obj in get_all(self._session, wanted).items():
            if isinstance(obj, ApiError) and obj.code != 403:
                raise InputError(f"cannot tell what was moved into {address.ref}: {obj}")
            self.live[address] = self._by_ref[address.ref] = obj

    def get(self, ref: ObjectRef) -> Object:
        """The live object. It is empty if there is none, or if the role may not read it."""
        if ref.group_kind in DATA_KINDS and ref not in self._by_ref:
            self.read([ref])
        return as_map(self._by_ref.get(ref))

    def refusal(self, ref: ObjectRef) -> ApiError | None:
        return found if isinstance(found := self._by_ref.get(ref), ApiError) else None

    def _is_moved(self, config_map: ObjectRef) -> bool:
        """Whether a Secret is in use in the ConfigMap's place. `=false` leaves an unused one."""
        ref = secret_of(config_map)
        if not (secret := self.get(ref)):
            return bool(self.refusal(ref)) and ref in self.in_templates
        if not holds_a_config_map(secret) or ref in self._in_input:
            return False
        try:
            return (
                ref in self.in_templates or not self.get(config_map) or bool(self.readers_of(ref))
            )
        except ApiError:
            return True

    def readers_of(self, data: ObjectRef) -> list[Object]:
        return list(filter(is_managed_by_people, self.users.of(data, WORKLOADS)))

    def is_read_elsewhere(self, config_map: ObjectRef) -> bool:
        try:
            readers = self.readers_of(secret_of(config_map))
        except ApiError:
            return True
        return any(ObjectRef.of(each) not in self._in_input for each in readers)

    def is_split(self, config_map: ObjectRef) -> bool:
        """Whether an earlier release has taken some of its keys into the Secret."""
        has_secret = source_of(self.get(secret_of(config_map))) == config_map
        return (
            has_secret
            and MOVED in annotations(self.get(config_map))
            and not self.is_moved(config_map)
        )

    def current(self, manifest: Object) -> Object:
        """The live object as it would be without the moves. It is empty if there is none."""
        ref = ObjectRef.of(manifest)
        live = self.get(ref)
        if ref.group_kind != CONFIG_MAP:
            return self._with_literals(live, manifest) if MOVED in annotations(live) else live
        if self.is_moved(ref):
            secret = self.get(secret_of(ref))
            return secret and as_config_map(secret)
        if self.is_split(ref):
            gone = as_map(as_config_map(self.get(secret_of(ref))).get("data"))
            return live | {"data": gone | as_map(live.get("data"))}
        return live

    def _with_literals(self, live: Object, manifest: Object) -> Object:
        ref = ObjectRef.of(live)

        def value_of(reference: Json) -> str | None:
            secret = own_secret(ref, reference)
            value = data_of(self.get(secret)).get(reference["key"]) if secret else None
            return None if value is None else text_of_base64(value)

        read = config_maps_read_by(manifest)
        obj = reading_config_maps(live, {secret_of(each).name: each.name for each in read})
        containers = containers_in(obj).items()
        return replace_at(obj, {at: restored(each, value_of, manifest) for at, each in containers})


def own_secret(workload: ObjectRef, reference: Json) -> ObjectRef | None:
    """The Secret that a `secretKeyRef` names, if that is one with the workload's literals."""
    ref = ObjectRef(*SECRET, workload.namespace, str(as_map(reference).get("name")))
    return ref if reference and number_of(ref, workload) is not None else None


def is_managed_by_people(obj: Object) -> bool:
    """What another workload controls is judged through that workload."""
    owner = controller_of(obj)
    is_controlled = owner and owner.ref.group_kind in WORKLOADS
    return not (is_controlled or has_ended(obj) or is_being_deleted(obj))
