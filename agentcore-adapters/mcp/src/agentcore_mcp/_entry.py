"""The public functions. The SDK is imported only when one is called."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from agentcore import FromContext, PluginError, SettingError, Tool, ToolCall, ToolContext, Toolset

from ._toolset import McpServers, McpToolset

if TYPE_CHECKING:
    from ._credentials import Auth

TOKEN_VARIABLE = "AGENTCORE_MCP_TOKEN"
_FILE_SETTINGS = ("timeout", "connect_timeout", "resources", "prompts")


def mcp_tools(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str | FromContext] | None = None,
    auth: Auth | None = None,
    user: str | FromContext | None = None,
    context: Any = None,
    sse: bool = False,
    resources: bool = False,
    prompts: bool = False,
    timeout: float | None = 120.0,
    connect_timeout: float = 60.0,
    max_sessions: int = 100,
) -> McpToolset:
    """Connect to an MCP server, and return its tools.

    The connection lasts until the toolset's last `close`. Without one, it ends when the tools are collected
    or Python exits. In `env`, `headers` and `auth`, `${NAME}` and `${NAME:-default}` stand for that
    environment variable.

    Example:
        tools = mcp_tools("https://example.com/mcp", auth="${EXAMPLE_TOKEN}")

    Args:
        server: A URL, or a command as a line or a list. No shell sees it.
        env: A command's variables. It inherits only a few others, such as PATH and HOME.
        cwd: A command's folder.
        headers: Headers to send to a URL. A `FromContext` gives each user their own.
        auth: A bearer token, as a text or a `FromContext`; an `httpx2.Auth`, such as the SDK's `BrowserAuth`
            or `ClientCredentialsAuth`; or the SDK's `OAuthApp`. With no key at all, a server that demands
            OAuth gets the sign-in of the person who runs the program.
        user: Whom a call is for. With an `OAuthApp`, it says whose tokens to use. Beside a key from the
            context, it lets that key change while a call waits for an approval or an answer.
        context: The context in which the tools are listed. No call ever uses it.
        sse: Whether the URL speaks the older HTTP+SSE transport.
        resources: Whether to add the tools `list_resources` and `read_resource`.
        prompts: Whether to add the tools `list_prompts` and `get_prompt`.
        timeout: The seconds that a call may take, or None for no limit.
        connect_timeout: The seconds to start the server and list its tools.
        max_sessions: How many users' sessions stay open between their calls.

    Raises:
        ToolError: The server cannot be started or reached.
        SettingError: A setting is malformed, or names a variable that is not set.
        PluginError: The MCP SDK is not installed, or Python is too old for it.
    """
    _require_sdk()
    from ._assembly import Offer, one_server
    from ._connection import Connection
    from ._credentials import Access
    from ._endpoints import Address, Endpoint, read_command
    from ._variables import Variables

    _check_timeouts(timeout, connect_timeout)
    if max_sessions < 1:
        raise SettingError("The max_sessions of 'mcp' must be at least 1.")
    if _is_config_file(server):
        raise SettingError("That is a file of servers. Load it with mcp_servers, and not mcp_tools.")
    endpoint: Endpoint
    if _is_url(server):
        if env or cwd:
            raise SettingError("env and cwd are for an MCP server that is a command. A URL takes headers.")
        variables = Variables()
        endpoint = Address(str(server), Access(headers, auth, user, variables), variables, is_sse=sse)
    elif headers or auth or user or sse:
        raise SettingError("headers, auth, user and sse are for an MCP server at a URL. A command takes env.")
    else:
        endpoint = read_command(server, env, cwd)
    credentials = endpoint.anonymous if context is None else endpoint.credentials(ToolContext(context))
    connection = Connection(endpoint, connect_timeout, max_sessions)
    return one_server(connection, credentials, Offer(timeout, resources, prompts))


def mcp_servers(
    path: str | os.PathLike[str] = ".mcp.json",
    *,
    only: Collection[str] | None = None,
    resources: bool | None = None,
    prompts: bool = False,
    timeout: float | None = 120.0,
    connect_timeout: float = 60.0,
) -> McpServers:
    """Start the servers of a file such as `.mcp.json`, and return their tools, each named `SERVER__TOOL`.

    It reads the files of Claude Code, Claude Desktop, Cursor and VS Code, and runs the commands in them. A
    server that cannot be started is left out with a warning.

    Example:
        agent = ChatAgent(model, tools=[mcp_servers(".mcp.json", only=["github"])])

    Args:
        path: The file.
        only: The names of the servers to use, each of which must then start. By default, all enabled ones.
        resources: Whether to add the tools for each server's resources. By default, if it lists any.
        prompts: Whether to add the tools for each server's prompts.
        timeout: The seconds that a call may take, or None for no limit.
        connect_timeout: The seconds to start a server and list its tools.

    Raises:
        ToolError: No server can be started or reached, or one of `only` cannot.
        SettingError: The file cannot be read, or the entries of those servers are faulty.
        PluginError: The MCP SDK is not installed, or Python is too old for it.
    """
    _require_sdk()
    from ._assembly import Offer, all_servers
    from ._config_file import ConfigFile

    _check_timeouts(timeout, connect_timeout)
    return all_servers(ConfigFile(path), only, connect_timeout, Offer(timeout, resources, prompts))


@wraps(mcp_tools)  # The registry reads the settings from its signature.
def tools_from_spec(server: str, **settings: Any) -> Toolset:
    if not _is_config_file(server):
        return mcp_tools(server, **settings)
    if misplaced := [name for name in settings if name not in _FILE_SETTINGS]:
        raise SettingError(f"A file of MCP servers has no setting {misplaced[0]}. Put that in the file.")
    return mcp_servers(server, **settings)


def _is_url(server: object) -> bool:
    return isinstance(server, str) and bool(re.match(r"\s*\w+://", server))


def _is_config_file(server: object) -> bool:
    """Whether it names a JSON file, and is not a command that ends in one."""
    if not isinstance(server, str) or _is_url(server) or not server.lower().endswith((".json", ".jsonc")):
        return False
    return len(server.split()) == 1 or os.path.isfile(os.path.expanduser(server))


def _check_timeouts(timeout: float | None, connect_timeout: float) -> None:
    if not connect_timeout > 0 or not (timeout is None or timeout > 0):
        raise SettingError("The timeout and connect_timeout of 'mcp' must be above 0 seconds.")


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
