"""Installs the real programs that the tests, the demo and the benchmark run, from conda-forge."""

import asyncio
import fcntl
import os
from pathlib import Path

KUBERNETES_VERSION = os.environ.get("KUBERNETES_VERSION", "1.34.3")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubectl-safeapply-dev"


def control_plane_programs() -> Path:
    """The folder that holds etcd, kube-apiserver, kube-controller-manager and kubectl."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return Path(assets)
    pinned = [f"kubernetes-{part} =={KUBERNETES_VERSION}" for part in ("server", "client")]
    return _installed(f"kubernetes-{KUBERNETES_VERSION}", [*pinned, "etcd"])


def companion_programs() -> Path:
    """The folder that holds sops, krew, age and Helm."""
    return _installed("sops-krew-age-helm", ["go-sops", "kubectl-krew", "age", "kubernetes-helm"])


def _installed(name: str, specs: list[str]) -> Path:
    prefix = CACHE / name
    done = prefix / "complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            asyncio.run(_install(specs, prefix))
            done.touch()
    return prefix / "bin"


async def _install(specs: list[str], prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    control_plane_programs()
    companion_programs()
    # Right after an install, rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
