"""The keys of a moved ConfigMap's Secret that hold no more than the ConfigMap would."""

from kubectl_safeapply.kube.annotations import SHOWN_KEYS
from kubectl_safeapply.kube.moved import shown_keys
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.merge.handover import STOCK_MANAGER
from kubectl_safeapply.merge.ownership import FieldPath, owners, read_entries
from kubectl_safeapply.secrecy.record.format import is_stripped, read_record


def keys_safe_to_show(secret: Object) -> set[str]:
    """Those that the move has listed, and that no other writer has set since.

    Whoever edits a Secret expects that the value is hidden, whatever it looks like.
    """
    entries, record = read_entries(secret), read_record(secret)

    def managers(*paths: FieldPath) -> set[str]:
        return {each.manager for path in paths for each in owners(entries, path)}

    ours = managers(("metadata", "annotations", SHOWN_KEYS))
    # Stock kubectl writes under our manager's name, but leaves the values in the record.
    if len(ours) > 1 or STOCK_MANAGER in ours or (record and not is_stripped(record)):
        return set()
    return {
        key for key in shown_keys(secret) if managers(("data", key), ("stringData", key)) <= ours
    }
