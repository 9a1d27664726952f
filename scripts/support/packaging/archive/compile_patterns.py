"""Prints the regular expressions that an apply compiles as it starts, for start.py to load.

The build runs this on an archive's Python, in the folder with the packages.
"""

import _sre
import marshal
import re
import sys

patterns = {}
compile_text, make_pattern = re._compiler.compile, _sre.compile


def compile_and_note(pattern, flags):
    def note(text, final_flags, code, *groups):
        patterns[pattern, int(flags)] = (text, int(final_flags), list(map(int, code)), *groups)
        return make_pattern(text, final_flags, code, *groups)

    _sre.compile = note
    return compile_text(pattern, flags)


re._compiler.compile = compile_and_note
sys.path.append(".")
for module in ("kubectl_safeapply.cli.commands.apply", "encodings.idna"):
    __import__(module)
# Later versions of the format depend on reference counts, and so differ from run to run.
sys.stdout.buffer.write(marshal.dumps((_sre.MAGIC, patterns), 2))
