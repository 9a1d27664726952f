"""Objects made fit to be created again, and what the server would make of them."""

import json
import os

from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.objects import (
    JOB,
    Object,
    ObjectRef,
    get_at,
    with_metadata,
    without_path,
    without_server_metadata,
)

_JOB_LABELS = [
    prefix + name
    for prefix in ("", "batch.kubernetes.io/")
    for name in ("controller-uid", "job-name")
]


def creatable(obj: Object) -> Object:
    obj = without_server_metadata(obj)
    if ObjectRef.of(obj).group_kind == JOB and not get_at(obj, ("spec", "manualSelector")):
        # The server makes these from the uid and the name, and refuses any others.
        obj = without_path(obj, ("spec", "selector"))
        for label in _JOB_LABELS:
            obj = without_path(obj, ("metadata", "labels", label))
            obj = without_path(obj, ("spec", "template", "metadata", "labels", label))
    return obj


def as_if_created(obj: Object, address: Address, client: Client, options: WriteOptions) -> Object:
    """With the server's defaults. The dry run takes another name, as the object's own is in use."""
    name = f"dry-run-{os.urandom(8).hex()}"
    probe = with_metadata(creatable(obj), name=name)
    made = client.create(address, probe, options._replace(dry_run=True)).object
    renamed: Object = json.loads(json.dumps(made).replace(name, json.dumps(address.name)[1:-1]))
    return renamed
