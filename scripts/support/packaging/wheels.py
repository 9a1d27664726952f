"""The dependencies in the krew archives. wheels.lock.json pins each wheel by its checksum."""

import configparser
import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from support.cluster.programs import CACHE
from support.packaging.archive.start import PYTHON_VERSIONS

ROOT = Path(__file__).resolve().parents[3]
LOCK = Path(__file__).with_name("wheels.lock.json")
# By krew's name for a platform, pip's name for the oldest system that the archive runs on.
PLATFORM_TAGS = {
    "linux-amd64": "manylinux2014_x86_64",
    "linux-arm64": "manylinux2014_aarch64",
    "darwin-amd64": "macosx_11_0_x86_64",
    "darwin-arm64": "macosx_11_0_arm64",
}
# RE2 has no wheels for such old systems. It is loaded only to check a custom resource's patterns.
_NEWER_TAGS = {
    "linux-amd64": "manylinux_2_28_x86_64",
    "linux-arm64": "manylinux_2_28_aarch64",
    "darwin-amd64": "macosx_13_0_x86_64",
    "darwin-arm64": "macosx_13_0_arm64",
}
_NEEDS_NEWER_SYSTEM = "google"
_STORE = CACHE / "wheels"
# Only the Python API meets this one, and an archive has no Python API.
_LEFT_OUT = "kubernetes"
_ADDED = [
    "PySocks",  # optional under pip, but nobody can add it to an archive
    "typing-extensions",  # pip judges what older Pythons need by the one that it runs on
]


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

    for version in PYTHON_VERSIONS:
        if names := missing():
            _download(platform, version, ["--no-deps", *_pins(names)])
    if names := missing():
        sys.exit(f"error: pip did not deliver these as {LOCK.name} has them: {', '.join(names)}")
    return [_STORE / name for name in sorted(checksums)]


def update_lock() -> None:
    """Takes the newest versions that the oldest Python can use, so that one copy serves all."""
    oldest, *others = PYTHON_VERSIONS
    lock = {}
    for platform in PLATFORM_TAGS:
        names = _download(platform, oldest, requirements())
        compiled = _pins(name for name in names if "-none-" not in name and "-abi3-" not in name)
        for version in others:
            names += _download(platform, version, ["--no-deps", *compiled])
        lock[platform] = {name: sha256(_STORE / name) for name in sorted(names, key=str.lower)}
    LOCK.write_text(json.dumps(lock, indent=2) + "\n")


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _pins(wheel_names: Iterable[str]) -> list[str]:
    return sorted({"==".join(name.split("-")[:2]) for name in wheel_names})


def _download(platform: str, python_version: str, arguments: list[str]) -> list[str]:
    newer = [each for each in arguments if each.startswith(_NEEDS_NEWER_SYSTEM)]
    others = [each for each in arguments if each not in newer]
    names = _pip_download(_NEWER_TAGS[platform], python_version, newer) if newer else []
    if set(others) - {"--no-deps"}:
        names += _pip_download(PLATFORM_TAGS[platform], python_version, others)
    return names


def _pip_download(tag: str, python_version: str, arguments: list[str]) -> list[str]:
    _STORE.mkdir(parents=True, exist_ok=True)
    target = ["--platform", tag, "--python-version", python_version]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", *target]
    # Files enter the store whole, as another build may be reading it.
    with tempfile.TemporaryDirectory(dir=_STORE) as folder:
        if subprocess.call([*pip, "--dest", folder, *arguments]):
            sys.exit(f"error: could not download wheels for {tag}, Python {python_version}")
        return [path.replace(_STORE / path.name).name for path in list(Path(folder).iterdir())]


if __name__ == "__main__":
    update_lock()
