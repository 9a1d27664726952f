"""Builds the archive for this machine, and installs it with `kubectl krew`. KREW_ROOT holds."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.packaging.platforms import PLATFORMS, this_platform
from support.packaging.releasing import release


def _krew(*arguments: str | Path) -> None:
    # With no check for a newer krew, and a manifest of its own, krew needs no network.
    environment = os.environ | {"KREW_NO_UPGRADE_CHECK": "1"}
    if code := subprocess.call(["kubectl", "krew", *arguments], env=environment):
        sys.exit(code)


def main() -> None:
    argparse.ArgumentParser("scripts/krew-install", description=__doc__).parse_args()
    if this_platform() not in PLATFORMS:
        sys.exit(f"error: there is no archive for {this_platform()}; install with pip")
    for program in ("kubectl", "kubectl-krew"):
        if not shutil.which(program):
            sys.exit(f"error: {program} is not on your PATH; install it, or install with pip")
    krew_root = Path(os.environ.get("KREW_ROOT") or Path.home() / ".krew")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive, manifest, *_ = release(folder, folder.as_uri(), [this_platform()])
        # krew would keep the old build, and report success.
        if (krew_root / "receipts" / manifest.name).exists():
            _krew("uninstall", manifest.stem)
        _krew("install", "--manifest", manifest, "--archive", archive)


if __name__ == "__main__":
    main()
