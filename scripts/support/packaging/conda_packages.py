"""CPython and its libraries from conda-forge. conda.lock.json pins each by its checksum."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.package_streaming import download_to_path, extract

from support.cluster.programs import CACHE
from support.packaging.files import sha256
from support.packaging.platforms import PLATFORMS, PYTHON_VERSION

LOCK = Path(__file__).with_name("conda.lock.json")
_CHANNEL = "conda-forge"
_STORE = CACHE / "conda"
# The others that Python depends on serve modules that the archive leaves out.
_USED = ("python", "openssl", "libexpat", "libffi", "libmpdec", "libzlib")


def locked(platform: str) -> dict[str, str]:
    """File names and their checksums."""
    return json.loads(LOCK.read_text())[platform]


def unpack_locked(platform: str, folder: Path) -> list[Path]:
    """Each package in a folder of its own. Unlike an install, this changes no file."""
    folders = []
    for name, checksum in locked(platform).items():
        package = _STORE / PLATFORMS[platform].conda_name / name
        if not package.exists() or sha256(package) != checksum:
            _download(package)
        if sha256(package) != checksum:
            sys.exit(f"error: {_CHANNEL} did not deliver {name} as {LOCK.name} has it")
        folders.append(folder / package.stem)
        extract(package, folders[-1])
    return folders


def update_lock() -> None:
    lock = {platform: asyncio.run(_newest(platform)) for platform in PLATFORMS}
    LOCK.write_text(json.dumps(lock, indent=2) + "\n")


async def _newest(platform: str) -> dict[str, str]:
    conda_name, oldest_system, *_ = PLATFORMS[platform]
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (oldest_system, ("__unix", "0"))
    ]
    # The build's name rules out the free-threaded variant.
    python = f"python {PYTHON_VERSION}.* *_cp{PYTHON_VERSION.replace('.', '')}"
    records = await rattler.solve(
        [_CHANNEL], [python], platforms=[conda_name, "noarch"], virtual_packages=system
    )
    used = [record for record in records if record.name.normalized in _USED]
    return dict(sorted((record.file_name, record.sha256.hex()) for record in used))


def _download(package: Path) -> None:
    url = f"{rattler.Channel(_CHANNEL).base_url}{package.parent.name}/{package.name}"
    package.parent.mkdir(parents=True, exist_ok=True)
    # Files enter the store whole, as another build may be reading it.
    with tempfile.TemporaryDirectory(dir=_STORE) as folder:
        asyncio.run(download_to_path(rattler.Client(), url, Path(folder, package.name)))
        Path(folder, package.name).replace(package)


if __name__ == "__main__":
    update_lock()
