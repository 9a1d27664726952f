"""What is found in an object, and what is shown of it, with no flags or rules."""

from kubectl_safeapply.kube.schemas import no_schema
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.remembered import memories_of
from kubectl_safeapply.secrecy.detect.search import Clues
from kubectl_safeapply.secrecy.mask.objects import mask_change, mask_object


def clues(pointers=(), records=(), schema=no_schema):
    memories = [memory for record in records for memory in memories_of(record)]
    return Clues(pointers, memories=memories, schema=schema)


def find_sensitive(obj, *given, **more):
    return Findings(obj, clues=clues(*given, **more)).sensitive


def stripped_of(obj):
    return Findings(obj).as_record()


def masked_of(obj):
    return mask_object(Findings(obj))


def change_of(before, after):
    return mask_change(before and Findings(before), after and Findings(after))
