"""Checks a kustomization's source files for mistakes that can't be seen in its output.

kustomize drops blank fields when it patches, and mixes clear values with encrypted ones. Only local
files are checked, and not remote bases.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, is_secret, metadata
from kubectl_safeapply.kube.paths import Object, Path, as_map, get_at, same_field, scalars
from kubectl_safeapply.manifests import files, sops
from kubectl_safeapply.manifests.documents import Refusal
from kubectl_safeapply.manifests.manifest import Manifest, unchecked_manifests
from kubectl_safeapply.manifests.parsed_file import ParsedFile, decode
from kubectl_safeapply.predict.validation import Problem

_Role = Literal["resource", "patch", "env file", "file of a ConfigMap"]

_NOT_ENCRYPTED = (
    "is not encrypted, so sops refuses the file; take it out, add it again with `sops edit`, and "
    "change its value if it was committed"
)
_IS_DROPPED = (
    "is dropped by kustomize, as a generator with `behavior: merge` keeps only `data`; "
    "add the generator's keys with a patch"
)


@holds_values
class _Source(NamedTuple):
    role: _Role
    name: str  # for messages
    text: str

    def manifests(self) -> list[Manifest]:
        """Returns the file's objects, or [] if we can't parse it, as kustomize is more lenient."""
        with contextlib.suppress(Refusal):
            file = ParsedFile(self.text, self.name, lambda _warning: None)
            return list(file.all_manifests(unchecked_manifests))
        return []


class KustomizationFiles:
    """The files that a kustomization names, and those of its bases and components."""

    def __init__(self, directory: str) -> None:
        self._sources: list[_Source] = []
        self._secret_generators: list[Object] = []
        self._visited: set[str] = set()
        self._visit(directory)

    def _visit(self, directory: str) -> None:
        own = files.kustomization_in(directory)
        if not own or os.path.realpath(own) in self._visited:
            return
        self._visited.add(os.path.realpath(own))
        for settings in _Source("resource", own, text_of(own)).manifests():
            self._read_settings(settings.body, own)

    def _read_settings(self, settings: Object, kustomization: str) -> None:
        for at, value in scalars(settings):
            if (at[0], *at[2:]) == ("secretGenerator", "name"):
                self._secret_generators.append(get_at(settings, at[:2]))
            elif at[0] in ("generators", "transformers"):
                path = os.path.join(os.path.dirname(kustomization), str(value))
                text = text_of(path) if os.path.isfile(path) else str(value)
                for plugin in _Source("resource", kustomization, text).manifests():
                    self._read_settings(_as_settings(plugin.body), kustomization)
            elif role := _role_of(at):
                self._add(role, str(value), kustomization)

    def _add(self, role: _Role, entry: str, kustomization: str) -> None:
        name = entry.rpartition("=")[2] if role == "file of a ConfigMap" else entry
        path = os.path.normpath(os.path.join(os.path.dirname(kustomization), name))
        if os.path.isdir(path):
            self._visit(path)
        elif os.path.isfile(path):
            self._sources.append(_Source(role, printable(path), text_of(path)))
        elif role == "patch":  # an inline patch
            self._sources.append(_Source(role, printable(kustomization), entry))

    def is_file_of_a_config_map(self, text: str) -> bool:
        wanted = ("file of a ConfigMap", text.lstrip("\ufeff"))
        return any((each.role, each.text) == wanted for each in self._sources)

    def is_blank_at(self, built: Object, path: Path) -> bool:
        """Whether a built object's field is blank in any file that may set it."""
        built_ref = ObjectRef.of(built)
        return any(
            # In a patch, `key: null` deletes the key on purpose, so only a bare `key:` is blank.
            # Don't compare a patch's name with the object's, as its `target` can select any object.
            manifest.is_blank_at(at)
            if role == "patch"
            else ref.name in built_ref.name and manifest.is_blank(at)
            for role, ref, manifest in self._objects
            if ref.kind == built_ref.kind and (at := same_field(path, built, manifest.body))
        )

    def dropped_blanks(self, built: Object) -> Iterator[tuple[str, str]]:
        """Yields (section, key) for each data key that is blank in a file, and not in `built`."""
        for (_, _, manifest), section in product(self._objects, ("data", "stringData")):
            for key in as_map(manifest.body.get(section)).keys() - _keys_of(built):
                if manifest.is_blank((section, key)) and self.is_blank_at(built, (section, key)):
                    yield section, key

    @cached_property
    def _objects(self) -> list[tuple[_Role, ObjectRef, Manifest]]:
        return [
            (source.role, ObjectRef(*map(str, ObjectRef.of(manifest.body))), manifest)
            for source in self._sources
            if source.role in ("resource", "patch")
            for manifest in source.manifests()
        ]

    def refuse_dropped_values(self, built: Sequence[Manifest]) -> None:
        """Raises an error if a generator's `behavior: merge` dropped a Secret's `stringData`."""
        generators = [(str(each["name"]), each.get("behavior")) for each in self._secret_generators]
        merged = [name for name, behavior in generators if behavior == "merge"]
        if not merged:
            return
        sources = [(ref.name, each) for _, ref, each in self._objects if is_secret(each.body)]
        names = [name for name, _ in sources] + [
            name for name, how in generators if how in (None, "create")
        ]
        for result in (each.body for each in built if is_secret(each.body)):
            # kustomize may add a prefix and a suffix. So a Secret's original name is taken to be
            # the longest name in the files that its built name contains.
            contained = (name for name in names if name in ObjectRef.of(result).name)
            original = max(contained, key=len, default=None)
            for name, source in sources:
                is_merged = name == original and any(name in each for each in merged)
                if is_merged and as_map(source.body.get("stringData")).keys() - _keys_of(result):
                    raise Refusal(source.where(("stringData",)), f"stringData {_IS_DROPPED}")

    def refuse_clear_values(self) -> None:
        """Raises an error if a clear value was added to an encrypted file. Decrypts nothing."""
        for source in (each for each in self._sources if sops.PREFIX in each.text):
            for place, problem in _clear_values_in(source):
                raise Refusal(place, str(problem))


