"""Runs the plugin from a krew archive, on this Python or on one that fits.

It must still run on Python 3.6, to say that that is too old.
"""

import os
import sys

PYTHON_VERSIONS = ("3.10", "3.11", "3.12", "3.13")
_LIBRARY = os.path.dirname(os.path.abspath(__file__))
# audit, diff and drift exit with 1 for a finding, so that must not mean "could not start".
_CANNOT_START = 2


def main() -> None:
    if not _fits():
        _hand_over()
        print(f"error: {_complaint()}", file=sys.stderr)
        sys.exit(_CANNOT_START)
    from kubectl_safeapply.cli.main import main as run_plugin

    run_plugin()


def _fits() -> bool:
    """One compiled module tries the version, the processor and the C library at once."""
    try:
        import _cffi_backend  # noqa: F401
    except ImportError:
        return False
    return True


def _hand_over() -> None:
    """Returns only if there is no Python that fits."""
    import shutil
    import subprocess

    prelude = "import sys; sys.path.append(sys.argv.pop(1)); import start; "
    for version in reversed(PYTHON_VERSIONS):
        python = shutil.which(f"python{version}")
        if not python:
            continue
        # Being on PATH is not enough: version managers put a stub there for every version.
        probe = [python, "-IS", "-c", prelude + "sys.exit(not start._fits())", _LIBRARY]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        if subprocess.call(probe, **quiet) == 0:
            command = [python, "-IS", "-c", prelude + "start.main()", _LIBRARY]
            os.execv(python, command + sys.argv[1:])


def _complaint() -> str:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    if version in PYTHON_VERSIONS:
        return (
            f"{sys.executable} cannot load the compiled modules of kubectl safeapply, which need "
            "a standard CPython for this processor, and glibc on Linux; put one on your PATH, "
            "or install the plugin with pip"
        )
    advice = ", or install the plugin with pip" if sys.version_info >= (3, 10) else ""
    return (
        f"kubectl safeapply needs Python {PYTHON_VERSIONS[0]} to {PYTHON_VERSIONS[-1]}, but "
        f"{sys.executable} is {version}; put one of those on your PATH{advice}"
    )
