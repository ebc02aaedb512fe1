"""The two public functions. The SDK is imported only when one is called."""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from agentcore import PluginError, SettingError, Tool, ToolCall, Toolset

TOKEN_VARIABLE = "AGENTCORE_MCP_TOKEN"


def mcp_tools(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float | None = 120.0,
    connect_timeout: float = 60.0,
) -> Toolset:
    """Connect to an MCP server, and return its tools.

    The connection lasts until the toolset's last `close`. Without one, it ends when the tools are collected
    or Python exits. In the values of `env` and `headers`, `${NAME}` stands for that environment variable.

    Example:
        tools = mcp_tools("https://example.com/mcp", headers={"Authorization": "Bearer ${EXAMPLE_TOKEN}"})

    Args:
        server: A URL, or a command as a line or a list. No shell sees it.
        env: A command's variables. It inherits only a few others, such as PATH and HOME.
        cwd: A command's folder.
        headers: Headers to send to a URL.
        timeout: The seconds that a call may take, or None for no limit.
        connect_timeout: The seconds to start the server and list its tools.

    Raises:
        ToolError: The server cannot be started or reached.
        SettingError: A setting is malformed, or names a variable that is not set.
        PluginError: The MCP SDK is not installed, or Python is too old for it.
    """
    _require_sdk()
    from ._connection import Connection
    from ._endpoints import read_endpoint
    from ._remote_tools import remote_tools

    if not connect_timeout > 0 or not (timeout is None or timeout > 0):
        raise SettingError("The timeout and connect_timeout of 'mcp' must be above 0 seconds.")
    return remote_tools(Connection(read_endpoint(server, env, cwd, headers), connect_timeout), timeout)


def serve(
    tools: Iterable[Tool | Toolset | Callable[..., Any]],
    *,
    name: str = "agentcore",
    port: int | None = None,
    token: str | None = None,
    context: Any = None,
    approve: Callable[[ToolCall], bool | Awaitable[bool]] | None = None,
) -> None:
    """Serve tools over MCP, until the client hangs up or the process is told to stop.

    Args:
        tools: The tools, toolsets and functions to serve.
        name: What the server calls itself.
        port: Serve at http://127.0.0.1:PORT/mcp, and not on standard input and output. 0 takes a free port.
        token: The bearer token that HTTP clients must send. By default it is AGENTCORE_MCP_TOKEN, or else a
            new one, which is printed.
        context: The request's context of every call.
        approve: Decides on each call that needs approval, which runs only if this returns True.

    Raises:
        SettingError: `token` is empty, or is given without a port.
        PluginError: The MCP SDK is not installed, or Python is too old for it.
    """
    _require_sdk()
    from agentcore.asgi import find_token

    from ._listening import listen_on_http, listen_on_stdio
    from ._served_tools import ServedTools

    if token is not None and (port is None or not token.strip()):
        raise SettingError("A token is for serving over HTTP: it needs a port, and cannot be empty.")
    toolset = tools if isinstance(tools, Toolset) else Toolset(tools)
    server = ServedTools(toolset, context, approve).as_server(name)
    with toolset:
        if port is None:
            listen_on_stdio(server)
        else:
            listen_on_http(server, port, token or find_token(TOKEN_VARIABLE))


def _require_sdk() -> None:
    if sys.version_info[:2] < (3, 11):
        raise PluginError("MCP needs Python 3.11 or later, as its SDK does. Run this on a newer Python.")
    if find_spec("mcp") is None:
        raise PluginError("The MCP SDK is missing. Install it with: pip install 'mcp>=2.4'")
