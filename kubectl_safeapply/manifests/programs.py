"""Runs programs such as kustomize and sops, and keeps their output in memory."""

from typing import Any, NamedTuple

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kubectl import run_kubectl
from kubectl_safeapply.manifests import limits
from kubectl_safeapply.manifests.documents import Refusal


@holds_values
class Finished(NamedTuple):
    code: int
    output: bytes
    stderr: str  # never print this, because it can quote secrets


class MissingProgram(Refusal):
    pass


def run(
    command: list[str], source: str, *, purpose: str, stdin: bytes = b"", has_terminal: bool = True
) -> Finished:
    """Runs a program, without checking its exit code. `source` and `purpose` are for messages."""
    import subprocess

    try:
        settings: dict[str, Any] = {"input": stdin, "start_new_session": not has_terminal}
        if command[0] == "kubectl":
            done = run_kubectl(command[1:], **settings)
        else:
            done = subprocess.run(command, capture_output=True, **settings)
    except FileNotFoundError:
        why = f"{purpose} needs the program {command[0]}; install it on your PATH"
        raise MissingProgram(source, why) from None
    except OSError as error:
        raise Refusal(source, f"could not run {command[0]}: {error.strerror}") from None
    if len(done.stdout) > limits.MAX_BYTES:
        raise Refusal(source, limits.TOO_LARGE)
    return Finished(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
