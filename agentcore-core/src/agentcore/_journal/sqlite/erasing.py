"""Empties a SQLite file's write-ahead log, which keeps copies of deleted rows until it is overwritten."""

from __future__ import annotations

import atexit
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress

from agentcore.errors import JournalError

_WAIT_SECONDS = 1.0
"""How long a caller waits for other connections. Their ordinary statements end well within it."""
_RETRY_SECONDS = 0.5
"""Before each try in the background, which takes several flushes and holds up writers for a moment."""


class Eraser:
    """Empties the log as soon as other connections let it.

    A transaction that began before a row was deleted, such as a backup's, must go on seeing the row, and so
    keeps the log. It may last for hours, and neither the caller nor other writers should wait for it.
    """

    def __init__(self, path: str, lock: threading.RLock, empty_log: Callable[[], bool]) -> None:
        """`lock` is the database's. `empty_log` makes one brief try, and returns whether it worked."""
        self._path = path
        self._lock = lock
        self._empty_log = empty_log
        self._retrying: threading.Thread | None = None
        self._is_held_up = False
        """Whether a caller has waited in vain since the log was last emptied. The next one need not."""

    def erase(self) -> None:
        """Try for a moment, and then go on trying in the background."""
        if self._is_held_up or not self._try_for(_WAIT_SECONDS):
            self._is_held_up = True
            self.erase_soon()

    def erase_soon(self) -> None:
        """In the background, once for all who ask meanwhile."""
        with self._lock:
            if not self._is_retrying():
                self._retrying = threading.Thread(target=self._retry, name="agentcore-eraser", daemon=True)
                self._retrying.start()
                atexit.register(self.finish)

    def finish(self) -> None:
        """Make the last try, if the log is still to be emptied."""
        with self._lock:
            if not self._is_retrying():
                return
            self._stop_retrying()
        with suppress(JournalError):
            if self._try_for(_WAIT_SECONDS):
                return
        warnings.warn(
            f"What was deleted from {self._path} is still in its files, because another connection has a "
            "transaction open. It goes when the last connection closes, or at the next deletion after that "
            "transaction has ended.",
            stacklevel=2,
        )

    def _try_for(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._empty_log():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def _retry(self) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            # Under the lock, so that no deletion counts on this OS thread after its last try.
            with self._lock, suppress(JournalError):
                if self._retrying is not threading.current_thread():
                    return
                if self._empty_log():
                    self._stop_retrying()
                    return

    def _is_retrying(self) -> bool:
        with self._lock:
            return self._retrying is not None and self._retrying.is_alive()

    def _stop_retrying(self) -> None:
        self._retrying = None
        self._is_held_up = False
        atexit.unregister(self.finish)
