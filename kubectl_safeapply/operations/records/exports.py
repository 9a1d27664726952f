"""The objects of a backup or an export, for the commands that need no cluster."""

from collections.abc import Iterator, Sequence

from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.manifests.sources import read_export
from kubectl_safeapply.objects import ObjectRef
from kubectl_safeapply.operations.records.selection import doubt_about
from kubectl_safeapply.results import Coverage, Listener, Unreadable


class Export:
    """Exported objects in files. After `objects`, `coverage` tells what was seen."""

    def __init__(
        self, filenames: Sequence[str], *, recursive: bool, selector: str, namespace: str | None
    ) -> None:
        self._filenames = filenames
        self._recursive = recursive
        self._selector = selector
        self._selects = parse_selector(selector)
        self._namespace = namespace
        self._selected = 0
        self._saw_namespace = False
        self.unreadable: list[Unreadable] = []

    def objects(self, listener: Listener) -> Iterator[Manifest]:
        read = 0
        for manifest in read_export(
            self._filenames, recursive=self._recursive, warn=listener.warn, unreadable=self._note
        ):
            read += 1
            namespace = ObjectRef.of(manifest.body).namespace
            self._saw_namespace |= namespace == self._namespace
            is_elsewhere = self._namespace and namespace not in ("", self._namespace)
            if not is_elsewhere and self._selects(manifest.body):
                self._selected += 1
                yield manifest
            listener.progress("reading", read, None)
        if not read and not self.unreadable:
            why = "it holds no Kubernetes object; make one with `kubectl get -o yaml`"
            self._note("the input", why)

    @property
    def coverage(self) -> Coverage:
        lacks_namespace = bool(self._namespace) and not self._saw_namespace
        doubt = doubt_about(self._selector, self._selected, lacks_namespace=lacks_namespace)
        return Coverage("in the input", self._selected, tuple(self.unreadable), doubt)

    def _note(self, place: str, why: str) -> None:
        self.unreadable.append(Unreadable(place, why, is_error=True))
