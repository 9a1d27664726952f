"""Runs the plugin on the archive's own interpreter. The launcher beside it starts this.

Two shortcuts here lean on the insides of Python and urllib3, which is safe only because an archive
pins both. Together they save a quarter of a small apply.
"""

import _sre
import gc
import importlib
import marshal
import os
import re
import sys
import types


def restore_locale(users_value: str) -> None:
    """In the C locale Python sets LC_CTYPE, which credential plugins and sops would inherit.

    The launcher passes `=` and the user's value, or nothing if that is unset.
    """
    if users_value:
        os.environ["LC_CTYPE"] = users_value.removeprefix("=")
    else:
        os.environ.pop("LC_CTYPE", None)


def load_compiled_patterns(path: str) -> None:
    """Puts the regular expressions that the build has compiled into the cache of `re`."""
    with open(path, "rb") as file:
        engine_version, patterns = marshal.loads(file.read())
    if engine_version == _sre.MAGIC:
        for (pattern, flags), compiled in patterns.items():
            re._cache[type(pattern), pattern, flags] = _sre.compile(*compiled)


def import_urllib3_alone() -> None:
    """It brings in modules for coloured tracebacks and for HTTP/2. They now load on first use."""
    stand_ins = [_stand_in(name) for name in ("_colorize", "importlib.metadata")]
    stand_ins[1].version = lambda name: importlib.import_module("importlib.metadata").version(name)
    sys.modules.update({each.__name__: each for each in stand_ins})
    import urllib3  # noqa: F401

    for each in stand_ins:
        del sys.modules[each.__name__]


def _stand_in(name: str) -> types.ModuleType:
    module = types.ModuleType(name)
    module.__path__ = []
    module.__getattr__ = lambda attribute: getattr(importlib.import_module(name), attribute)
    return module


users_locale, folder = sys.argv[1:3]
del sys.argv[1:3]
restore_locale(users_locale)
sys.path.append(os.path.join(os.path.abspath(folder), "packages"))
gc.set_threshold(1_000_000)  # as `main` does, but in time for these imports
try:
    load_compiled_patterns(os.path.join(folder, "patterns.bin"))
    import_urllib3_alone()
    from kubectl_safeapply.cli.main import main
except KeyboardInterrupt:
    sys.exit(130)
main()
