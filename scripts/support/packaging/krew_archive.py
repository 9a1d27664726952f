"""Builds a krew archive: a launcher, an interpreter, the plugin and its dependencies."""

import re
import sys
from pathlib import Path

from kubectl_safeapply import __version__
from support.packaging.distributions import write_tar
from support.packaging.files import ROOT, TEMPLATES, Files, under, unzipped
from support.packaging.interpreter import LIBRARY, PROGRAM, interpreter_for
from support.packaging.linking import missing_libraries
from support.packaging.platforms import PLATFORMS
from support.packaging.precompiling import compiled
from support.packaging.wheels import locked_wheels

LAUNCHER = "kubectl-safeapply"
PYTHON = f"python/{PROGRAM}"

_WHERE_THE_SOURCE_IS = (
    b"This archive holds the packages below unmodified, but for being compiled. The source of\n"
    b"each is on PyPI or conda-forge, under the same name and version.\n\n"
)
_LARGEST_ARCHIVE = 50_000_000
_LICENCE = re.compile(r"\.dist-info/(licenses/|LICEN[CS]E|COPYING)")
# What only tests, type checkers and compilers read.
_UNUSED_FILE = re.compile(r"/(tests|benchmarks|__pyinstaller)/|\.(pyi|pxd|pyx|h|hpp)$")


def build_archive(platform: str, wheel: Path, output: Path) -> Path:
    interpreter = interpreter_for(platform)
    ours = {name: data for name, data in unzipped(wheel).items() if ".dist-info/" not in name}
    packages = under("packages", ours | _dependencies(platform))
    files = packages | under("python", interpreter.files)
    if missing := missing_libraries(files):
        sys.exit(f"error: the archive for {platform} lacks {', '.join(missing)}")
    files = compiled(files)
    licences = interpreter.licences | {n: d for n, d in packages.items() if _LICENCE.search(n)}
    files |= {
        LAUNCHER: launcher_for(platform).encode(),
        f"{PYTHON}._pth": f"../{LIBRARY}\n../{LIBRARY}/lib-dynload\n".encode(),
        "start.py": (TEMPLATES / "start.py").read_bytes(),
        "LICENSE": (ROOT / "LICENSE").read_bytes(),
        "THIRD-PARTY-LICENSES": _WHERE_THE_SOURCE_IS
        + b"\n".join(
            f"==> {name} <==\n\n".encode() + data for name, data in sorted(licences.items())
        ),
    }
    path = output / f"{LAUNCHER}-v{__version__}-{platform}.tar.gz"
    if write_tar(path, files, programs=(LAUNCHER, PYTHON)).stat().st_size > _LARGEST_ARCHIVE:
        sys.exit(f"error: {path.name} is over the limit of {_LARGEST_ARCHIVE:,} bytes")
    return path


def launcher_for(platform: str) -> str:
    system = PLATFORMS[platform]
    words = {"LOADER": system.loader, "SYSTEM": system.in_words, "PYTHON": PYTHON}
    return re.sub("@([A-Z]+)@", lambda match: words[match[1]], (TEMPLATES / LAUNCHER).read_text())


def _dependencies(platform: str) -> Files:
    merged: Files = {}
    for wheel in locked_wheels(platform):
        files = unzipped(wheel)
        if not any(map(_LICENCE.search, files)):
            sys.exit(f"error: {wheel.name} holds no licence")
        merged |= {name: data for name, data in files.items() if not _UNUSED_FILE.search(name)}
    return merged
