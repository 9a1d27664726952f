"""What a prune and a teardown share: taking one object through the gate, and telling of it."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Literal

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.resources import Address, Resource
from kubectl_safeapply.cluster.waiting import wait_until_gone
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.objects import STATEFUL_SET, Object, ObjectRef, as_list, metadata
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.gate import Gate
from kubectl_safeapply.operations.apply.guards import Case, Guard
from kubectl_safeapply.operations.apply.recreating.backup import Backup, Backups, is_marked
from kubectl_safeapply.operations.apply.safe_results import advice_on_rights, is_unknown
from kubectl_safeapply.results import DetailedResult, Result
from kubectl_safeapply.secrecy.finding.findings import Findings
from kubectl_safeapply.secrecy.showing.masking import MaskedChange, mask_change


class Remover:
    def __init__(
        self,
        context: Context,
        verb: Literal["pruned", "deleted"],
        in_input: Collection[ObjectRef] = (),
    ) -> None:
        self._session, self._options, self._listener, self._writer, _ledger = context
        self._verb = verb
        self.allowlist = [self._allowed(entry) for entry in context.options.prune_allowlist]
        self.spared: list[ObjectRef] = []
        unlocked = {resource.group_kind for resource in self.allowlist}
        self._dependents: dict[str | None, ObjectRef] = {}
        self._case = Case(context, {}, unlocked, in_input, self.spared, self._dependents)

    def protect_from_owners(self, listed: Iterable[Object], marks: Sequence[Guard]) -> None:
        """Notes the owners that must stay, as garbage collection heeds no input or mark."""
        for obj in listed:
            ref, owners = ObjectRef.of(obj), as_list(metadata(obj).get("ownerReferences"))
            if owners and (ref in self._case.in_input or self.reason_to_spare(obj, marks)):
                self._dependents.update({owner.get("uid"): ref for owner in owners})

    def reason_to_spare(self, obj: Object, guards: Sequence[Guard]) -> str | None:
        return Gate(guards, self._case._replace(chosen=obj)).reason_to_spare(obj)

    def remove(
        self,
        address: Address,
        listed: Object,
        guards: Sequence[Guard],
        name: str,
        chosen: Object | None = None,
    ) -> DetailedResult | None:
        """Deletes an object. None if it is spared. `chosen` is its state in an earlier list."""
        options, ref, api_version = self._options, address.ref, address.resource.api_version
        gate = Gate(guards, self._case._replace(chosen=chosen or listed))
        try:
            # A list brings only metadata, and a StatefulSet's spec says what goes with it.
            needs_content = options.with_changes or ref.group_kind == STATEFUL_SET
            live = self._read_unless_unknown(address) if needs_content else None
            if why := gate.delete_unless_spared(address, live or listed):
                self.spared.append(ref)
                self._listener.warn(f"{name} is not {self._verb}, as {why}")
                return None
            if is_marked(listed):
                self._discard_backup(ref)
            if options.deletion.wait and self._writer.is_real:
                uid = metadata(listed)["uid"]
                wait_until_gone(self._session.client, address, uid, options.timeout)
            change = self._change(address.resource, live) if options.with_changes else None
        except ObjectError as error:
            self.spared.append(ref)
            why = f"{name}: cannot be {self._verb}: {error}{advice_on_rights(error, options)}"
            return DetailedResult(Result(ref, "failed", api_version, error=why))
        return DetailedResult(Result(ref, self._verb, api_version), change=change)

    def _change(self, resource: Resource, live: Object | None) -> MaskedChange | None:
        if live is None:
            return None
        schema = partial(self._session.schemas.of, resource)
        self._options.knowledge.learn_names(resource.group_kind, resource.names)
        return mask_change(Findings.of_live(live, self._options.knowledge, schema), None)

    def _discard_backup(self, ref: ObjectRef) -> None:
        """Deletes a backup that a `--force` left, as the values must not outlive the object."""
        backup = Backup(Backups(self._session.client, ()), ref, self._writer.write)
        backup.look_up()
        backup.discard()

    def _allowed(self, entry: str) -> Resource:
        api_version, _, kind = entry.removeprefix("core/").removeprefix("/").rpartition("/")
        if entry.count("/") != 2:
            raise InputError("--prune-allowlist takes GROUP/VERSION/KIND, such as core/v1/Secret")
        if resource := self._session.discovery.find(api_version, kind):
            return resource
        raise InputError(f"--prune-allowlist names {entry}, a type that the server does not have")

    def _read_unless_unknown(self, address: Address) -> Object | None:
        try:
            return self._session.client.get(address)
        except ApiError as error:
            if is_unknown(error, self._options):
                return None
            raise
