"""What a prune and a teardown share: which objects are ours to delete, and deleting them."""

from collections.abc import Collection
from functools import partial
from typing import Literal

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.resources import Address, Resource
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.waiting import wait_until_gone
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.merge.handover import STOCK_MANAGER
from kubectl_safeapply.merge.ownership import is_applied_by
from kubectl_safeapply.objects import Object, ObjectRef, metadata
from kubectl_safeapply.operations.apply.describing import is_unknown
from kubectl_safeapply.operations.apply.protection import reason_not_to_prune
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.results import DetailedResult, Result
from kubectl_safeapply.secrecy.masking import mask_change
from kubectl_safeapply.secrecy.record import is_own_record, read_record


class Remover:
    def __init__(
        self, session: Session, options: ApplyOptions, verb: Literal["pruned", "deleted"]
    ) -> None:
        self._session = session
        self._options = options
        self._verb = verb
        self.allowlist = [self._allowed(entry) for entry in options.prune_allowlist]

    def was_applied(self, obj: Object) -> bool:
        """Controllers copy labels and annotations onto what they make, so neither is proof."""
        record = read_record(obj)
        appliers = (self._options.applier, STOCK_MANAGER)
        return bool(record and is_own_record(record, obj)) or any(
            is_applied_by(obj, manager) for manager in appliers
        )

    def reason_to_keep(
        self, address: Address, spared: Collection[ObjectRef], in_input: Collection[ObjectRef] = ()
    ) -> str | None:
        deletion = self._options.deletion
        return reason_not_to_prune(
            address,
            self._session,
            deletion,
            allowed=self.allowlist,
            spared=spared,
            in_input=in_input,
        )

    def remove(self, address: Address, obj: Object, name: str) -> DetailedResult | None:
        """None if another object has taken its name."""
        client, options, resource = self._session.client, self._options, address.resource
        uid, change = metadata(obj)["uid"], None
        try:
            if options.with_changes and (live := self._read_unless_unknown(address)):
                schema = partial(self._session.schemas.of, resource)
                mask = options.sensitivity.of_live(live, schema, resource.names)
                change = mask_change(mask, live, None)
            if not options.dry_run:
                client.delete(address, options.deletion.options(uid=uid))
                if options.deletion.wait:
                    wait_until_gone(client, address, uid, options.timeout)
        except ObjectError as error:
            if isinstance(error, ApiError) and error.code == 409:
                return None
            why = f"{name}: cannot be {self._verb}: {error}"
            return DetailedResult(Result(address.ref, "failed", resource.api_version, error=why))
        return DetailedResult(Result(address.ref, self._verb, resource.api_version), change=change)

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
