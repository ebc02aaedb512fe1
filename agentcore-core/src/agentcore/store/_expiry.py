"""The upkeep of a store in a database: sweeping its expired rows, and closing it."""

from __future__ import annotations

import threading
from abc import abstractmethod
from contextlib import suppress

from agentcore._concurrency.bridges import in_thread
from agentcore._toolkit.closing import Closing
from agentcore.errors import JournalError
from agentcore.store._rows import Row, RowStore
from agentcore.store.base import IndexConfig, TTLConfig


class ExpiringStore(RowStore, Closing):
    """A store whose reads skip expired rows."""

    supports_ttl = True

    def __init__(self, index: IndexConfig | None, ttl: TTLConfig | None, deserializer: None = None) -> None:
        if deserializer is not None:
            raise ValueError("Values come back as they were put, and are not JSON. Leave out deserializer=.")
        super().__init__(index)
        self.ttl_config = ttl
        self._sweeper: tuple[threading.Thread, threading.Event] | None = None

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
        """Sweeps on a background thread, by default every five minutes, until stopped or closed."""
        minutes = sweep_interval_minutes or (self.ttl_config or {}).get("sweep_interval_minutes") or 5
        stopped = threading.Event()

        def sweep() -> None:
            while not stopped.wait(minutes * 60):
                with suppress(JournalError):  # A database that is busy now is swept next time.
                    self._sweep()

        ExpiringStore.stop_ttl_sweeper(self, timeout=0)
        self._sweeper = threading.Thread(target=sweep, name="agentcore-sweeper", daemon=True), stopped
        self._sweeper[0].start()

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Returns whether the sweeper ended within `timeout` seconds."""
        if self._sweeper is None:
            return True
        thread, stopped = self._sweeper
        stopped.set()
        thread.join(timeout)
        return not thread.is_alive()


class AwaitedUpkeep(ExpiringStore):
    """As a store's first base, it makes the upkeep awaited, as in LangGraph's async stores."""

    async def setup(self) -> None:  # type: ignore[override]
        """Does nothing: opening makes the tables."""

    async def sweep_ttl(self) -> int:  # type: ignore[override]
        return await in_thread(self._sweep)

    async def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> None:  # type: ignore[override]
        super().start_ttl_sweeper(sweep_interval_minutes)

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:  # type: ignore[override]
        return await in_thread(super().stop_ttl_sweeper, timeout)
