"""The file in which an object of a kustomization is defined, for messages."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Sequence

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.objects import ObjectRef, annotations
from kubectl_safeapply.manifests.documents import Refusal
from kubectl_safeapply.manifests.kustomize import build, source_name
from kubectl_safeapply.manifests.parsed_file import ParsedFile, decode


def place_of(ref: ObjectRef, directory: str, origins: Callable[[], dict[ObjectRef, str]]) -> str:
    """A line of kustomize's output would help nobody, so this names the object's own file."""
    return f"{origins().get(ref, '')} {source_name(directory)}".strip()


def origins(directory: str, flags: Sequence[str]) -> dict[ObjectRef, str]:
    """kustomize tells the files only in a second build, of a kustomization that asks for them."""
    found = {}
    with contextlib.suppress(OSError, ValueError, Refusal), tempfile.TemporaryDirectory() as folder:
        folder = os.path.realpath(folder)
        way = os.path.relpath(os.path.realpath(directory, strict=True), folder)
        with open(os.path.join(folder, "kustomization.yaml"), "w") as file:
            json.dump({"resources": [way], "buildMetadata": ["originAnnotations"]}, file)
        text = decode(build(folder, flags, lambda _warning: None), directory)
        for obj, _line in ParsedFile(text, directory, lambda _warning: None).documents:
            origin = str(annotations(obj).get("config.kubernetes.io/origin"))
            path = re.search(r"(?m)^(?:path|configuredIn): (.+)", origin)
            if path and not re.search(r"(?m)^repo:", origin):
                found[ObjectRef.of(obj)] = printable(os.path.relpath(os.path.join(folder, path[1])))
    return found
