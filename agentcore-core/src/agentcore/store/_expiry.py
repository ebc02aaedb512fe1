"""The upkeep of a store in a database: sweeping its expired rows, and closing it."""

from __future__ import annotations

import threading
from abc import abstractmethod
from contextlib import suppress
from typing import NamedTuple

from agentcore._concurrency.os_threads import in_thread
from agentcore._toolkit.closing import Closing
from agentcore.errors import JournalError
from agentcore.store._rows import Row, RowStore
from agentcore.store.base import IndexConfig, TTLConfig


class _TtlSweeper(NamedTuple):
    """The OS thread that deletes expired rows, and the event that stops it."""

    os_thread: threading.Thread
    stopped: threading.Event


class ExpiringStore(RowStore, Closing):
    """The base class of a store whose rows can have a time to live. Its reads must skip expired rows."""

    supports_ttl = True

    def __init__(self, index: IndexConfig | None, ttl: TTLConfig | None, deserializer: None = None) -> None:
        if deserializer is not None:
            raise ValueError("Values come back as they were put, and are not JSON. Leave out deserializer=.")
        super().__init__(index)
        self.ttl_config = ttl
        self._sweeper: _TtlSweeper | None = None

    @abstractmethod
    def _renew(self, rows: list[Row]) -> None:
        """Starts these rows' time to live again."""

    @abstractmethod
    def _sweep(self) -> int:
        """Deletes the expired rows, and returns their number. It is called outside `_access`."""

    def setup(self) -> None:
        """Does nothing: opening makes the tables."""

    def close(self) -> None:
        ExpiringStore.stop_ttl_sweeper(self)

    def sweep_ttl(self) -> int:
        """Deletes the expired items, which no read shows anyway, and returns their number."""
        return self._sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> None:
        """Sweeps on an OS thread, by default every five minutes, until it is stopped or the store closes."""
        minutes = sweep_interval_minutes or (self.ttl_config or {}).get("sweep_interval_minutes") or 5
        stopped = threading.Event()

        def sweep() -> None:
            while not stopped.wait(minutes * 60):
                with suppress(JournalError):  # A database that is busy now is swept next time.
                    self._sweep()

        ExpiringStore.stop_ttl_sweeper(self, timeout=0)
        os_thread = threading.Thread(target=sweep, name="agentcore-sweeper", daemon=True)
        self._sweeper = _TtlSweeper(os_thread, stopped)
        os_thread.start()

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Stops the sweeper, and returns whether it ended within `timeout` seconds."""
        sweeper = self._sweeper
        if sweeper is None:
            return True
        sweeper.stopped.set()
        sweeper.os_thread.join(timeout)
        return not sweeper.os_thread.is_alive()


class AwaitedUpkeep(ExpiringStore):
    """A base class that makes `setup` and the sweeper's methods async, as in LangGraph's async stores.

    List it first among a store's bases.
    """

    async def setup(self) -> None:  # type: ignore[override]
        """Does nothing: opening makes the tables."""

    async def sweep_ttl(self) -> int:  # type: ignore[override]
        return await in_thread(self._sweep)

    async def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> None:  # type: ignore[override]
        super().start_ttl_sweeper(sweep_interval_minutes)

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:  # type: ignore[override]
        return await in_thread(super().stop_ttl_sweeper, timeout)
