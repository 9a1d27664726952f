"""Finds the source file of each object that kustomize has built, for messages."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Sequence
from functools import cache, partial

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.objects import ObjectRef, annotations
from kubectl_safeapply.manifests.documents import Refusal
from kubectl_safeapply.manifests.kustomization_files import text_of
from kubectl_safeapply.manifests.kustomize import build, shown_name
from kubectl_safeapply.manifests.parsed_file import ParsedFile, decode


class Origins:
    """The source files of a build's objects. Finding them takes a second build, on first use."""

    def __init__(self, directory: str, flags: Sequence[str]) -> None:
        self.build_name = f"(kubectl kustomize {shown_name(directory)})"
        self.files = cache(partial(_files_by_object, directory, flags))

    def place_of(self, ref: ObjectRef) -> str:
        """Returns the object's source file, if it is known, followed by the name of the build."""
        return f"{self.files().get(ref, '')} {self.build_name}".strip()


def _files_by_object(directory: str, flags: Sequence[str]) -> dict[ObjectRef, str]:
    """Returns each object's local source file, by building again with `originAnnotations`."""
    import tempfile

    found = {}
    with contextlib.suppress(OSError, ValueError, Refusal), tempfile.TemporaryDirectory() as folder:
        folder = os.path.realpath(folder)
        relative = os.path.relpath(os.path.realpath(directory, strict=True), folder)
        with open(os.path.join(folder, "kustomization.yaml"), "w") as file:
            json.dump({"resources": [relative], "buildMetadata": ["originAnnotations"]}, file)
        text = decode(build(folder, flags, lambda _warning: None), directory)
        for obj, _line in ParsedFile(text, directory, lambda _warning: None).documents:
            origin = str(annotations(obj).get("config.kubernetes.io/origin"))
            path = re.search(r"(?m)^(?:path|configuredIn): (.+)", origin)
            if path and not re.search(r"(?m)^repo:", origin):
                found[ObjectRef.of(obj)] = printable(os.path.relpath(os.path.join(folder, path[1])))
    return found


def find_text(directory: str, defined_at: str, wanted: str, _earlier: int) -> str | None:
    """Returns the source file:line of `wanted`, a value in kustomize's output, or None.

    `defined_at` is the object's file:line. Searches the files in `directory` first, and then the
    files next to the object's file.
    """
    origin = defined_at.rpartition(":")[0]
    spellings = [each for each in (wanted, text_of_base64(wanted).strip()) if each]
    alone = "|".join(rf"(?<![\w-]){re.escape(each.splitlines()[0])}(?![\w-])" for each in spellings)
    for folder in (directory, os.path.dirname(origin) or os.curdir) if spellings else ():
        for path, text in _texts_in(folder).items():
            if found := re.search(alone, text):
                line = text.count("\n", 0, found.start()) + 1
                return f"{printable(path)}:{line}"
    return None


@cache
def _texts_in(folder: str) -> dict[str, str]:
    paths = sorted(filter(os.path.isfile, glob.glob(os.path.join(glob.escape(folder), "*"))))
    return {os.path.normpath(path): text_of(path) for path in paths}
