"""The input's kinds: each is served by the cluster, defined by a CRD in the input, or unknown."""

from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.kube.kinds import CRD, is_built_in
from kubectl_safeapply.kube.objects import ObjectRef, kind_of
from kubectl_safeapply.kube.paths import Object, get_at
from kubectl_safeapply.kube.resources import Resource
from kubectl_safeapply.kube.schemas import LazySchema, crd_schema, no_schema, served_version
from kubectl_safeapply.parallel import in_parallel


class Kind(NamedTuple):
    resource: Resource | None
    schema: LazySchema = no_schema
    crd: ObjectRef | None = None  # the kind's CRD, if that is in the input
    failure: str = ""  # the error message, if `resource` is None
    is_missing: bool = False  # whether discovery worked, and the server does not have the kind

    @property
    def names(self) -> tuple[str, ...]:
        return self.resource.names if self.resource else ()


class Kinds:
    def __init__(self, session: Session, objects: Iterable[Object]) -> None:
        self.session = session
        self._kinds: dict[tuple[str, str], Kind] = {}
        self._crds = {_defined_kind(obj): obj for obj in objects if kind_of(obj) == CRD}

    def of(self, obj: Object) -> Kind:
        return self._kinds[obj["apiVersion"], obj["kind"]]

    def knows(self, obj: Object) -> bool:
        return (obj["apiVersion"], obj["kind"]) in self._kinds

    def look_up(self, objects: Iterable[Object]) -> None:
        """Finds the objects' kinds in the input's CRDs or by discovery, replacing old results."""
        asked: dict[str, list[str]] = {}
        for api_version, name in dict.fromkeys((obj["apiVersion"], obj["kind"]) for obj in objects):
            if kind := self._from_input(api_version, name):
                self._kinds[api_version, name] = kind
            else:
                asked.setdefault(api_version, []).append(name)
        in_parallel(lambda each: self._discover(*each), list(asked.items()), self.session.workers)

    def _from_input(self, api_version: str, name: str) -> Kind | None:
        group, _, version_name = api_version.rpartition("/")
        crd = self._crds.get((group, name))
        if not crd:
            return None
        if not (version := served_version(crd, version_name)):
            return Kind(None, failure=f"the CRD in the input serves no version {version_name}")
        ref = ObjectRef.of(crd)._replace(namespace="")
        return Kind(Resource.from_crd(crd, version), cache(partial(crd_schema, version)), ref)

    def _discover(self, api_version: str, names: list[str]) -> None:
        try:
            found = self.session.discovery.find_all(api_version, names)
        except ApiError as error:
            failure = f"cannot read the server's API {api_version}: {error.in_full()}"
            self._kinds |= {(api_version, name): Kind(None, failure=failure) for name in names}
            return
        for name in names:
            if resource := found.get(name):
                kind = Kind(resource, partial(self.session.schemas.of, resource))
            else:
                if is_built_in(api_version.rpartition("/")[0]):
                    advice = "and whether the server's version of Kubernetes has it"
                else:
                    advice = "add its CRD to the input, or pass --allow-missing-crds"
                failure = (
                    f'no matches for kind "{name}" in version "{api_version}"; '
                    f"check the spelling, {advice}"
                )
                kind = Kind(None, failure=failure, is_missing=True)
            self._kinds[api_version, name] = kind


def _defined_kind(crd: Object) -> tuple[str, str]:
    return str(get_at(crd, ("spec", "group"))), str(get_at(crd, ("spec", "names", "kind")))
