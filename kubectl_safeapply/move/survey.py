"""What the move knows of a run's input and its live objects, before it decides anything."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.annotations import MOVED, may_be_moved
from kubectl_safeapply.kube.kinds import CONFIG_MAP, JOB, POD
from kubectl_safeapply.kube.moved import numbers_in, secret_of
from kubectl_safeapply.kube.objects import ObjectRef, annotations, is_secret, uid_of
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.workloads import pod_spec_path
from kubectl_safeapply.move.earlier import EarlierMoves
from kubectl_safeapply.move.frozen_pods import with_plain_references, would_be_recreated
from kubectl_safeapply.move.inheritance import (
    adding_to_its_secret,
    credentials_of,
    refuse_to_replace_helms,
    unmoved,
    with_what_is_live,
)
from kubectl_safeapply.move.references import config_maps_read_by
from kubectl_safeapply.move.rewrite import Source, reading_moved
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.planner import read_live
from kubectl_safeapply.plan.planning import is_left_as_installed, trial_plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.known import known_values


class Survey:
    """Making one reads the cluster, and writes nothing."""

    def __init__(
        self,
        context: Context,
        listed: Sequence[Target],
        to_be_pruned: Callable[[], Collection[ObjectRef]],
    ) -> None:
        self.context, self._to_be_pruned = context, to_be_pruned
        applied = [each for each in listed if not each.why_skipped]
        self.earlier = EarlierMoves(context.session, read_live(context.session, applied))
        self.in_input = {each.ref for each in applied}
        given = [each for each in applied if not (each.manifest.is_locked or is_secret(each.body))]
        given = [each for each in given if not self._is_installed(each)]
        workloads = [each for each in given if pod_spec_path(each.body)]
        self.has_locked_workloads = any(
            e.manifest.is_locked and pod_spec_path(e.body) for e in applied
        )
        self._named = {ref for each in workloads for ref in uses_of(each.body)}
        # A value that was moved as a copy must be known even if its original is not in this input.
        moved = map(Findings, self._read_moved_secrets(workloads))
        known = known_values([*(each.findings for each in listed), *moved])
        self.given = {each.ref: each.among(known) for each in given}
        # The workloads and ConfigMaps, with what they inherit from their live objects.
        self.heirs: dict[ObjectRef, Target] = {}
        self.sources = {ref: self._source(target) for ref, target in self.given.items()}
        self.is_frozen = cache(self._is_frozen)

    def _is_installed(self, target: Target) -> bool:
        """Whether it is an install hook that exists, and so is left as it is."""
        exists = is_left_as_installed(target, self.context.options) and self.earlier.get(target.ref)
        return bool(exists) and not self.earlier.is_moved(target.ref)

    def _read_moved_secrets(self, workloads: list[Target]) -> list[Object]:
        """Reads side by side all that is likely to be needed. It returns the numbered Secrets."""
        earlier, numbered, following = self.earlier, list[ObjectRef](), list[ObjectRef]()
        for each in workloads:
            numbers = numbers_in(earlier.get(each.ref))
            numbered += (secret_of(each.ref, number) for number in numbers)
            following += [secret_of(each.ref, 1)] if each.findings.fields and not numbers else []
        config_maps = [ref for ref in self.in_input | self._named if ref.group_kind == CONFIG_MAP]
        earlier.read([*map(secret_of, config_maps), *numbered, *following])
        # What can't be read may hold other values, so only a read-only plan may go on without it.
        needed = [*(each.ref for each in workloads), *self.in_input.intersection(config_maps)]
        for ref in (*needed, *numbered, *map(secret_of, filter(earlier.is_moved, config_maps))):
            if (refusal := earlier.refusal(ref)) and not self.context.options.read_only:
                raise InputError(f"--move-to-secrets must read {ref}: {refusal}")
        return list(map(earlier.get, numbered))

    def _source(self, given: Target) -> Source:
        ref, earlier, heir = given.ref, self.earlier, given
        is_config_map = ref.group_kind == CONFIG_MAP
        is_export = (
            uid_of(given.body) or MOVED in annotations(given.body) or secret_of(ref) in self._named
        )
        if is_config_map and is_export and earlier.has_keys_in_a_secret(ref):
            given = adding_to_its_secret(given, earlier.get(secret_of(ref)))
        if is_config_map or pod_spec_path(given.body):
            heir = self.heirs[ref] = with_what_is_live(given, earlier, self.context.options)
            refuse_to_replace_helms(heir, earlier, self.context.options)
        may_move = bool(self.context.options.move_to_secrets) and may_be_moved(given.body)
        # A Secret that is in use has the create-only values, and keeps them as any Secret does.
        body = given.body if is_config_map and earlier.is_moved(ref) else heir.body
        return Source(body, heir.findings, credentials_of(heir, earlier.get(ref)), may_move)

    def _is_frozen(self, ref: ObjectRef) -> bool:
        """Whether it is a Job or a Pod that exists, and that nothing but a move would change."""
        if ref.group_kind not in (JOB, POD) or not self.earlier.get(ref):
            return False
        heir = self.heirs[ref]
        live = with_plain_references(unmoved(heir.body, self.earlier), heir.body)
        return not would_be_recreated(heir, live, self.context)

    def after_the_run(self, workload: Object, moved: Collection[ObjectRef]) -> Object:
        """A live workload as the run would leave it, if it moved these ConfigMaps."""
        ref, read = ObjectRef.of(workload), config_maps_read_by(workload).intersection(moved)
        if ref not in self.heirs or not read:
            return {} if read and ref in self._to_be_pruned() else workload
        if self.is_frozen(ref):  # an earlier release may have given it the Secrets as well
            return {} if uses_of(workload).keys() >= set(map(secret_of, read)) else workload
        return self.merged(self.heirs[ref].moved_to(reading_moved(self.sources[ref], moved)))

    def is_read_elsewhere(self, config_map: ObjectRef) -> bool:
        """Whether a workload outside the input goes on reading its Secret, or may do so."""
        try:
            readers = map(ObjectRef.of, self.earlier.readers_of(secret_of(config_map)))
        except ApiError:
            return True
        return any(ref not in self.in_input and ref not in self._to_be_pruned() for ref in readers)

    def merged(self, target: Target) -> Object:
        try:
            return trial_plan(
                target, self.earlier.get(target.ref) or None, self.context.options
            ).after
        except ObjectError:
            return {}  # its own apply meets the same error, and reports it
