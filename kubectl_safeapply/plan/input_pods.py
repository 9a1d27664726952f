"""What the input's pods read. That tells a slip in another object from an edit that is meant."""

import re
from collections.abc import Sequence
from functools import cached_property

from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, kind_of
from kubectl_safeapply.kube.paths import Object, as_list, as_map, get_at
from kubectl_safeapply.kube.references import data_read_by
from kubectl_safeapply.kube.workloads import containers_in

# `${name}`, `${name:-default}` or `$NAME`, as envsubst, Flux and many programs write a variable.
VARIABLE = re.compile(r"\$\{(\w+)(?::[-=?][^{}]*)?\}|\$([A-Z][A-Z0-9_]+)\b")


@holds_values
class InputPods:
    """Looks through the input's manifests on first use, as most runs never ask."""

    def __init__(self, bodies: Sequence[Object] = ()) -> None:
        self._bodies = bodies

    @cached_property
    def readers(self) -> dict[tuple[ObjectRef, str], ObjectRef]:
        """Maps each key of a Secret or ConfigMap to a workload that names it and needs it."""
        return {
            (read.ref, key): ObjectRef.of(body)
            for body in self._bodies
            for read in data_read_by(body)
            if not read.is_optional
            for key in read.keys or ()
        }

    @cached_property
    def variables(self) -> set[str]:
        """The names of the environment variables that the input may give to a container."""
        containers = (each for body in self._bodies for each in containers_in(body).values())
        items = (as_map(item) for each in containers for item in as_list(each.get("env")))
        pairs = [
            (item.get("name"), item.get("value") or get_at(item, ("valueFrom", "secretKeyRef")))
            for item in items
        ]
        # Any key counts, as the `envFrom` that reads it may be in an object outside the input.
        sources = (body for body in self._bodies if kind_of(body) in DATA_KINDS)
        sections = (as_map(body.get(name)) for body in sources for name in ("data", "stringData"))
        pairs += (pair for section in sections for pair in section.items())
        return {str(name) for name, value in pairs if value and not VARIABLE.fullmatch(str(value))}
