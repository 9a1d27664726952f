"""The entry point, which sets up streams and signals, runs the command and exits."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn

_SIGNALLED = 128
_SIGPIPE = 13


def main() -> NoReturn:
    # Manifests are many small dicts and lists without cycles, so collect garbage only rarely.
    gc.set_threshold(1_000_000)
    # sys.stdout or sys.stderr is None if the program was started with that stream closed.
    sys.stdout, sys.stderr = (stream or io.StringIO() for stream in (sys.stdout, sys.stderr))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    received = [int(signal.SIGINT)]

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, stop)
    # Windows has no SIGHUP, and `nohup` asks to ignore it.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, stop)
    try:
        # Imported here, so that Ctrl-C during the imports ends quietly too.
        from kubectl_safeapply.cli.dispatch import run

        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = _SIGNALLED + received[-1]
    except BrokenPipeError:
        code = _SIGNALLED + _SIGPIPE
    # A normal exit would free every object one by one, and flush a closed pipe again.
    os._exit(code)


def complete() -> NoReturn:
    sys.argv.insert(1, "__complete")
    main()
