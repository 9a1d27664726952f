"""Runs the real kubectl, which the plugin needs for kustomize, output templates and OIDC."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import subprocess

# Default flags in the user's kuberc could break the kubectl commands that the plugin runs.
WITHOUT_KUBERC = {"KUBERC": "off"}


def kubectl_program() -> str:
    """Returns KUBECTL_PATH, which kubectl sets for its plugins, or else just `kubectl`."""
    return os.environ.get("KUBECTL_PATH") or "kubectl"


def run_kubectl(args: Sequence[str], **settings: Any) -> "subprocess.CompletedProcess[Any]":
    """Runs kubectl and captures its output. `settings` are passed on to `subprocess.run`."""
    import subprocess

    # KUBECTL_PATH may name a file such as k3s, which acts as kubectl only if called by that name.
    return subprocess.run(
        ["kubectl", *args], executable=kubectl_program(), capture_output=True, **settings
    )
