"""Bytecode, which is the same for every platform."""

import subprocess
import sys
import tempfile
from pathlib import Path

from support.packaging.files import TEMPLATES, Files, read_folder, write_folder
from support.packaging.interpreter import PROGRAM, interpreter_for
from support.packaging.platforms import this_platform


def compiled(files: Files) -> Files:
    """Each module as bytecode in place of its source, which spares an import one lookup."""
    modules = {name: data for name, data in sorted(files.items()) if name.endswith(".py")}
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), modules)
        _run("compile_modules.py", folder, "\n".join(modules).encode())
        bytecode = read_folder(Path(folder), "**/*.pyc")
    return {name: data for name, data in files.items() if name not in modules} | bytecode


def _run(script: str, working_folder: str, stdin: bytes = b"") -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), interpreter_for(this_platform()).files)
        python = Path(folder, PROGRAM)
        python.chmod(0o755)
        command = [python, "-ISB", TEMPLATES / script]
        done = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, cwd=working_folder)
    if done.returncode:
        sys.exit(f"error: {script} has failed")
    return done.stdout