def _as_settings(plugin: Object) -> Object:
    """Translates a built-in plugin's configuration into the equivalent kustomization fields."""
    named = [plugin | {"name": metadata(plugin).get("name")}]
    by_kind: dict[str, Object] = {
        "SecretGenerator": {"secretGenerator": named},
        "ConfigMapGenerator": {"configMapGenerator": named},
        "PatchTransformer": {"patches": named},
        "PatchStrategicMergeTransformer": {
            "patchesStrategicMerge": [plugin.get("paths"), plugin.get("patches")]
        },
    }
    return by_kind.get(str(plugin.get("kind")), {})


def _role_of(at: Path) -> _Role | None:
    if at[0] in ("resources", "bases", "components"):
        return "resource"
    if at[0] == "patchesStrategicMerge" or (
        at[0] == "patches" and at[2:] in (("path",), ("patch",))
    ):
        return "patch"
    if at[0] in ("secretGenerator", "configMapGenerator") and at[2:3] in (("env",), ("envs",)):
        return "env file"
    return "file of a ConfigMap" if (at[0], *at[2:3]) == ("configMapGenerator", "files") else None


def _keys_of(secret: Object) -> set[str]:
    return {*as_map(secret.get("data")), *as_map(secret.get("stringData"))}


def _clear_values_in(source: _Source) -> Iterator[tuple[str, Problem]]:
    if source.role == "env file":
        lines = dict(re.findall(r"(?m)^[ \t]*([\w.-]+)=(.*?)\r?$", source.text))
        settings = {key[5:]: value for key, value in lines.items() if key.startswith("sops_")}
        values = {key: value for key, value in lines.items() if not key.startswith("sops_")}
        for at in sops.wrongly_unencrypted(values | {"sops": settings}):
            # A stray line of base64 that ends in `==` parses as a key with the value `=`. That key
            # may be secret, so keep it out of the message.
            yield source.name, Problem(at, _NOT_ENCRYPTED, hides_key=get_at(values, at) == "=")
    elif source.role != "file of a ConfigMap":
        for manifest in source.manifests():
            for at in sops.wrongly_unencrypted(manifest.body):
                yield manifest.where(at), Problem(at, _NOT_ENCRYPTED)


def text_of(path: str) -> str:
    """Returns a file's text, or "" if it can't be read or decoded."""
    with contextlib.suppress(Refusal):
        return decode(files.read_file(path), path)
    return ""
