"""Reads what follows a stream's "[DONE]", since a connection is reused only if its reply was read to the end.

The end of the body is nearly always right behind. A server that holds it back loses the connection, and
does not delay the reply for long. The reply is whole by now, so no failure here matters.
"""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

import httpx2

_PATIENCE_SECONDS = 0.25


def drain(response: httpx2.Response, pieces: Iterator[bytes]) -> None:
    """Read the remaining pieces of a response's body, or hang up if they do not end soon."""
    network_stream = response.extensions.get("network_stream")
    if network_stream is None or response.http_version != "HTTP/1.1":  # HTTP/2 keeps its connection anyway.
        return
    # The timeout of a read cannot be shortened once the body has begun.
    timer = threading.Timer(_PATIENCE_SECONDS, _hang_up, [network_stream.get_extra_info("socket")])
    try:
        with suppress(Exception):
            timer.start()
            for _ in pieces:
                pass
    finally:
        timer.cancel()


async def adrain(pieces: AsyncIterator[bytes]) -> None:
    """`drain` for asyncio."""

    async def read_all() -> None:
        async for _ in pieces:
            pass

    with suppress(Exception):
        await asyncio.wait_for(read_all(), _PATIENCE_SECONDS)


def _hang_up(connection: socket.socket) -> None:
    """End a connection such that a read on another OS thread returns, which `close` does not do."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
