"""A server built on the SDK. With --http, it prints its URL and serves there."""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", log_level="CRITICAL")
READS = types.ToolAnnotations(read_only_hint=True)
arrived = []


@server.tool(annotations=READS)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(annotations=types.ToolAnnotations(idempotent_hint=True))
def set_price(item: str, cents: int) -> dict[str, int]:
    """Set a price."""
    return {item: cents}


@server.tool()
def tidy() -> None:
    """Return nothing."""


@server.tool()
def refund(order: int) -> str:
    """Pay an order back."""
    if order < 0:
        raise ToolError("No such order.")
    return f"Refunded {order}."


@server.tool(annotations=READS)
def screenshot(size: int):
    """Show the screen."""
    return ["The screen:", Image(data=b"\x89PNG" + bytes(size), format="png")]


@server.tool(annotations=READS)
async def meet(party: int) -> int:
    """Return once that many calls are here at once."""
    arrived.append(None)
    while len(arrived) % party:
        await anyio.sleep(0.005)
    return os.getpid()


@server.tool(annotations=READS)
async def count(context: Context) -> str:
    """Count, and say how far it is."""
    await context.report_progress(1, 4, "one")
    await context.report_progress(2, None, "two")
    return "counted"


@server.tool()
async def hang(folder: str) -> str:
    """Never return."""
    try:
        Path(folder, "started").touch()
        await anyio.sleep_forever()
    finally:
        Path(folder, "stopped").touch()


if "--http" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
else:
    server.run()
