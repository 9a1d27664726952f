"""The Python in a krew archive: the part of conda-forge's that the plugin uses, unmodified."""

import functools
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from support.packaging.conda_packages import unpack_locked
from support.packaging.files import Files, read_folder, under
from support.packaging.linking import is_binary, libraries_of
from support.packaging.platforms import PYTHON_VERSION

PROGRAM = f"bin/python{PYTHON_VERSION}"
LIBRARY = f"lib/python{PYTHON_VERSION}"
# Modules of the standard library that neither the plugin nor its dependencies need. On macOS,
# truststore needs plistlib and so xml. Some locales need the codecs for East Asia.
_UNUSED_MODULES = """
    __hello__ __phello__ _aix* _android* _asyncio _bz2 _ctypes_test _curses* _dbm _elementtree _gdbm
    _interp* _ios* _lsprof _lzma _multiprocessing _posixshmem _pydatetime _pydecimal _pyio _pyrepl
    _remote* _sqlite3 _statistics _test* _tkinter _uuid _xx* _zoneinfo _zstd antigravity asyncio bdb
    cProfile cmath cmd code compileall concurrent config-* curses dbm doctest ensurepip ftplib
    idlelib imaplib mailbox modulefinder multiprocessing optparse pdb pickletools poplib profile
    pstats pyclbr pydoc* readline site-packages smtplib sqlite3 statistics syslog tabnanny test this
    timeit tkinter tomllib trace turtle* unittest venv wave webbrowser wsgiref xmlrpc xx* zipapp
    zoneinfo
"""


class Interpreter(NamedTuple):
    files: Files
    licences: Files


@functools.cache
def interpreter_for(platform: str) -> Interpreter:
    offered: Files = {}
    licences: Files = {}
    with tempfile.TemporaryDirectory() as folder:
        for package in unpack_locked(platform, Path(folder)):
            found = read_folder(package / "info/licenses")
            if not found:
                sys.exit(f"error: {package.name} holds no licence")
            licences |= under(package.name, found)
            for pattern in (PROGRAM, "lib/*", f"{LIBRARY}/**/*"):
                offered |= read_folder(package, pattern)
    files = {name: data for name, data in offered.items() if name == PROGRAM or _is_used(name)}
    pending = [name for name, data in files.items() if is_binary(data)]
    for name in pending:
        for _, places in libraries_of(name, files[name]):
            for place in (set(places) & offered.keys()) - files.keys():
                files[place] = offered[place]
                pending.append(place)
    return Interpreter(files, licences)


def _is_used(name: str) -> bool:
    if not name.startswith(f"{LIBRARY}/") or not name.endswith((".py", ".so")):
        return False
    path = name.removeprefix(f"{LIBRARY}/").removeprefix("lib-dynload/")
    module = path.partition("/")[0].partition(".")[0]
    return not any(fnmatchcase(module, pattern) for pattern in _UNUSED_MODULES.split())
