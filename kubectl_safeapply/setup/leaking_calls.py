"""Refuses calls through the shim in which kubectl would copy values into annotations."""

import contextlib
import os
import re
import stat
from collections.abc import Sequence

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import CHANGE_CAUSE, RECORD
from kubectl_safeapply.kube.objects import annotations
from kubectl_safeapply.manifests.built import read_built_export
from kubectl_safeapply.manifests.rules_file import load_rules
from kubectl_safeapply.manifests.sources import file_names, read_export
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge

_DESCRIPTOR = r"-|/dev/stdin|/(?:dev|proc/self)/fd/(\d+)"


def refuse_recorded_credentials(command_line: str, *, may_be_secret: bool) -> None:
    """Raises an error if `audit` would find a credential in the command that `--record` stores."""
    # The search takes the text "data" in a patch for a Secret's `data` key. Shorten "metadata", so
    # that a patch to labels or annotations is not mistaken for one.
    cause = {"annotations": {CHANGE_CAUSE: command_line.replace("metadata", "meta")}}
    obj = {"apiVersion": "v1", "kind": "Secret" if may_be_secret else "Pod", "metadata": cause}
    if Findings.of_live(obj, Knowledge(rules=load_rules(None, _ignore))).leaks():
        raise InputError(
            f"--record would copy a credential from this command line into {CHANGE_CAUSE}; "
            "pass --record=false"
        )


def refuse_exports(
    command: str, filenames: Sequence[str], kustomization: str, *, recursive: bool
) -> None:
    """Raises an error if an object for `create` or `replace` has a last-applied annotation.

    kubectl would update that annotation with the whole object, values included.
    """
    piped = _drain_pipes(file_names(filenames))
    _refill(piped)
    if kustomization:
        manifests = read_built_export(kustomization, [], _ignore)
    else:
        manifests = read_export(filenames, recursive=recursive, warn=_ignore)
    for manifest in manifests:
        if annotations(manifest.body).get(RECORD):
            raise InputError(
                f"{manifest.where()}: the object has the last-applied annotation, into which "
                f"`kubectl {command}` would copy all values; use `kubectl apply`, or take the "
                "annotation out"
            )
    _refill(piped)


def _drain_pipes(names: Sequence[str]) -> dict[int, bytes]:
    """Returns the contents of stdin and /dev/fd inputs, by descriptor. Refuses a named pipe."""
    piped = {}
    for name in names:
        with contextlib.suppress(OSError):  # `read_export` reports the error later
            if descriptor := re.fullmatch(_DESCRIPTOR, name):
                with open(int(descriptor[1] or 0), "rb", closefd=False) as stream:
                    piped[stream.fileno()] = stream.read()
            elif stat.S_ISFIFO(os.stat(name).st_mode):
                raise InputError("the shim must look into a named pipe first; pipe it to `-f -`")
    return piped


def _refill(piped: dict[int, bytes]) -> None:
    """Lets the inputs that `_drain_pipes` consumed be read again, from the same descriptors.

    Each becomes a new pipe that a child process fills, so that no value is written to disk.
    """
    for descriptor, content in piped.items():
        reading, writing = os.pipe()
        if os.fork() == 0:
            with contextlib.suppress(BaseException), open(writing, "wb") as stream:
                os.close(reading)
                stream.write(content)
            os._exit(0)
        os.dup2(reading, descriptor)
        os.close(reading)
        os.close(writing)


def _ignore(_warning: str) -> None:
    """Drops a warning from our manifest reader: we only check the input, and kubectl uses it."""
