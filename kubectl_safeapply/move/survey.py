"""Reads what the move needs to know from the cluster. It writes nothing."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import chain, count

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import LiveObjects, list_all
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.annotations import MOVED, may_be_moved
from kubectl_safeapply.kube.kinds import CONFIG_MAP, JOB, POD, RBAC_GROUP, is_built_in
from kubectl_safeapply.kube.moved import numbers_in, secret_of, source_of
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    data_of,
    holds_values,
    is_secret,
    uid_of,
)
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import Resource
from kubectl_safeapply.kube.workloads import (
    WORKLOADS,
    pod_spec_path,
    what_keeps_old_pods,
    workload_of,
)
from kubectl_safeapply.move.earlier import EarlierMoves, is_active_top_level, unless_forbidden
from kubectl_safeapply.move.frozen_pods import with_plain_references, would_be_recreated
from kubectl_safeapply.move.inheritance import (
    credentials_of,
    refuse_lost_values,
    unmoved,
    with_inherited_values,
    with_keys_of_its_secret,
)
from kubectl_safeapply.move.other_readers import Mentions, sign_of_controller
from kubectl_safeapply.move.references import config_maps_read_by
from kubectl_safeapply.move.rewrite import Facts, Source, reading_moved
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.planning import is_left_as_installed, unsealed_plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.results import first_few
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.known import known_values

_ROLES = Resource(RBAC_GROUP, "v1", "Role", "roles", namespaced=True)


@holds_values
class Survey(Facts):
    """Makes the move's `sources` from a run's targets, and answers `Facts` from live objects."""

    knows_live_values = True

    def __init__(
        self,
        context: Context,
        listed: Sequence[Target],
        live: LiveObjects,
        to_be_pruned: Callable[[], Collection[ObjectRef]],
    ) -> None:
        self.context, self._to_be_pruned = context, to_be_pruned
        applied = [each for each in listed if not each.why_skipped]
        self.earlier = EarlierMoves(context.session, live)
        self.in_input = {each.ref for each in applied}
        given = [each for each in applied if not (each.manifest.lacks_key or is_secret(each.body))]
        given = [each for each in given if not self._is_existing_install_hook(each)]
        workloads = [each for each in given if pod_spec_path(each.body)]
        locked = [each for each in applied if each.manifest.lacks_key]
        self.has_locked_workloads = any(pod_spec_path(each.body) for each in locked)
        self._named = {ref for each in workloads for ref in uses_of(each.body)}
        # A literal may have been moved only because it equals a credential of another object, which
        # this input may lack. So the values in earlier moves' Secrets count as credentials too.
        moved = map(Findings, self._read_moved_secrets(workloads))
        known = known_values([*(each.findings for each in listed), *moved])
        self.given = {each.ref: each.with_known(known) for each in given}
        # The workloads and ConfigMaps with their live create-only values. `_source` fills this in.
        self.prepared: dict[ObjectRef, Target] = {}
        self.sources = {ref: self._source(target) for ref, target in self.given.items()}
        self._candidates = {
            ref
            for ref, source in self.sources.items()
            if ref.group_kind == CONFIG_MAP and (source.found or self.is_moved(ref))
        }
        self.is_frozen = cache(self._is_frozen)
        self._in_workloads, self._in_others = cache(self._list_workloads), cache(self._list_others)

    def _is_existing_install_hook(self, target: Target) -> bool:
        exists = is_left_as_installed(target, self.context.options) and self.earlier.get(target.ref)
        return bool(exists) and not self.earlier.is_moved(target.ref)

    def _read_moved_secrets(self, workloads: list[Target]) -> list[Object]:
        """Prefetches the Secrets that `--move-to-secrets` may need, for workloads and ConfigMaps.

        Returns those that an earlier run made from the workloads' `env`, `args` or `command`.
        """
        earlier, numbered, likely_new = self.earlier, list[ObjectRef](), list[ObjectRef]()
        for each in workloads:
            numbers = numbers_in(earlier.get(each.ref))
            numbered += (secret_of(each.ref, number) for number in numbers)
            likely_new += [secret_of(each.ref, 1)] if each.findings.fields and not numbers else []
        config_maps = [ref for ref in self.in_input | self._named if ref.group_kind == CONFIG_MAP]
        earlier.read([*map(secret_of, config_maps), *numbered, *likely_new])
        # If we can't read one of these objects, a write could lose its values. So stop, unless the
        # run is read-only.
        needed = [*(each.ref for each in workloads), *self.in_input.intersection(config_maps)]
        for ref in (*needed, *numbered, *map(secret_of, filter(earlier.is_moved, config_maps))):
            if (refusal := earlier.refusal(ref)) and not self.context.options.read_only:
                raise InputError(f"--move-to-secrets must read {ref}: {refusal}")
        return list(map(earlier.get, numbered))

    def _source(self, given: Target) -> Source:
        ref, earlier, target = given.ref, self.earlier, given
        is_config_map, options = ref.group_kind == CONFIG_MAP, self.context.options
        is_export = (
            uid_of(given.body) or MOVED in annotations(given.body) or secret_of(ref) in self._named
        )
        if is_config_map and is_export and earlier.has_keys_in_a_secret(ref):
            given = with_keys_of_its_secret(given, earlier.get(secret_of(ref)))
        if is_config_map or pod_spec_path(given.body):
            target = self.prepared[ref] = with_inherited_values(given, earlier, options)
            refuse_lost_values(target, earlier, options)
        may_move = bool(options.move_to_secrets) and may_be_moved(given.body)
        # A moved ConfigMap's create-only values are in its Secret, whose own plan preserves them.
        body = given.body if is_config_map and earlier.is_moved(ref) else target.body
        return Source(body, target.findings, credentials_of(target, earlier.get(ref)), may_move)

    def _is_frozen(self, ref: ObjectRef) -> bool:
        """Whether the object is a live Job or Pod whose manifest changes no immutable field.

        Such an object would not be recreated without the move, so the move must not change its pod.
        """
        if ref.group_kind not in (JOB, POD) or not self.earlier.get(ref):
            return False
        target = self.prepared[ref]
        live = with_plain_references(unmoved(target.body, self.earlier), target.body)
        return not would_be_recreated(target, live, self.context)

    def _after_the_run(self, workload: Object) -> Object:
        """Returns a live workload as it would be if all `_candidates` were moved, for `Mentions`.

        A candidate is a ConfigMap that holds a credential or is moved already. The workload is
        returned unchanged if it reads no candidate, or if this run can't rewrite it.

        The result is `{}`, which blocks no move, for a reader that will be pruned or whose apply
        would fail. It is also `{}` for a frozen Job or Pod that already reads the Secrets too.
        """
        ref, moved = ObjectRef.of(workload), self._candidates
        read = config_maps_read_by(workload) & moved
        if ref not in self.prepared or not read:
            return {} if read and ref in self._to_be_pruned() else workload
        if self.is_frozen(ref):  # an old plugin release made pods read both ConfigMap and Secret
            return {} if uses_of(workload).keys() >= set(map(secret_of, read)) else workload
        return self.merged(self.prepared[ref].moved_to(reading_moved(self.sources[ref], moved)))

    def is_read_elsewhere(self, config_map: ObjectRef) -> bool:
        """Whether a workload outside the input may read the ConfigMap's Secret after the run."""
        try:
            readers = map(ObjectRef.of, self.earlier.readers_of(secret_of(config_map)))
        except ApiError:
            return True
        return any(ref not in self.in_input and ref not in self._to_be_pruned() for ref in readers)

    def merged(self, target: Target) -> Object:
        """Returns the live object as applying the target would leave it, or `{}` if that fails."""
        try:
            live = self.earlier.get(target.ref) or None
            return unsealed_plan(target, live, self.context.options).after
        except ObjectError:
            return {}  # the target's own apply gets the same error, and reports it

    def is_moved(self, config_map: ObjectRef) -> bool:
        return self.earlier.is_moved(config_map)

    def why_still_needed(self, config_map: Source, readers: Sequence[Object]) -> str | None:
        ref, earlier = config_map.ref, self.earlier
        is_first, live = not earlier.is_moved(ref), earlier.get(ref)
        after = self.merged(self.given[ref]) if live else {}
        if is_first and (added := data_of(after).keys() - data_of(config_map.obj).keys()):
            return f"another writer has added the key {min(added)} to the ConfigMap"
        try:
            readers = [*readers, *earlier.readers_of(ref), *earlier.readers_of(secret_of(ref))]
            other = self._in_workloads(ref.namespace).of(ref)
            if is_first and not other:
                other = self._in_others(ref.namespace).of(ref)
        except ApiError as error:
            if is_first:
                return f"its other readers can't be listed: {error}"
            other = None
        if other:
            return f"{other} names the ConfigMap in the cluster, where this run can't rewrite it"
        if not readers:
            return None
        return sign_of_controller(config_map.obj, readers) or sign_of_controller(after, readers)

    def why_old_pods_need(self, config_map: Source, readers: Sequence[Object]) -> str | None:
        ref, earlier = config_map.ref, self.earlier
        if data_of(config_map.obj) == data_of(earlier.get(ref)) or not earlier.get(ref):
            return None
        with unless_forbidden():
            running = set(map(workload_of, earlier.users.of(ref, [POD])))
            for reader in (*readers, *earlier.readers_of(secret_of(ref))):
                if ObjectRef.of(reader) in running and (why := what_keeps_old_pods(reader)):
                    return f"old pods of {ObjectRef.of(reader)} still read the ConfigMap: {why}"
        return None

    def _list_workloads(self, namespace: str) -> Mentions:
        listed = (obj for kind in WORKLOADS for obj in self.earlier.users.listed(kind, namespace))
        active = filter(is_active_top_level, listed)
        return Mentions(map(self._after_the_run, active), self._candidates)

    def _list_others(self, namespace: str) -> Mentions:
        """Indexes the namespace's Roles and custom resources, except kinds that we may not list."""
        (session, _, listener), objects = self.context, list[Object]()
        catalog = session.discovery.catalog()
        custom = (each for each in catalog.resources if not is_built_in(each.group))
        kinds = [_ROLES, *(each for each in custom if each.namespaced and "list" in each.verbs)]
        left_out = sorted(catalog.unreadable)
        for (kind, _), found in list_all(session, ((each, namespace) for each in kinds)).items():
            if not isinstance(found, ApiError):
                objects += (obj for obj in found if ObjectRef.of(obj) not in self.in_input)
            elif found.code == 403:
                left_out.append(str(kind))
            else:
                raise found
        if left_out:
            listener.note(
                f"note: {first_few(left_out)} can't be listed in {namespace}, so none of those was "
                "checked for whether it reads a ConfigMap to move"
            )
        return Mentions(objects, self._candidates)

    def name_for(self, workload: ObjectRef, data: Object) -> str:
        """Returns the name of the numbered Secret that is to hold the workload's literals.

        Reuse the Secret that the live pod template names, if it holds `data`. Otherwise count up to
        the first number that is free, or whose Secret already holds `data` from a failed run.
        """
        named = numbers_in(self.earlier.get(workload))

        def fits(number: int) -> bool:
            ref = secret_of(workload, number)
            if secret := self.earlier.get(ref):
                return source_of(secret) == workload and data_of(secret) == data
            # If the template's Secret was deleted, pods may run with other values, and only a new
            # number restarts them. A Job or Pod can't change, so it keeps the number.
            is_deleted = number in named and not self.earlier.refusal(ref)
            return not is_deleted or workload.group_kind in (JOB, POD)

        numbers = chain(filter(None, named), count(max(named, default=0) + 1))
        return secret_of(workload, next(filter(fits, numbers))).name
