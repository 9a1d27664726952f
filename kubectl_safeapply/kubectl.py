"""The kubectl that we run for kustomize, templates and OIDC."""

import os


def kubectl_program() -> str:
    """A newer kubectl tells its plugins where it is, as the one on PATH may be another."""
    return os.environ.get("KUBECTL_PATH") or "kubectl"
