"""Reading the objects to scan from files: an export, manifests, or a kustomization."""

from collections.abc import Callable, Iterable, Iterator

from kubectl_safeapply.kube.objects import ObjectRef, uid_of
from kubectl_safeapply.kube.paths import Path, as_list, as_map, without
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.kube.workloads import owner_references
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.sources import KUSTOMIZE
from kubectl_safeapply.results import Coverage, Listener, Unreadable
from kubectl_safeapply.scan.owned import owned_among
from kubectl_safeapply.scan.selection import doubt_about

_GENERATORS = {
    "configMapGenerator": ("ConfigMap", "data"),
    "secretGenerator": ("Secret", "stringData"),
}
_NOT_BUILT = "a kustomization is searched only as it is written; give its folder to -k"
_READS_FILES = "a kustomization's generators read other files; give its folder to -k"


class Export:
    """Reads objects from files, and yields those that match the selector and the namespace.

    `read(unreadable=f)` returns the manifests, and calls `f(place, why)` for each bad file.
    `coverage` is complete only after `objects()` has been consumed.
    """

    def __init__(
        self, read: Callable[..., Iterable[Manifest]], selector: str, namespace: str | None
    ) -> None:
        self._read = read
        self._selector = selector
        self._selects = parse_selector(selector)
        self._namespace = namespace
        self._selected = 0
        self._saw_namespace = False
        self.unreadable: list[Unreadable] = []

    def objects(self, listener: Listener, *, for_an_audit: bool = False) -> Iterator[Manifest]:
        """Yields the selected objects. `for_an_audit` adds what they own, and kustomizations."""
        read, uids, dependents = 0, set(), []
        for each in self._read(unreadable=self._note):
            manifests = [each]
            if each.body["apiVersion"] == KUSTOMIZE:
                manifests = list(self._in_kustomization(each)) if for_an_audit else []
            for manifest in manifests:
                namespace = ObjectRef.of(manifest.body).namespace
                self._saw_namespace |= namespace == self._namespace
                is_elsewhere = self._namespace and namespace not in ("", self._namespace)
                if not is_elsewhere and self._selects(manifest.body):
                    uids.add(str(uid_of(manifest.body)))
                    self._selected += 1
                    yield manifest
                elif for_an_audit and owner_references(manifest.body):
                    dependents.append(manifest)
            read += len(manifests)
            listener.progress("reading", read, None)
        owned = owned_among((each.body for each in dependents), uids)
        self._selected += len(owned)
        yield from (each for each in dependents if uid_of(each.body) in owned)
        if not read and not self.unreadable:
            why = "it holds no Kubernetes object; make one with `kubectl get -o yaml`"
            self._note("the input", why)

    @property
    def coverage(self) -> Coverage:
        lacks_namespace = bool(self._namespace) and not self._saw_namespace
        doubt = doubt_about(self._selector, self._selected, lacks_namespace=lacks_namespace)
        return Coverage("in the input", self._selected, tuple(self.unreadable), doubt)

    def _in_kustomization(self, kustomization: Manifest) -> Iterator[Manifest]:
        """Yields an object for each generator's literals, then the rest of the kustomization."""
        body, reads_files = kustomization.body, False
        for field in _GENERATORS:
            for index, generator in enumerate(map(as_map, as_list(body.get(field)))):
                reads_files |= any(map(generator.get, ("env", "envs", "files")))
                yield _generated(kustomization, field, index)
        file, why = kustomization.where().rpartition(":")[0], _READS_FILES
        self.unreadable.append(Unreadable(file, why if reads_files else _NOT_BUILT, reads_files))
        kustomization.body = without(body, _GENERATORS)
        yield kustomization

    def _note(self, place: str, why: str) -> None:
        self.unreadable.append(Unreadable(place, why, is_error=True))


def _generated(kustomization: Manifest, field: str, index: int) -> Manifest:
    """The Secret or ConfigMap that the literals of one kustomize generator would make."""
    generator, (kind, section) = as_map(kustomization.body[field][index]), _GENERATORS[field]
    pairs = [str(each).partition("=") for each in as_list(generator.get("literals"))]
    # A literal without "=" may be a bare credential, so treat it as a value and invent its key.
    keys = [key if sign else f"literal-{at}" for at, (key, sign, _) in enumerate(pairs, 1)]
    data = {
        key: value if sign else text for key, (text, sign, value) in zip(keys, pairs, strict=True)
    }

    def locate(path: Path) -> str:
        literal = ("literals", keys.index(str(path[1]))) if path[:1] == (section,) else ()
        return kustomization.where((field, index, *literal))

    meta = as_map(generator.get("options")) | {"name": str(generator.get("name"))}
    return Manifest({"apiVersion": "v1", "kind": kind, "metadata": meta, section: data}, locate)
