"""Builds the wheel and the sdist. The same source gives the same bytes."""

import gzip
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Collection
from pathlib import Path

from support.packaging.files import ROOT, Files

_SOURCES = ("LICENSE", "README.md", "pyproject.toml", "setup.cfg")
_PACKAGE = "kubectl_safeapply"
_TIMESTAMP = 315532800  # 1980, the earliest that a wheel can hold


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
        return Path(shutil.copy(wheel, output)), write_tar(output / sdist.name, files)


def write_tar(path: Path, files: Files, programs: Collection[str] = ()) -> Path:
    with (
        gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as tar,
    ):
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), _TIMESTAMP
            entry.mode = 0o755 if name in programs else 0o644
            tar.addfile(entry, io.BytesIO(data))
    return path
