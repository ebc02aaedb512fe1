"""Runs a server on standard input and output, or on a loopback port."""

from __future__ import annotations

import asyncio
import hmac
import socket
import sys
import threading
from concurrent.futures import Future, wait
from contextlib import redirect_stdout, suppress
from contextvars import copy_context
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from agentcore import SettingError

_HOST = "127.0.0.1"
_GRACE_SECONDS = 5


def listen_on_stdio(server: Server[Any]) -> None:
    """The SDK's read of the next line cannot be cancelled, and would hold up Ctrl-C and then the exit.

    So its loop runs on a daemon thread, whose workers are daemons too, and this thread takes the signal.
    """
    loops: list[asyncio.AbstractEventLoop] = []
    outcome: Future[None] = Future()

    async def talk() -> None:
        loops.append(asyncio.get_running_loop())
        async with stdio_server() as (incoming, outgoing):
            with redirect_stdout(sys.stderr):  # What a tool prints must not be buffered for the client.
                await server.run(incoming, outgoing, server.create_initialization_options())

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(talk()))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="agentcore-mcp-stdio", daemon=True).start()
    try:
        outcome.result()
    finally:
        if loops and not outcome.done():
            with suppress(RuntimeError):  # It has just ended.
                loops[0].call_soon_threadsafe(lambda: [task.cancel() for task in asyncio.all_tasks()])
            wait([outcome], _GRACE_SECONDS)


def listen_on_http(server: Server[Any], port: int, token: str | None) -> None:
    # For a loopback host, the SDK turns away requests whose Host or Origin is a web page's.
    app: ASGIApp = server.streamable_http_app(host=_HOST)
    if token is not None:
        app = _requiring(token.strip(), app)
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise SettingError(f"Cannot serve on port {port} ({error}). Choose another, or 0 for any.") from None
    with listener:
        print(f"Serving MCP at http://{_HOST}:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        uvicorn.Server(config).run([listener])


def _requiring(token: str, app: ASGIApp) -> ASGIApp:
    refusal = PlainTextResponse("This server needs its bearer token.", 401, {"WWW-Authenticate": "Bearer"})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        is_known = scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode())
        await (app if is_known or scope["type"] == "lifespan" else refusal)(scope, receive, send)

    return guarded
