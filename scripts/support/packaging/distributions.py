"""Builds the wheel, the sdist and the krew archives. The same source gives the same bytes."""

import gzip
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from kubectl_safeapply import __version__
from support.packaging.wheels import ROOT, locked_wheels

Files = dict[str, bytes]

_SOURCES = ("LICENSE", "README.md", "pyproject.toml", "setup.cfg")
_PACKAGE = "kubectl_safeapply"
_LAUNCHER = "kubectl-safeapply"
_TIMESTAMP = 315532800  # 1980, the earliest that a wheel can hold
_LARGEST_ARCHIVE = 30_000_000
_LICENCE = re.compile(r"\.dist-info/(licenses/|LICEN[CS]E|COPYING)")


def build_wheel_and_sdist(output: Path) -> tuple[Path, Path]:
    with tempfile.TemporaryDirectory() as folder:
        # In the checkout, setuptools would pick up what earlier builds left there.
        source, built = Path(folder, "source"), Path(folder, "built")
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / _PACKAGE, source / _PACKAGE, ignore=ignored)
        for name in _SOURCES:
            shutil.copy(ROOT / name, source)
        for path in source.rglob("*"):  # a wheel keeps the modes, which follow the user's umask
            path.chmod(0o755 if path.is_dir() else 0o644)
        done = subprocess.run(
            [sys.executable, "-m", "build", "--no-isolation", "--outdir", built, source],
            env=os.environ | {"SOURCE_DATE_EPOCH": str(_TIMESTAMP)},
            umask=0o022,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{done.stdout}error: could not build the wheel")
        (wheel,), (sdist,) = built.glob("*.whl"), built.glob("*.tar.gz")
        # setuptools writes the time and the builder's name into an sdist.
        with tarfile.open(sdist) as tar:
            files = {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
        return Path(shutil.copy(wheel, output)), _write_tar(output / sdist.name, files)


def build_archive(platform: str, wheel: Path, output: Path) -> Path:
    """It holds no bytecode, which only each Python version can write for itself."""
    ours = {name: data for name, data in _unzipped(wheel).items() if ".dist-info/" not in name}
    library = ours | _dependencies(platform)
    library["start.py"] = (ROOT / "scripts/support/packaging/archive/start.py").read_bytes()
    files = {f"lib/{name}": data for name, data in library.items()}
    files[_LAUNCHER] = (ROOT / "scripts/support/packaging/archive" / _LAUNCHER).read_bytes()
    files["LICENSE"] = (ROOT / "LICENSE").read_bytes()
    files["THIRD-PARTY-LICENSES"] = b"\n".join(
        f"==> {name} <==\n\n".encode() + data
        for name, data in sorted(files.items())
        if _LICENCE.search(name)
    )
    archive = _write_tar(output / f"{_LAUNCHER}-v{__version__}-{platform}.tar.gz", files)
    if archive.stat().st_size >= _LARGEST_ARCHIVE:
        sys.exit(f"error: {archive.name} is over the limit of {_LARGEST_ARCHIVE:,} bytes")
    return archive


def _dependencies(platform: str) -> Files:
    """A compiled module's name holds its Python version, so all versions share one folder."""
    merged: Files = {}
    for wheel in locked_wheels(platform):
        files = _unzipped(wheel)
        if not any(map(_LICENCE.search, files)):
            sys.exit(f"error: {wheel.name} holds no licence")
        for name, data in files.items():
            if merged.setdefault(name, data) != data and ".dist-info/" not in name:
                sys.exit(f"error: {wheel.name} and another wheel differ in {name}")
    return merged


def _unzipped(wheel: Path) -> Files:
    with zipfile.ZipFile(wheel) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist() if not name.endswith("/")}


def _write_tar(path: Path, files: Files) -> Path:
    with (
        gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as tar,
    ):
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), _TIMESTAMP
            entry.mode = 0o755 if name == _LAUNCHER else 0o644
            tar.addfile(entry, io.BytesIO(data))
    return path
