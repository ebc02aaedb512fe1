"""Where a server is, a command or a URL, and how to open a transport to it."""

from __future__ import annotations

import os
import re
import shlex
import ssl
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import Any, TextIO, TypeAlias, cast

import anyio.lowlevel
import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from agentcore import FromContext, SettingError, ToolContext

from ._credentials import Access, Caller, Credentials
from ._exchanges import note_request, note_response
from ._secrets import Secrets
from ._sign_in import OAuthClient, personal_sign_in
from ._variables import Variables

_MAX_EVENT_BYTES = 80 * 2**20
"""Room for the largest attachment, in base64. The SDK's own limit is less than a screenshot."""

Streams: TypeAlias = tuple[Any, Any]


class Command:
    """A server that runs as a child process."""

    markers: Sequence[FromContext] = ()
    binds: Sequence[str] | None = None
    anonymous = Credentials()

    def __init__(
        self, words: list[str], env: dict[str, str], cwd: str | None, variables: Variables, name: str = ""
    ) -> None:
        if not words:
            raise SettingError("'mcp' needs a server: 'mcp:COMMAND ARGUMENTS' or 'mcp:https://HOST/PATH'.")
        if cwd is not None and not os.path.isdir(cwd):
            raise SettingError(f"The cwd of 'mcp' must be a folder, and {cwd!r} is not.")
        if re.match(r"\w+=", words[0]):
            raise SettingError("No shell runs an MCP server, so give its variables in the setting env.")
        self.label = name or os.path.basename(words[0])  # Its arguments may hold a key.
        self._secrets = Secrets.of_command(words, env).plus(Secrets.of_named(variables.used.items()).values)
        self._parameters = StdioServerParameters(command=words[0], args=words[1:], env=env, cwd=cwd)

    def credentials(self, context: ToolContext[Any]) -> Credentials:
        return self.anonymous

    def caller(self, context: ToolContext[Any]) -> Caller:
        return Caller()

    def secrets(self, credentials: Credentials) -> Secrets:
        return self._secrets

    def advice(self, status: int | None) -> str:
        """Say what to do about a failure to connect."""
        return "Check the command, and what it wrote to standard error"

    @asynccontextmanager
    async def transport(self, credentials: Credentials, end: Callable[[], object]) -> AsyncIterator[Streams]:
        # The child inherits our standard error. In a notebook, `sys.stderr` is no file that it could have.
        async with stdio_client(self._parameters, errlog=cast(TextIO, None)) as streams:
            yield streams


class Address:
    """A server that speaks streamable HTTP, or with `is_sse` the older HTTP+SSE."""

    def __init__(
        self,
        text: str,
        access: Access,
        variables: Variables,
        name: str = "",
        *,
        is_sse: bool = False,
        client: OAuthClient | None = None,
    ) -> None:
        try:
            url = httpx2.URL(text.strip())
        except (httpx2.InvalidURL, ValueError):
            raise SettingError("The MCP server's URL cannot be read. Check its host and port.") from None
        if (
            url.scheme not in ("http", "https")
            or not re.fullmatch(rb"[\w.:-]+", url.raw_host)
            or url.port == 0
        ):
            raise SettingError("An MCP server's URL starts with https:// or http://, and then a host.")
        self.label = name or f"{url.scheme}://{url.netloc.decode()}"  # Some services put the key in the path.
        self.markers: Sequence[FromContext] = access.markers
        self.binds: Sequence[str] | None = access.binds
        self.anonymous = access.anonymous
        self._url = text.strip()
        self._access = access
        self._is_sse = is_sse
        self._secrets = Secrets.of_url(url).plus(Secrets.of_named(variables.used.items()).values)
        is_personal = access.names_nobody and not url.userinfo
        self._sign_in = personal_sign_in(self._url, client or OAuthClient()) if is_personal else None

    def credentials(self, context: ToolContext[Any]) -> Credentials:
        return self._access.credentials(context)

    def caller(self, context: ToolContext[Any]) -> Caller:
        return self._access.caller(context)

    def secrets(self, credentials: Credentials) -> Secrets:
        return self._secrets.plus(value for _, value in credentials.headers)

    def advice(self, status: int | None) -> str:
        """Say what to do about a failure to connect."""
        if status not in (401, 403):
            transport = "HTTP+SSE" if self._is_sse else "streamable HTTP"
            return f"Check that it runs, and that the URL is that of its {transport} endpoint"
        if self.markers:
            return "Check the user's credentials. To list the tools, give some in the setting context"
        if self._sign_in:
            return "Sign in by running this on a terminal, or give its key in the setting headers or auth"
        return "Give its key in the setting headers or auth"

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Shared by all sessions, since loading the certificates would take most of each one's start."""
        return httpx2.create_ssl_context()

    @asynccontextmanager
    async def transport(self, credentials: Credentials, end: Callable[[], object]) -> AsyncIterator[Streams]:
        """Open a transport with its own HTTP client, so that no cookie passes from one user to another."""
        make_client = partial(_SseClient, end) if self._is_sse else httpx2.AsyncClient
        client = make_client(
            headers=credentials.headers,
            auth=self._sign_in or self._access.flow(self._url, credentials),
            verify=self._tls,
            timeout=httpx2.Timeout(30, read=None),  # The tool's own timeout limits the wait for an answer.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            event_hooks={
                "request": [note_request],
                "response": [partial(note_response, is_sse=self._is_sse)],
            },
        )
        if self._is_sse:
            factory: Any = lambda **_: client  # noqa: E731
            async with sse_client(
                self._url, httpx_client_factory=factory, max_sse_event_size=_MAX_EVENT_BYTES
            ) as streams:
                yield streams
            return
        transport = streamable_http_client(
            self._url,
            http_client=client,
            max_sse_event_size=_MAX_EVENT_BYTES,
            keep_open_on_network_error=True,  # One dropped call must not take the others with it.
        )
        async with client, transport as streams:
            yield streams


class _SseClient(httpx2.AsyncClient):
    """Ends its session when a POST fails. The SDK would send no more, and leave each call waiting."""

    def __init__(self, end: Callable[[], object], **settings: Any) -> None:
        super().__init__(**settings)
        self._end = end

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except httpx2.TransportError:
            await self._end_session()
            raise
        if response.is_error:
            await self._end_session()
        return response

    async def _end_session(self) -> None:
        self._end()
        await anyio.lowlevel.checkpoint()  # Stop here, or the SDK would log a traceback with the URL.


Endpoint: TypeAlias = Command | Address


def read_command(
    server: str | Sequence[str | os.PathLike[str]],
    env: Mapping[str, str] | None,
    cwd: str | os.PathLike[str] | None,
) -> Command:
    """Make the endpoint of a command that is given as a line or a list."""
    env = env or {}
    if not isinstance(env, Mapping) or not all(isinstance(value, str) for value in env.values()):
        raise SettingError("The setting env of 'mcp' maps names to texts.")
    variables = Variables()
    expanded = {name: variables.expand(value, "env of 'mcp'") for name, value in env.items()}
    words = split_command(server) if isinstance(server, str) else [os.fspath(word) for word in server]
    return Command(words, expanded, None if cwd is None else os.fspath(cwd), variables)


def split_command(line: str) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError:
        raise SettingError("The MCP server's command has an open quote or ends in a backslash.") from None
