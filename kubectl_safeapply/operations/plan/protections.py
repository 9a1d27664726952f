"""`create-only`, `keep` and a move to Secrets stay on an object until they are lifted.

A manifest that merely lacks them may have got them from a rules file that was forgotten this time.
"""

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.create_only import CREATE_ONLY
from kubectl_safeapply.merge.pointers import annotated_pointers, format_pointer
from kubectl_safeapply.objects import MOVED, Object, annotations
from kubectl_safeapply.rollout_annotations import KEEP, asks_to_be_kept

HOW_TO_LIFT = {CREATE_ONLY: '""', KEEP: '"false"'}


def inherited_protections(manifest: Object, live: Object) -> dict[str, str]:
    """The annotations to set on the manifest, so that it protects all that the live object does."""
    inherited, given = {}, annotations(manifest)
    if asks_to_be_kept(live) and KEEP not in given:
        inherited[KEEP] = "true"
    own, earlier = (annotated_pointers(obj, CREATE_ONLY) for obj in (manifest, live))
    if given.get(CREATE_ONLY) != "" and not set(earlier) <= set(own):
        # The live text is kept where it can be, so that a forgotten flag writes nothing.
        both = ",".join(map(format_pointer, dict.fromkeys(own + earlier)))
        inherited[CREATE_ONLY] = annotations(live)[CREATE_ONLY] if set(own) < set(earlier) else both
    return inherited


def refuse_to_move_back(manifest: Object, live: Object) -> None:
    if MOVED in annotations(live) and MOVED not in annotations(manifest):
        raise ObjectError(
            "its credentials were moved into a Secret; pass --move-to-secrets, or "
            "--move-to-secrets=false to put them back"
        )
