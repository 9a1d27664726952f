"""Limits on the size of the input. Within them, time and memory are linear in that size."""

from collections.abc import Iterable

from kubectl_safeapply.kube.paths import MAX_DEPTH
from kubectl_safeapply.manifests.documents import Refusal

MAX_BYTES = 256 * 2**20
MAX_ALIASED_NODES = 1_000_000
CHUNK_BYTES = 2**16

TOO_LARGE = "larger than the limit of 256 MiB; split it into smaller files"
TOO_DEEP = f"maps and lists are nested deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY_NODES = f"aliases expand past the limit of {MAX_ALIASED_NODES:,} nodes; use fewer of them"
TOO_MUCH_TEXT = "aliases expand past the limit of 256 MiB; use fewer of them"
OUT_OF_MEMORY = "too large for the memory at hand (the limit is 256 MiB); split it up"


def join_within_limit(chunks: Iterable[bytes], source: str) -> bytearray:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > MAX_BYTES:
            raise Refusal(source, TOO_LARGE)
    return content
