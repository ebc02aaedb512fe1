"""Connects to one server or to all of a file's, and assembles their toolsets."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from agentcore import SettingError, ToolError, Toolset

from ._config_file import ConfigFile
from ._connection import Connection
from ._credentials import Credentials
from ._library import Library
from ._remote_tools import listed_tools, local_names
from ._sessions import Session
from ._toolset import McpServers, McpToolset

_log = logging.getLogger("agentcore.mcp")


@dataclass(frozen=True, slots=True)
class Offer:
    """What a toolset has beside its server's own tools, and how long a call may take."""

    timeout: float | None
    resources: bool | None
    """None stands for: if the server lists any."""
    prompts: bool


def one_server(connection: Connection, credentials: Credentials, offer: Offer) -> McpToolset:
    """Connect with these credentials, and return the server's toolset."""

    def connect() -> Session:
        return connection.wait_for(connection.start(credentials))

    # With many users, the credentials of the listing serve nobody else, and may expire.
    return _toolset(connection, connect(), offer, on_open=None if connection.endpoint.markers else connect)


def all_servers(
    file: ConfigFile, only: Collection[str] | None, connect_timeout: float, offer: Offer
) -> McpServers:
    """Start a file's servers together. One that fails is left out, unless `only` names it or all fail."""
    names = _chosen(file, only)
    starting: dict[str, tuple[Connection, Future[Session]]] = {}
    servers: dict[str, McpToolset] = {}
    failures: dict[str, str] = {}
    with ExitStack() as on_failure:
        for name in names:
            try:
                connection = Connection(file.endpoint(name), connect_timeout)
            except SettingError as error:
                failures[name] = str(error)
                continue
            on_failure.callback(connection.close)
            starting[name] = (connection, connection.start(connection.endpoint.anonymous))
        for name, (connection, connecting) in starting.items():
            try:
                # It connects again at its next call, so that its being down never stops the others.
                servers[name] = _toolset(connection, connection.wait_for(connecting), offer, on_open=None)
            except ToolError as error:
                failures[name] = str(error)
        if failures and (only is not None or not servers):
            reasons = " ".join(f"{name}: {reason}" for name, reason in failures.items())
            failure = ToolError if failures.keys() & starting.keys() else SettingError
            raise failure(f"Cannot use the MCP servers of {file.path}. {reasons}")
        for name, reason in failures.items():
            _log.warning("The MCP server %r of %s is left out. %s", name, file.path, reason)
        toolset = McpServers(_prefixed(servers, file), servers, failures)
        on_failure.pop_all()
    return toolset


def _chosen(file: ConfigFile, only: Collection[str] | None) -> list[str]:
    if only is None:
        return [name for name in file.entries if file.is_enabled(name)]
    names = [only] if isinstance(only, str) else list(dict.fromkeys(only))
    for name in names:
        if name not in file.entries:
            raise SettingError(f"{file.path} has no server {name!r}. It has: {', '.join(file.entries)}.")
    return names


def _prefixed(servers: dict[str, McpToolset], file: ConfigFile) -> list[Toolset]:
    """Put its server's name before every tool's. So no name depends on which servers are up."""
    prefixes = local_names(file.entries)
    return [tools.prefixed(f"{prefixes[name]}__") for name, tools in servers.items()]


def _toolset(
    connection: Connection, session: Session, offer: Offer, on_open: Callable[[], object] | None
) -> McpToolset:
    library = Library(connection, offer.timeout)
    tools = listed_tools(connection, session, offer.timeout)
    extras = []
    if offer.resources or (offer.resources is None and _lists_resources(library)):
        extras += library.resource_tools()
    if offer.prompts:
        extras += library.prompt_tools()
    taken = {tool.name for tool in tools}  # A server's own tool of such a name does that job.
    tools += (tool for tool in extras if tool.name not in taken)
    return McpToolset(tools, library, on_open=on_open, on_close=connection.close)


def _lists_resources(library: Library) -> bool:
    with suppress(ToolError):
        return bool(library.list_resources().run({}))
    return False
