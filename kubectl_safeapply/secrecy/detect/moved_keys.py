"""Decides which values to print from a Secret that `--move-to-secrets` made from a ConfigMap."""

from kubectl_safeapply.kube.annotations import RECORD, SENSITIVE, SHOWN_KEYS
from kubectl_safeapply.kube.moved import as_config_map, shown_keys, source_of
from kubectl_safeapply.kube.objects import ObjectRef, data_of, with_annotation, with_metadata
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.pointers import annotated_pointers
from kubectl_safeapply.merge.handover import STOCK_MANAGER
from kubectl_safeapply.merge.ownership import FieldPath, owners, read_entries
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.record.format import is_stripped, read_record


def _keys_safe_to_show(secret: Object) -> set[str]:
    """Returns the keys in the `shown-keys` annotation that no other field manager has set.

    Anyone else who writes to a Secret expects the value to be hidden, whatever it looks like.
    """
    entries, record = read_entries(secret), read_record(secret)

    def managers(*paths: FieldPath) -> set[str]:
        return {each.manager for path in paths for each in owners(entries, path)}

    ours = managers(("metadata", "annotations", SHOWN_KEYS))
    # Show nothing if another tool may have written the annotation. `kubectl apply` may use the
    # same field manager name as we do, so recognize it by the unstripped record that it leaves.
    if len(ours) > 1 or STOCK_MANAGER in ours or (record and not is_stripped(record)):
        return set()
    return {
        key for key in shown_keys(secret) if managers(("data", key), ("stringData", key)) <= ours
    }


def findings_as_config_map(secret: Findings) -> Findings:
    """Returns the findings for a Secret made from a ConfigMap, viewed as that ConfigMap."""
    obj, knowledge, clues = secret.obj, secret.knowledge, secret.clues
    view = with_annotation(as_config_map(obj), RECORD, None)
    named = with_metadata(view, name=(source_of(obj) or ObjectRef.of(view)).name)
    pointers = [
        *clues.pointers,
        *annotated_pointers(knowledge.annotated(named), SENSITIVE),
        *knowledge.flagged(named),
        *(("data", key) for key in data_of(view).keys() - _keys_safe_to_show(obj)),
        ("binaryData",),
    ]
    return Findings(view, knowledge, clues._replace(pointers=pointers))
