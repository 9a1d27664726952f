"""The facts that the cluster gives the move: who else reads a ConfigMap, and a Secret's number."""

import contextlib
from collections.abc import Sequence
from functools import cache
from itertools import chain, count

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import list_all
from kubectl_safeapply.kube.kinds import CONFIG_MAP, JOB, POD, RBAC_GROUP, is_built_in
from kubectl_safeapply.kube.moved import numbers_in, secret_of, source_of
from kubectl_safeapply.kube.objects import ObjectRef, data_of, holds_values
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Resource
from kubectl_safeapply.kube.workloads import WORKLOADS, what_keeps_old_pods, workload_of
from kubectl_safeapply.move.earlier import is_managed_by_people
from kubectl_safeapply.move.other_readers import Mentions, mark_on
from kubectl_safeapply.move.rewrite import Facts, Source
from kubectl_safeapply.move.survey import Survey
from kubectl_safeapply.results import first_few

_ROLES = Resource(RBAC_GROUP, "v1", "Role", "roles", namespaced=True)


@holds_values
class LiveFacts(Facts):
    knows_live_values = True

    def __init__(self, survey: Survey) -> None:
        self._survey, self._earlier = survey, survey.earlier
        self._config_maps = {
            ref
            for ref, source in survey.sources.items()
            if ref.group_kind == CONFIG_MAP and (source.found or self.is_moved(ref))
        }
        self._in_workloads, self._in_others = cache(self._list_workloads), cache(self._list_others)

    def is_moved(self, config_map: ObjectRef) -> bool:
        return self._earlier.is_moved(config_map)

    def live_reader(self, config_map: Source, readers: Sequence[Object]) -> str | None:
        ref, earlier = config_map.ref, self._earlier
        is_first, live = not earlier.is_moved(ref), earlier.get(ref)
        after = self._survey.merged(self._survey.given[ref]) if live else {}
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
        marks = (mark_on(each, readers) for each in (config_map.obj, after) if readers)
        return next(filter(None, marks), None)

    def old_pods(self, config_map: Source, readers: Sequence[Object]) -> str | None:
        ref, earlier = config_map.ref, self._earlier
        if data_of(config_map.obj) == data_of(earlier.get(ref)) or not earlier.get(ref):
            return None
        with contextlib.suppress(ApiError):
            running = set(map(workload_of, earlier.users.of(ref, [POD])))
            for reader in (*readers, *earlier.readers_of(secret_of(ref))):
                if ObjectRef.of(reader) in running and (why := what_keeps_old_pods(reader)):
                    return f"old pods of {ObjectRef.of(reader)} still read the ConfigMap: {why}"
        return None

    def _list_workloads(self, namespace: str) -> Mentions:
        listed = (obj for kind in WORKLOADS for obj in self._earlier.users.listed(kind, namespace))
        managed = filter(is_managed_by_people, listed)
        states = (self._survey.after_the_run(obj, self._config_maps) for obj in managed)
        return Mentions(states, self._config_maps)

    def _list_others(self, namespace: str) -> Mentions:
        """Roles and custom resources. A kind that the role may not list is left out."""
        (session, _, listener), objects = self._survey.context, list[Object]()
        catalog = session.discovery.catalog()
        custom = (each for each in catalog.resources if not is_built_in(each.group))
        kinds = [_ROLES, *(each for each in custom if each.namespaced and "list" in each.verbs)]
        left_out = sorted(catalog.unreadable)
        for (kind, _), found in list_all(session, ((each, namespace) for each in kinds)).items():
            if not isinstance(found, ApiError):
                objects += (obj for obj in found if ObjectRef.of(obj) not in self._survey.in_input)
            elif found.code == 403:
                left_out.append(str(kind))
            else:
                raise found
        if left_out:
            listener.note(
                f"note: {first_few(left_out)} can't be listed in {namespace}, so none of those was "
                "checked for whether it reads a ConfigMap to move"
            )
        return Mentions(objects, self._config_maps)

    def name_for(self, workload: ObjectRef, data: Object) -> str:
        """The live template's Secret if it has this data, or else the next one that is free.

        A run that failed may have left a higher one with this very data, which is then taken.
        """
        named = numbers_in(self._earlier.get(workload))

        def fits(number: int) -> bool:
            ref = secret_of(workload, number)
            if secret := self._earlier.get(ref):
                return source_of(secret) == workload and data_of(secret) == data
            # Running pods may have other values than a Secret that someone has deleted.
            is_deleted = number in named and not self._earlier.refusal(ref)
            return not is_deleted or workload.group_kind in (JOB, POD)

        numbers = chain(filter(None, named), count(max(named, default=0) + 1))
        return secret_of(workload, next(filter(fits, numbers))).name
