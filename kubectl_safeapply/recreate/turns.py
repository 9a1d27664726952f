"""Limits the harm of the gap between `--force`'s delete and its create."""

import contextlib
import threading
from collections.abc import Iterator

from kubectl_safeapply.cluster.observing import polls
from kubectl_safeapply.errors import ObjectError

# Long enough for a quota's controller to count a delete.
SECONDS_OF_PATIENCE = 10.0


class Turns:
    """Runs one recreation at a time, and delays Ctrl-C while a deleted object is still missing."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._uninterrupted = threading.Lock()
        self._missing: str | None = None
        self._is_stopping = False
        self.has_deleted = False

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Runs one recreation at a time, because parallel ones could together exceed a quota.

        Raises ObjectError if the run is stopping, or an earlier recreation failed after its delete.
        """
        with self._turn:
            if self._missing:
                raise ObjectError(f"was kept, as {self._missing} could not be recreated")
            self._refuse_if_stopping()
            yield
            self._missing = None

    def note_deleted(self, name: str) -> None:
        """Marks the object as deleted. If its recreation now fails, `turn` refuses later ones."""
        self._missing, self.has_deleted = name, True

    @contextlib.contextmanager
    def uninterrupted(self) -> Iterator[None]:
        with self._uninterrupted:
            self._refuse_if_stopping()
            yield

    def polls(self, timeout: float) -> Iterator[None]:
        """Like `observing.polls`, but ends `SECONDS_OF_PATIENCE` after the run is told to stop."""
        for _ in polls(max(timeout, SECONDS_OF_PATIENCE)):
            yield
            if self._is_stopping:
                yield from polls(SECONDS_OF_PATIENCE)
                return

    def stop(self) -> None:
        """Refuses new recreations, and waits for any `uninterrupted` block, ignoring Ctrl-C."""
        self._is_stopping = True
        while True:
            with contextlib.suppress(KeyboardInterrupt), self._uninterrupted:
                return

    def _refuse_if_stopping(self) -> None:
        if self._is_stopping:
            raise ObjectError("was not recreated, as the run was stopped")
