"""Runs an app with uvicorn."""

from __future__ import annotations

import asyncio
import ipaddress
import socket
import sys
from collections.abc import Awaitable, Callable

from agentcore._contract.errors import AgentCoreError, SettingError
from agentcore._toolkit.asgi.guard import App

_BACKLOG = 2048
_GRACE_SECONDS = 5
_POLL_SECONDS = 0.1


def run(
    app: App,
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    ready: Callable[[str], object] | None = None,
    drain: Callable[[], Awaitable[object]] | None = None,
    loop: asyncio.AbstractEventLoop | None = None,
) -> None:
    """Serve an ASGI app until Ctrl-C or SIGTERM, which leave open requests five seconds to finish.

    Requests are not logged, since a URL may hold a secret. The caller's package must depend on uvicorn.

    Args:
        app: The app. No `Guard` is added to it.
        host: The address to listen on.
        port: The port. 0 takes a free one.
        ready: Gets the real address, as in "http://127.0.0.1:8000", once the port takes connections. By
            default, "Serving at ADDRESS" goes to stderr.
        drain: Is awaited on the signal, while the port still takes connections. The five seconds follow it.
        loop: The event loop to run on, which stays open. By default it makes and closes its own.

    Raises:
        SettingError: It cannot listen on that host and port.
        AgentCoreError: uvicorn is not installed, or the app failed to start.
    """
    try:
        import uvicorn
    except ModuleNotFoundError:
        raise AgentCoreError("Serving needs the package uvicorn. Run: pip install uvicorn") from None

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            if drain:
                draining = asyncio.ensure_future(drain())
                while not (draining.done() or self.force_exit):  # A second Ctrl-C sets that.
                    await asyncio.wait([draining], timeout=_POLL_SECONDS)
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        interface="asgi3",
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    with _listen(host, port) as listener:
        announce = ready or _announce
        announce(_address_of(listener))
        bound_host, *_ = listener.getsockname()
        if not ipaddress.ip_address(bound_host).is_loopback:
            print("Other machines can connect, unencrypted. Put a TLS proxy in front.", file=sys.stderr)
        server = Server(config)
        if loop:
            loop.run_until_complete(server.serve([listener]))
        else:
            server.run([listener])
    if not server.started:
        raise AgentCoreError("The server did not start. The cause is logged above.")


def _listen(host: str, port: int) -> socket.socket:
    """Open the listening socket, or raise a SettingError that says why it cannot be opened."""
    if not 0 <= port <= 65535:
        raise SettingError(f"There is no port {port}. Choose one up to 65535, or 0 for any.")
    if not host:  # Sockets take it for every address, and it is more likely an unset shell variable.
        raise SettingError("The host is empty. Give 127.0.0.1, or 0.0.0.0 for every address.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SettingError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another, or port 0 for any."
        ) from None
    # Connections inherit it. Without it, each reply's body waits some 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address_of(listener: socket.socket) -> str:
    """Return the URL at which a client on this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce(address: str) -> None:
    print(f"Serving at {address}", file=sys.stderr, flush=True)
