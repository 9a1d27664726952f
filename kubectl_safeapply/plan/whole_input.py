"""Looks at the input's other objects, to tell a slip in one manifest from an edit that is meant."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, SECRET
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, is_secret, with_metadata
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_list,
    as_map,
    children,
    get_at,
    scalars,
)
from kubectl_safeapply.kube.references import data_read_by, uses_of
from kubectl_safeapply.kube.workloads import pod_spec_path
from kubectl_safeapply.secrecy.rules.values import stands_out

# `${name}`, `${name:-default}` or `$NAME`, as envsubst, Flux and many programs write a variable.
# A bare name with scattered digits, such as `$K7QX2M9`, is taken for a password.
VARIABLE = (
    r"\$\{([\w.]+)(?::?[-=?][^{}]*)?\}"
    r"|\$(?=\w\w)([A-Z]{1,40}(?:\d+[A-Z]*)?|[A-Z][A-Z0-9]*_[A-Z0-9_]+)\b"
)
# A script fetches a value with `NAME=$(command)`, with backticks or with `read NAME`.
_ASSIGNMENT = r"""(?<![\w.-])(\w{1,80})="?(?:\$\(|`)|\bread (?:-\w )*(\w+)"""
_SOURCES = {"secretRef": SECRET, "configMapRef": CONFIG_MAP}


def texts_in(obj: Object) -> dict[Path, str]:
    """Returns an object's strings, with a Secret's `data` decoded."""
    return {
        path: text_of_base64(value) if path[0] == "data" and is_secret(obj) else value
        for path, value in scalars(obj)
        if isinstance(value, str)
    }


@holds_values
class WholeInput:
    """All manifests, even those that `-l` leaves out. They are indexed only when first needed."""

    def __init__(self, bodies: Sequence[Object] = (), default_namespace: str = "") -> None:
        self._bodies, self._namespace = bodies, default_namespace

    def holds(self, credential: str) -> bool:
        """Whether a credential is still in the input. A plain word may be there by chance."""
        return stands_out(credential) and credential in self._text

    def needed_keys(self, ref: ObjectRef) -> Iterator[tuple[str, ObjectRef]]:
        """Yields each key of a Secret or ConfigMap that some object needs, with that object."""
        for user in self._users[ref]:
            if pod_spec_path(user):
                reads = (e for e in data_read_by(user) if e.ref == ref and not e.is_optional)
                keys = [key for read in reads for key in read.keys or ()]
            else:  # a custom resource selects a key with `{name: db, key: password}`
                local = (e for e in _maps_in(user) if e.get("namespace") in (None, ref.namespace))
                named = (each for each in local if each.get("name") == ref.name)
                keys = [str(e["key"]) for e in named if "key" in e and not e.get("optional")]
            yield from ((key, ObjectRef.of(user)) for key in sorted(keys))

    def variables_for(self, ref: ObjectRef, body: Object) -> set[str]:
        """Returns the variables that an object or its users set by `env`, `envFrom` or a script."""
        objects = [self._objects.get(ref, body), *self._users[ref]]
        names = {name for each in objects for name in self._variables_of(each)}
        scripts = "\n".join(text for each in objects for text in texts_in(each).values())
        return names | {each[1] or each[2] for each in re.finditer(_ASSIGNMENT, scripts)}

    def _variables_of(self, obj: Object) -> Iterator[str]:
        """Yields each variable that gets a real value from an `env` or `envFrom`, at any depth."""
        values: list[tuple[str, str]] = []
        for node in _maps_in(obj):
            for item in map(as_map, as_list(node.get("envFrom"))):
                for field, kind in _SOURCES.items():
                    data = self._data_of(kind, obj, item.get(field))
                    values += ((f"{item.get('prefix') or ''}{key}", data[key]) for key in data)
            for item in map(as_map, as_list(node.get("env"))):
                # A ConfigMap's key may itself be unfilled. A Secret's would be refused for that.
                selector = as_map(get_at(item, ("valueFrom", "configMapKeyRef")))
                given = self._data_of(CONFIG_MAP, obj, selector).get(str(selector.get("key")))
                value = item.get("value") or given or item.get("valueFrom") or ""
                values.append((str(item.get("name")), str(value)))
        return (name for name, value in values if value and not re.fullmatch(VARIABLE, value))

    def _data_of(self, kind: tuple[str, str], user: Object, reference: Json) -> dict[str, str]:
        ref = ObjectRef(*kind, ObjectRef.of(user).namespace, str(as_map(reference).get("name")))
        texts = texts_in(self._objects.get(ref, {}))
        return {str(at[-1]): text for at, text in texts.items() if at[0] in ("data", "stringData")}

    @cached_property
    def _objects(self) -> dict[ObjectRef, Object]:
        placed = (
            with_metadata(body, namespace=ObjectRef.of(body).namespace or self._namespace)
            for body in self._bodies
        )
        return {ObjectRef.of(body): body for body in placed}

    @cached_property
    def _users(self) -> dict[ObjectRef, list[Object]]:
        users = defaultdict(list)
        for obj in self._objects.values():
            for used in uses_of(obj):
                users[used].append(obj)
        return users

    @cached_property
    def _text(self) -> str:
        return "\n".join(text for body in self._bodies for text in texts_in(body).values())


def _maps_in(node: Json) -> Iterator[Object]:
    if isinstance(node, dict):
        yield node
    for _, child in children(node):
        yield from _maps_in(child)
