"""The callers' clients, which are closed before a fork, and made again when next needed.

The SDK's native threads wait in a table that a child inherits. With them in it, even a new client may hang
or crash there. So the clients have a runtime of the SDK's to themselves, whose threads end before the fork.
"""

from __future__ import annotations

import atexit
import gc
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig

_LEAVING_SECONDS = 0.2
"""The SDK's native threads deliver a result before they leave Python. Ending them in between aborts or hangs
the process, and nothing can join them: https://github.com/temporalio/sdk-python/issues/300"""
_PATIENCE_SECONDS = 20.0
"""How long a fork waits for the requests under way."""


class Connections:
    """The clients of one process, and the requests that are using them."""

    def __init__(self) -> None:
        self.clients: WeakKeyDictionary[object, Client] = WeakKeyDictionary()
        """By their owners. Use one only inside `request`."""
        self._sdk_runtime: Runtime | None = None
        self._inherited: list[object] = []
        self._reset_requests()

    def sdk_runtime(self) -> Runtime:
        """Return the runtime for a new client."""
        with self._changed:
            self._sdk_runtime = self._sdk_runtime or Runtime(telemetry=TelemetryConfig())
            return self._sdk_runtime

    @contextmanager
    def request(self) -> Iterator[None]:
        """Keep the clients open, and a fork waiting, for the length of the block."""
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._requests += 1
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self._changed.notify_all()

    def before_fork(self) -> None:
        """Hold new requests back, and close the clients once the others have ended."""
        with self._changed:
            self._forks += 1
            if self._changed.wait_for(lambda: not self._requests, _PATIENCE_SECONDS) and self._sdk_runtime:
                self._close()

    def after_fork_in_parent(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def after_fork_in_child(self) -> None:
        """Set aside what could not be closed. Freeing it would wait for threads that are not here."""
        self._inherited += [self._sdk_runtime, *self.clients.values()]
        self.clients.clear()
        self._sdk_runtime = None
        self._reset_requests()

    def _close(self) -> None:
        """End the runtime's threads. The SDK has no method for that, so free all that refers to it."""
        time.sleep(_LEAVING_SECONDS)
        self.clients.clear()
        self._sdk_runtime = None
        Runtime(telemetry=TelemetryConfig())  # What those threads let go is freed by the next native call.
        gc.collect()

    def _reset_requests(self) -> None:
        self._changed = threading.Condition()
        self._requests = 0
        self._forks = 0


connections = Connections()

atexit.register(time.sleep, _LEAVING_SECONDS)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=connections.before_fork,
        after_in_parent=connections.after_fork_in_parent,
        after_in_child=connections.after_fork_in_child,
    )
