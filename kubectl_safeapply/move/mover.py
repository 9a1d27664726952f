"""From the input's targets to those that are applied. It asks the cluster for the rewrite."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import (
    MOVED,
    MOVED_FROM,
    MOVED_REVISION,
    asks_to_be_recreated,
    may_be_moved,
)
from kubectl_safeapply.kube.encodings import encode_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_SECTIONS, JOB, POD
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    holds_values,
    is_secret,
    with_annotation,
)
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_list,
    as_map,
    format_path,
    get_at,
    replace_at,
    without,
)
from kubectl_safeapply.kube.references import Read, data_read_by
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.workloads import pod_spec_path
from kubectl_safeapply.merge.create_only import create_only_pointers
from kubectl_safeapply.move.config_map_users import reader_outside
from kubectl_safeapply.move.literals import REVISION, with_revision
from kubectl_safeapply.move.relocation import Relocation, Source
from kubectl_safeapply.move.secrets import moved_keys, secret_for, secret_of
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.targets import Target, TargetMaker


@holds_values
class Postponed(NamedTuple):
    """A ConfigMap that keeps its moved keys until their readers have new pods."""

    final: Target
    keys: list[str]
    readers: list[ObjectRef]


class Mover:
    """Making one reads the cluster, and writes nothing. `live` is for the apply to use too."""

    def __init__(
        self, session: Session, options: ApplyOptions, maker: TargetMaker, given: Sequence[Target]
    ) -> None:
        self._session, self._options, self._maker = session, options, maker
        self._given = {
            each.ref: each
            for each in given
            if each.kind.resource and not each.why_skipped and not each.manifest.is_locked
        }
        self._all = given
        self._find_kind = cache(session.discovery.find)
        self.live: dict[Address, Object | None] = {}
        self.postponed: list[Postponed] = []
        self._users = Users(session)

    def targets(self, warn: Callable[[str], None]) -> list[Target]:
        """The input's targets in order, rewritten, and then the new Secrets."""
        reads = {ref: list(data_read_by(each.body)) for ref, each in self._given.items()}
        # An earlier run may have moved keys of ConfigMaps that the input reads but lacks.
        outside = {each.ref for listed in reads.values() for each in listed} - self._given.keys()
        elsewhere = [self._address(ref) for ref in sorted(outside) if ref.group_kind == CONFIG_MAP]
        movable = [
            each.address
            for each in self._given.values()
            if each.ref.group_kind == CONFIG_MAP or pod_spec_path(each.body)
        ]
        self._read(movable + elsewhere)
        sources = [
            self._source(each, reads[ref])
            for ref, each in self._given.items()
            if not is_secret(each.body)
        ]
        relocation = Relocation(
            sources,
            [obj for address in elsewhere if (obj := self.live.get(address))],
            partial(reader_outside, self._users, {target.ref for target in self._all}),
        )
        for ref, path, why in relocation.faults:
            raise InputError(self._given[ref].message(f"{format_path(path)} {why}".strip(), path))
        left = [
            self._given[ref].message(f"{format_path(path)} is not moved, as {why}", path)
            for ref, path, why in relocation.left
        ]
        if left and self._options.move_to_secrets == "strict":
            more = f" (and {len(left) - 1} more, which `=true` names)" if left[1:] else ""
            raise InputError(f"--move-to-secrets=strict: {left[0]}{more}")
        for text in left:
            warn(text)
        for source in sources:
            # Its keys may be going back, and the reader would not find them if that fails.
            for reader in relocation.readers.get(source.ref, ()) if moved_keys(source.live) else ():
                self._given[reader.ref].needs = [*self._given[reader.ref].needs, source.ref]
        secrets = list(self._secrets(relocation, sources))
        return [self._rewritten(target, relocation) for target in self._all] + secrets

    def _address(self, ref: ObjectRef) -> Address:
        resource = self._find_kind("v1", ref.kind)
        if resource is None:
            raise InputError(f"the server has no kind {ref.kind}")
        return resource.address(ref.namespace, ref.name)

    def _read(self, addresses: list[Address], others: Sequence[Address] = ()) -> None:
        """What can't be read might have been moved, so only a read-only plan may go on without."""
        unread = [each for each in dict.fromkeys((*addresses, *others)) if each not in self.live]
        for address, obj in get_all(self._session, unread).items():
            if not isinstance(obj, ApiError):
                self.live[address] = obj
            elif address in addresses and not self._options.read_only:
                raise InputError(f"--move-to-secrets must read {address.ref}: {obj}")

    def _source(self, target: Target, reads: list[Read]) -> Source:
        live = self.live.get(target.address)
        may_recreate = self._options.force or asks_to_be_recreated(target.body)
        is_frozen = target.ref.group_kind in (JOB, POD) and not may_recreate
        is_frozen &= live is not None and MOVED not in annotations(live)
        may_move = bool(self._options.move_to_secrets) and may_be_moved(target.body)
        known = target.findings.knowing(live)
        pointers = [*known.clues.pointers, *known.clues.public, *target.create_only]
        pointers += create_only_pointers(live or {})
        counts_variables = any(a == "env" and b.isdigit() for p in pointers for a, b in pairwise(p))
        # A memory can be wider than what was named, so it adds nothing that a move has left.
        has_moved = MOVED in annotations(live or {})
        remembered = {
            path: found
            for path, found in (known.exposed() if known is not target.findings else {}).items()
            if not (has_moved and get_at(live, path) == get_at(target.body, path))
        }
        found = remembered | target.findings.exposed()
        return Source(target.body, found, reads, live, is_frozen, may_move, counts_variables)

    def _secrets(self, relocation: Relocation, sources: list[Source]) -> Iterator[Target]:
        wanted = [s for s in sources if s.ref in relocation.data]
        addresses = [self._address(secret_of(source.ref)) for source in wanted]
        # The apply needs the others too, and one list may bring all Secrets.
        self._read(addresses, [each.address for each in self._given.values()])
        for source, address in zip(wanted, addresses, strict=True):
            target, live = self._given[source.ref], self.live.get(address)
            is_ours = annotations(live or {}).get(MOVED_FROM) == str(source.ref)
            if address.ref in self._given or (live and not is_ours):
                why = f"its credentials would go into {address.ref}, which is not the plugin's"
                raise InputError(target.message(f"{why}; rename one of the two"))
            data = relocation.data[source.ref]
            kept = self._still_needed(source, live, data) if live else {}
            readers = [each.obj for each in relocation.readers.get(source.ref, ())]
            secret = secret_for(source.obj, kept | data, readers)
            if revision := self._revision(source, address, data):
                secret = with_annotation(secret, MOVED_REVISION, revision)
                body, at = relocation.objects[source.ref], (*source.pod_path, "containers", 0)
                first = with_revision(as_map(get_at(body, at)), revision)
                relocation.objects[source.ref] = replace_at(body, {at: first})
            yield self._maker.made_for(target, secret)

    def _revision(self, source: Source, secret: Address, data: Object) -> str | None:
        """How often the values of a Job or a Pod have changed, if they have."""
        if source.ref.group_kind not in (JOB, POD) or not source.pod.get("containers"):
            return None
        if secret not in self.live:  # a read-only plan may not read it
            env = get_at(source.live, (*source.pod_path, "containers", 0, "env"))
            return next((e.get("value") for e in as_list(env) if e["name"] == REVISION), None)
        live = self.live[secret] or {}
        has_changed = any(get_at(live, ("data", key)) not in (None, data[key]) for key in data)
        count = str(annotations(live).get(MOVED_REVISION))
        revision = (int(count) if count.isdecimal() else 0) + has_changed
        return str(revision) if revision else None

    def _still_needed(self, source: Source, secret: Object, data: Object) -> Object:
        """The Secret's dropped keys that old pods need to start, or all if that is unknown."""
        dropped, ref = without(as_map(secret.get("data")), data), ObjectRef.of(secret)
        # A key that has gone back must not override its ConfigMap with an old value.
        back = as_map(source.obj.get("data"))
        dropped |= {key: encode_base64(back[key]) for key in dropped if type(back.get(key)) is str}
        try:
            users = [source.obj, source.live or {}, *self._users.of(ref, [POD])] if dropped else []
        except ApiError:
            return dropped
        reads = (read for obj in users for read in data_read_by(obj) if read.ref == ref)
        named = {key for read in reads for key in read.keys or ()}
        return {key: value for key, value in dropped.items() if key in named}

    def _rewritten(self, target: Target, relocation: Relocation) -> Target:
        if self._given.get(target.ref) is not target or target.ref not in relocation.objects:
            return target
        body = relocation.objects[target.ref]
        final, live = target.rewritten(body), self.live.get(target.address)
        final.before_move = target.body
        if target.ref.group_kind != CONFIG_MAP:
            names = annotations(body)[MOVED].split(",")
            final.needs = [*target.needs, *(secret_of(target.ref)._replace(name=n) for n in names)]
            return final
        paths = [(name, key) for name in DATA_SECTIONS for key in relocation.data[target.ref]]
        still_there = [
            at for at in paths if None not in (get_at(live, at), get_at(target.body, at))
        ]
        if not still_there or self._options.dry_run:
            return final
        readers = [each.ref for each in relocation.readers.get(target.ref, ())]
        self.postponed.append(Postponed(final, [key for _, key in still_there], readers))
        # The old values, as a viewer must never get to read a new one.
        kept: dict[Path, Json] = {at: get_at(live, at) for at in still_there}
        return target.rewritten(replace_at(body, kept))
