"""Compiles the modules named on standard input. The build runs this on an archive's Python."""

import py_compile
import sys

# krew does not restore the times of files, so the bytecode must not depend on them.
for path in sys.stdin.read().splitlines():
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(path, f"{path}c", doraise=True, invalidation_mode=mode)
