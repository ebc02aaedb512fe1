"""Runs a server on standard input and output, or on a loopback port."""

from __future__ import annotations

import asyncio
import sys
import threading
from concurrent.futures import Future, wait
from contextlib import redirect_stdout, suppress
from contextvars import copy_context
from typing import Any

from mcp.server import Server
from mcp.server.stdio import stdio_server

from agentcore import asgi

_HOST = "127.0.0.1"
_GRACE_SECONDS = 5
_MAX_BODY = 4 * 1024 * 1024


def listen_on_stdio(server: Server[Any]) -> None:
    """Serve on standard input and output, until the client hangs up or a signal comes.

    The SDK's read of the next line cannot be cancelled, and would hold up Ctrl-C and then the exit. So its
    loop runs on a daemon OS thread, whose workers are daemons too, and the caller's takes the signal.
    """
    loops: list[asyncio.AbstractEventLoop] = []
    outcome: Future[None] = Future()

    async def serve() -> None:
        loops.append(asyncio.get_running_loop())
        async with stdio_server() as (incoming, outgoing):
            with redirect_stdout(sys.stderr):  # What a tool prints must not be buffered for the client.
                await server.run(incoming, outgoing, server.create_initialization_options())

    def cancel_tasks() -> None:
        for task in asyncio.all_tasks():
            task.cancel()

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(serve()))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="agentcore-mcp-stdio", daemon=True).start()
    try:
        outcome.result()
    finally:
        if loops and not outcome.done():
            with suppress(RuntimeError):  # It has just ended.
                loops[0].call_soon_threadsafe(cancel_tasks)
            wait([outcome], _GRACE_SECONDS)


def listen_on_http(server: Server[Any], port: int, token: str) -> None:
    def announce(address: str) -> None:
        print(f"Serving MCP at {address}/mcp", file=sys.stderr, flush=True)

    app = server.streamable_http_app(host=_HOST, max_request_body_size=_MAX_BODY)
    asgi.run(asgi.Guard(app, token=token, max_body=_MAX_BODY), _HOST, port, ready=announce)
