"""The two streams. Every line is made harmless to a terminal, as names and messages are others'."""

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
    """The standard output and error streams. Any thread may use it."""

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
        """Prints text whose format has escaped control characters already, such as YAML."""
        with self._lock:
            self._end_progress()
            sys.stdout.write(text)

    def note(self, text: str) -> None:
        with self._lock:
            # It keeps both streams in order, but a broken stdout must not silence stderr.
            with contextlib.suppress(OSError):
                self.finish()
            sys.stderr.write(f"{printable(text)}\n")
            sys.stderr.flush()

    def trace(self, text: str) -> None:
        """Prints a line of `-v`. A closed stderr is ignored, so that it stops no request."""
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
        if self._server_warnings:
            raise ObjectError(f"{counted(len(self._server_warnings), 'warning')} received")

    def progress(self, activity: str, done: int, total: int | None) -> None:
        if not self._shows_progress or time.monotonic() < self._started + _SECONDS_BEFORE_PROGRESS:
            return
        with self._lock:
            if self._bar is None or (self._bar.desc, self._bar.total) != (activity, total):
                from tqdm import tqdm

                self._end_progress()
                # Its default lock would be a multiprocessing one, with a helper process.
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
        """Ends any progress display and flushes the output, so that others can use the streams."""
        with self._lock:
            self._end_progress()
            sys.stdout.flush()

    def _end_progress(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
