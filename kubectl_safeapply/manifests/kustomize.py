"""Builds the directory of `-k` by running `kubectl kustomize`.

kustomize's errors quote literals, patches and lines of env files, so they are never printed. We
print only a file name, a line number, and our own explanation of any phrase that we recognize.
"""

import os
import re
from collections.abc import Sequence

from kubectl_safeapply.errors import printable
from kubectl_safeapply.manifests import programs, urls
from kubectl_safeapply.manifests.documents import Refusal, Warn

# The first phrase found decides, so the specific ones come first.
_CAUSES = {
    "is not in or below": "a file lies outside the kustomization's folder; see --load-restrictor",
    "cycle detected": "the kustomizations include each other",
    "already registered id": "two resources have the same kind, name and namespace",
    "behavior must be merge or replace": "a generator repeats a name; set its behavior",
    "cannot merge or replace": "a generator's behavior needs an object that does not exist",
    "invalid literal source": "a generator's literal is not KEY=VALUE",
    "repeats the key `sops_": "a generator has two encrypted env files; join them into one",
    "illegally repeats the key": "a generator has the same key twice",
    "invalid utf8": "a generator's env file is not UTF-8",
    "unknown field": "the kustomization file has an unknown field",
    "cannot unmarshal": "a field has the wrong type",
    "already defined": "a map has the same key twice",
    "yaml: line": "invalid YAML",
    "MalformedYAMLError": "invalid YAML",
    "converting YAML to JSON": "invalid YAML",
    "missing metadata.name": "a resource has no metadata.name",
    "missing Resource metadata": "a document is no object, as when sops has encrypted a file that "
    "ends in ---; remove that line, and encrypt the file again",
    "missing kind": "a resource has no kind",
    "failed to find unique target": "a patch matches no resource, or more than one",
    "no resource matches": "a patch matches no resource",
    "unable to parse SM or JSON patch": "a patch is malformed",
    "operation does not apply": "a JSON patch names a path that does not exist",
    "unknown shorthand flag: 'c'": "this kubectl can't run Helm 4; name a Helm 3 in --helm-command",
    "--enable-helm": "Helm charts need --enable-helm",
    "external plugins disabled": "plugins need --enable-alpha-plugins",
    "unable to find one of": "a directory has no kustomization.yaml",
    "multiple kustomization files": "a directory has more than one kustomization file",
    "kustomization.yaml is empty": "the kustomization file is empty",
    "git fetch": "a remote base can't be fetched",
    "no such file or directory": "a file or directory that it names does not exist",
}
_LINE = re.compile(r"yaml: (?:unmarshal errors:\s+)?line (\d{1,6}):")
_RESOURCE = re.compile(r"accumulating resources from '([\w./-]+\.(?:ya?ml|json))'")
_DEPRECATED = re.compile(
    r"^# Warning: '(bases|commonLabels|imageTags|patchesJson6902|patchesStrategicMerge|vars)' is",
    re.MULTILINE,
)


def build(directory: str, flags: Sequence[str], warn: Warn) -> bytes:
    shown = shown_name(directory)
    if not directory:
        raise Refusal("-k", "the directory's name is empty; check for an unset variable")
    if os.path.isfile(directory):
        raise Refusal(shown, "is a file; give -k the directory that holds kustomization.yaml")
    command = ["kubectl", "kustomize", *flags, "--", directory]
    done = programs.run(command, shown, purpose="-k")
    see_more = "run `kubectl kustomize` on it for the full text, which may quote secrets"
    if done.code:
        raise Refusal(shown, f"kustomize failed{_explain(done.stderr)}; {see_more}")
    deprecated = _DEPRECATED.findall(done.stderr)
    for field in dict.fromkeys(deprecated):
        warn(f"{shown}: the kustomization field {field} is deprecated; run `kustomize edit fix`")
    if len(done.stderr.strip().splitlines()) > len(deprecated):
        warn(f"{shown}: kustomize gave a warning; {see_more}")
    return done.output


def shown_name(directory: str) -> str:
    """Returns the directory or remote address for messages, without credentials or query."""
    if os.path.exists(directory):
        return printable(directory)
    if "://" in directory:
        return urls.source_name(directory)
    return printable(directory.partition("?")[0].rpartition("@")[2])


def _explain(stderr: str) -> str:
    cause = next((why for phrase, why in _CAUSES.items() if phrase in stderr), None)
    place = _RESOURCE.findall(stderr)[-1:]
    place += [f"line {line}" for line in _LINE.findall(stderr)[:1]]
    return (f" at {', '.join(place)}" if place else "") + (f": {cause}" if cause else "")
