"""Runs the plugin on the archive's own interpreter. The launcher beside it starts this."""

import os
import sys


def restore_locale(users_value: str) -> None:
    """In the C locale Python sets LC_CTYPE, which credential plugins and sops would inherit.

    The launcher passes `=` and the user's value, or nothing if that is unset.
    """
    if users_value:
        os.environ["LC_CTYPE"] = users_value.removeprefix("=")
    else:
        os.environ.pop("LC_CTYPE", None)


users_locale, folder = sys.argv[1:3]
del sys.argv[1:3]
restore_locale(users_locale)
sys.path.append(os.path.join(os.path.abspath(folder), "packages"))
try:
    from kubectl_safeapply.cli.main import main
except KeyboardInterrupt:
    sys.exit(130)
main()
