"""The dependencies in the krew archives. wheels.lock.json pins each wheel by its checksum."""

import configparser
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from support.cluster.programs import CACHE
from support.packaging.files import ROOT, sha256
from support.packaging.platforms import PLATFORMS, PYTHON_VERSION

LOCK = Path(__file__).with_name("wheels.lock.json")
# These have no wheels for the oldest systems. RE2 is loaded only to check a custom resource's
# patterns, and RapidFuzz falls back on its own Python code.
_NEED_NEWER_SYSTEM = ("google", "rapidfuzz")
_STORE = CACHE / "wheels"
# Only the Python API meets this one, and an archive has no Python API.
_LEFT_OUT = "kubernetes"
_ADDED = ["PySocks"]  # optional under pip, but nobody can add it to an archive


def requirements() -> list[str]:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    declared = setup["options"]["install_requires"].strip().splitlines()
    return [each for each in declared if not each.startswith(_LEFT_OUT)] + _ADDED


def locked(platform: str) -> dict[str, str]:
    """File names and their checksums."""
    return json.loads(LOCK.read_text())[platform]


def locked_wheels(platform: str) -> list[Path]:
    checksums = locked(platform)

    def missing() -> list[str]:
        return [
            name
            for name, expected in checksums.items()
            if not (_STORE / name).exists() or sha256(_STORE / name) != expected
        ]

    if names := missing():
        _download(platform, ["==".join(name.split("-")[:2]) for name in names], "--no-deps")
    if names := missing():
        sys.exit(f"error: pip did not deliver these as {LOCK.name} has them: {', '.join(names)}")
    return [_STORE / name for name in sorted(checksums)]


def update_lock() -> None:
    lock = {}
    for platform in PLATFORMS:
        names = sorted(_download(platform, requirements()), key=str.lower)
        lock[platform] = {name: sha256(_STORE / name) for name in names}
    LOCK.write_text(json.dumps(lock, indent=2) + "\n")


def _download(platform: str, wanted: list[str], *options: str) -> list[str]:
    newer = [each for each in wanted if each.startswith(_NEED_NEWER_SYSTEM)]
    groups = ([each for each in wanted if each not in newer], newer)
    return [
        name
        for tag, group in zip(PLATFORMS[platform].wheel_tags, groups, strict=True)
        for name in (_pip_download(tag, [*options, *group]) if group else [])
    ]


def _pip_download(tag: str, arguments: list[str]) -> list[str]:
    _STORE.mkdir(parents=True, exist_ok=True)
    target = ["--platform", tag, "--python-version", PYTHON_VERSION]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", *target]
    # Files enter the store whole, as another build may be reading it.
    with tempfile.TemporaryDirectory(dir=_STORE) as folder:
        if subprocess.call([*pip, "--dest", folder, *arguments]):
            sys.exit(f"error: could not download wheels for {tag}")
        return [path.replace(_STORE / path.name).name for path in list(Path(folder).iterdir())]


if __name__ == "__main__":
    update_lock()
