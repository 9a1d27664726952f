"""Prints to stdout and stderr. Escapes control characters, as names and messages are untrusted."""

import contextlib
import os
import sys
import threading
import time
from typing import Any

from kubectl_safeapply.errors import ObjectError, printable
from kubectl_safeapply.results import Listener

DRY_RUN_SUFFIXES = {None: "", "client": " (dry run)", "server": " (server dry run)"}
_SECONDS_BEFORE_PROGRESS = 0.5


class Console:
    """Thread-safe output: `line` and `document` write to stdout, and messages go to stderr."""

    def __init__(self) -> None:
        self._server_warnings: set[str] = set()
        self._warned: set[str] = set()
        self._lock = threading.RLock()
        self._shows_progress = sys.stderr.isatty()
        self._started = time.monotonic()
        self._bar: Any = None

    @property
    def listener(self) -> Listener:
        return Listener(self.warn, self.progress, self.note)

    @property
    def is_terminal(self) -> bool:
        return sys.stdout.isatty()

    @property
    def uses_colour(self) -> bool:
        is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return is_wanted and self.is_terminal

    def line(self, text: str) -> None:
        self.document(f"{printable(text)}\n")

    def document(self, text: str) -> None:
        """Prints text as it is. Its control characters must be escaped already, as in YAML."""
        with self._lock:
            self._end_progress()
            sys.stdout.write(text)

    def note(self, text: str) -> None:
        with self._lock:
            # Flushing stdout keeps the streams in order. If that fails, still write to stderr.
            with contextlib.suppress(OSError):
                self.finish()
            sys.stderr.write(f"{printable(text)}\n")
            sys.stderr.flush()

    def trace(self, text: str) -> None:
        """Prints a line of `-v`. Errors are ignored, so that a closed stderr stops no request."""
        with contextlib.suppress(OSError):
            self.note(text)

    def error(self, text: str) -> None:
        self.note(f"error: {text}")

    def warn(self, text: str) -> None:
        with self._lock:
            if text not in self._warned:
                self._warned.add(text)
                self.note(f"Warning: {text}")

    def warn_from_server(self, text: str) -> None:
        self._server_warnings.add(text)
        self.warn(text)

    def refuse_server_warnings(self) -> None:
        """Raises an error if the server has sent any warning, for --warnings-as-errors."""
        if self._server_warnings:
            raise ObjectError(f"{counted(len(self._server_warnings), 'warning')} received")

    def progress(self, activity: str, done: int, total: int | None) -> None:
        if not self._shows_progress or time.monotonic() < self._started + _SECONDS_BEFORE_PROGRESS:
            return
        with self._lock:
            if self._bar is None or (self._bar.desc, self._bar.total) != (activity, total):
                from tqdm import tqdm

                self._end_progress()
                # tqdm's default lock is from multiprocessing, which may start another process.
                tqdm.set_lock(self._lock)
                self._bar = tqdm(
                    desc=activity,
                    total=total,
                    initial=done,
                    unit=" objects",
                    leave=False,
                    miniters=0,
                )
            self._bar.update(done - self._bar.n)

    def finish(self) -> None:
        """Removes the progress bar, if there is one, and flushes stdout."""
        with self._lock:
            self._end_progress()
            sys.stdout.flush()

    def _end_progress(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
