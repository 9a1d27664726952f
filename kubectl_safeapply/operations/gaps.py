"""The gap between a `--force` delete and its create, in which an object is only in our memory."""

import contextlib
import threading
from collections.abc import Iterator

from kubectl_safeapply.errors import ObjectError


class Gaps:
    """Lets one object at a time be recreated, and holds the process while one is missing."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._unfinished: str | None = None
        self._gap = threading.Lock()
        self._is_closing = False
        self.has_deleted = False

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Side by side, all could pass their dry runs, and then find the quota used up."""
        with self._turn:
            if self._unfinished:
                raise ObjectError(f"was kept, as {self._unfinished} could not be recreated")
            self._refuse_if_closing()
            yield

    def note_deleted(self, name: str) -> None:
        """Until `note_recreated`, no other object gets a turn."""
        self._unfinished, self.has_deleted = name, True

    def note_recreated(self) -> None:
        self._unfinished = None

    @contextlib.contextmanager
    def one(self) -> Iterator[None]:
        with self._gap:
            self._refuse_if_closing()
            yield

    def _refuse_if_closing(self) -> None:
        if self._is_closing:
            raise ObjectError("was not recreated, as the run was stopped")

    def close(self) -> None:
        """Returns when no gap is open, however often the user presses Ctrl-C."""
        self._is_closing = True
        while True:
            with contextlib.suppress(KeyboardInterrupt), self._gap:
                return
