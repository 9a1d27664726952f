"""The kubectl that we run for kustomize, templates and OIDC."""

import os


def kubectl_program() -> str:
    """The kubectl to run: the one that started the plugin if it says so, or else PATH's."""
    return os.environ.get("KUBECTL_PATH") or "kubectl"
