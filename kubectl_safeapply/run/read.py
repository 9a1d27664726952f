"""The first two phases: reading the input and the cluster, and collecting their credentials."""

import contextlib
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from kubectl_safeapply.cluster.listing import LiveObjects, get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.deletion.applyset import ApplySet
from kubectl_safeapply.deletion.prune import Leftovers, Prune
from kubectl_safeapply.deletion.removal import Candidate
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.hooks import is_helms_hook
from kubectl_safeapply.kube.kinds import CRD
from kubectl_safeapply.kube.objects import ObjectRef, holds_values
from kubectl_safeapply.kube.paths import as_list, get_at
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.move.forgotten_flag import refusing_to_move_back
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.helm_values import names_target
from kubectl_safeapply.plan.install_hooks import skipping_install_jobs, warn_of_skipped
from kubectl_safeapply.plan.kinds import Kinds
from kubectl_safeapply.plan.planner import findings_in_live, read_live
from kubectl_safeapply.plan.predecessors import with_predecessors
from kubectl_safeapply.plan.target_maker import TargetMaker
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.plan.whole_input import WholeInput
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.known import known_values


class NoObjectsError(InputError):
    pass


@holds_values
class Input(NamedTuple):
    listed: list[Target]  # all input objects in the order of the output, including skipped hooks
    as_written: list[Target]  # `listed` as it was before `--move-to-secrets` rewrote it
    nameless: list[Manifest]  # manifests that sops can't decrypt, with even their names encrypted
    maker: TargetMaker
    members: ApplySet | None
    prune: Prune | None
    read_already: LiveObjects

    @property
    def targets(self) -> list[Target]:
        return [target for target in self.listed if not target.why_skipped]


@holds_values
class Live(NamedTuple):
    targets: list[Target]
    objects: LiveObjects
    at_old_versions: LiveObjects  # custom resources whose apiVersion is not served yet
    leftovers: Leftovers | ObjectError | None  # None without --prune; an error stops only the prune

    def candidates(self) -> list[Candidate]:
        return self.leftovers.candidates if isinstance(self.leftovers, Leftovers) else []


def read_input(context: Context, manifests: Sequence[Manifest], *, reads_ahead: bool) -> Input:
    """Turns the manifests into validated targets. Raises InputError if any of them is faulty.

    With `reads_ahead`, a thread reads the live objects during validation. That saves time, because
    the reads mostly wait for the network.
    """
    session, options, listener = context
    options.check()
    selects = parse_selector(options.selector)
    nameless = [each for each in manifests if not each.body]
    chosen = [
        each for each in manifests if each.body and (each.has_unknown_labels or selects(each.body))
    ]
    if not chosen and not nameless:
        raise NoObjectsError("no objects passed to apply")
    members = ApplySet(context) if options.applyset else None
    kinds = Kinds(session, (manifest.body for manifest in chosen))
    labels = members.member_labels if members else None
    whole = WholeInput([each.body for each in manifests if each.body], session.namespace)
    maker = TargetMaker(kinds, options.knowledge, listener.warn, labels, whole)
    live = LiveObjects()

    def read_ahead(targets: list[Target]) -> None:
        # A hook may turn out to be skipped, so leave hooks to `read_cluster`.
        due = (each for each in targets if not (each.why_skipped or is_helms_hook(each.body)))
        live.update(read_live(session, due))

    made = maker.make_all(chosen, read_ahead) if reads_ahead else maker.make_all(chosen)
    written = skipping_install_jobs(context, made, manifests)
    warn_of_skipped(written, listener.warn)
    for typed in options.rotate:
        if not any(names_target(typed, each) for each in written):
            listener.warn(f"--rotate={typed} names no object of the input")
    # A manifest that the selector leaves out must not be pruned, though its live labels may match.
    unselected = set(manifests).difference(chosen)

    def with_prune(given: Input) -> Input:
        # Prune nothing if a manifest's name is encrypted, as it could be any of the live objects.
        if not options.prune or nameless:
            return given
        named = [*unselected, *(each.manifest for each in given.listed)]
        return given._replace(prune=Prune(context, named, given.targets, members))

    given = with_prune(Input(written, written, nameless, maker, members, None, live))
    if options.prune and not given.targets and not nameless:
        raise NoObjectsError("no objects passed to apply")
    if options.move_to_secrets is not None:
        given = with_prune(_moved(context, given))
    if members:
        members.refuse_parent_among(given.targets)
    return given


def _moved(context: Context, given: Input) -> Input:
    from kubectl_safeapply.move.in_a_run import moved_targets

    def to_be_pruned() -> Collection[ObjectRef]:
        written = {each.ref: each.desired for each in given.targets}
        with contextlib.suppress(ObjectError):  # the prune will get this error too, and report it
            return given.prune.read(given.targets).unspared(written) if given.prune else ()
        return ()

    live = read_live(context.session, given.targets, given.read_already)
    listed, live = moved_targets(context, given.maker, given.listed, live, cache(to_be_pruned))
    return given._replace(listed=listed, read_already=live)


def read_cluster(context: Context, given: Input) -> Live:
    targets, session = given.targets, context.session
    live = read_live(session, targets, given.read_already)
    old = _at_old_versions(session, targets, live)
    targets = refusing_to_move_back(context, targets, live)
    try:
        found = Live(targets, live, old, given.prune.read(targets) if given.prune else None)
    except ObjectError as error:
        found = Live(targets, live, old, error)
    leftovers: LiveObjects = {e.address: e.refusal or e.state for e in found.candidates()}
    return found._replace(targets=with_predecessors(context, targets, live, leftovers))


def _at_old_versions(session: Session, targets: list[Target], live: LiveObjects) -> LiveObjects:
    """Reads each custom resource whose version is not served yet, at a version that is served."""
    crds = {at.ref: obj for at, obj in live.items() if at.ref.group_kind == CRD}
    old: dict[Address, Address] = {}
    for target in targets:
        if target.kind.crd and isinstance(crd := crds.get(target.kind.crd), dict):
            versions = as_list(get_at(crd, ("spec", "versions")))
            served = [version["name"] for version in versions if version.get("served")]
            address, resource = target.address, target.address.resource
            if served and resource.version not in served:
                old[address._replace(resource=resource._replace(version=served[0]))] = address
    return {
        old[at]: obj | {"apiVersion": old[at].resource.api_version}
        for at, obj in get_all(session, old).items()
        if isinstance(obj, dict)
    }


def index(given: Input, live: Live) -> KnownValues:
    """Collects the credentials of the input, its live objects and the objects to prune."""
    # Include each ConfigMap that `--move-to-secrets` has replaced, and its live object.
    targets = dict.fromkeys([*given.as_written, *given.listed])
    return known_values(
        [
            *(target.findings for target in targets),
            *findings_in_live(targets, live.objects | live.at_old_versions),
            *(each.findings for each in live.candidates() if each.findings),
        ]
    )
