"""Keeps an async client for each event loop."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_T = TypeVar("_T")


@dataclass(frozen=True)
class _ClientLease(Generic[_T]):
    """An open client, and the suspended generator that will close it."""

    client: _T
    holder: AsyncGenerator[_T, None]


class PerLoop(Generic[_T]):
    """Holds one async client for each event loop, since a connection cannot move to another loop.

    Example:
        clients = PerLoop(httpx.AsyncClient)
        client = await clients.get()
    """

    def __init__(self, make: Callable[[], AbstractAsyncContextManager[_T]]) -> None:
        """Remember how to make a client.

        Args:
            make: Returns an async context manager. It is entered at a loop's first `get`, and left as that
                loop ends.
        """
        self._make = make
        self._leases: dict[AbstractEventLoop, _ClientLease[_T]] = {}

    async def get(self) -> _T:
        """Return the running loop's client, which is made at the first call on that loop."""
        import asyncio

        loop = asyncio.get_running_loop()
        if loop not in self._leases:
            for other in list(self._leases):
                if other.is_closed():
                    self._leases.pop(other, None)
            holder = _hold_open(self._make())
            lease = _ClientLease(await anext(holder), holder)
            if self._leases.setdefault(loop, lease) is not lease:  # Another task was quicker.
                await holder.aclose()
        return self._leases[loop].client


async def _hold_open(manager: AbstractAsyncContextManager[_T]) -> AsyncGenerator[_T, None]:
    """Keep a client open until the running loop ends, which is when a loop closes its async generators."""
    async with manager as client:
        yield client
