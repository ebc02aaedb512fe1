"""Where a server is, a command or a URL, and how to open a transport to it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TextIO, TypeAlias, cast

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from agentcore import MissingSettingError, SettingError

from ._exchanges import note_response
from ._secrets import Secrets

_MAX_EVENT_BYTES = 80 * 2**20
"""Room for the largest attachment, in base64. The SDK's own limit is less than a screenshot."""


class Command:
    """A server that runs as a child process."""

    def __init__(self, words: list[str], env: dict[str, str], cwd: str | None) -> None:
        if cwd is not None and not os.path.isdir(cwd):
            raise SettingError(f"The cwd of 'mcp' must be a folder, and {cwd!r} is not.")
        if re.match(r"\w+=", words[0]):
            raise SettingError("No shell runs an MCP server, so give its variables in the setting env.")
        self.label = os.path.basename(words[0])  # Its arguments may hold a key.
        self.secrets = Secrets.of_command(words, env)
        self._parameters = StdioServerParameters(command=words[0], args=words[1:], env=env, cwd=cwd)

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[tuple[Any, Any]]:
        # The child inherits our standard error. In a notebook, `sys.stderr` is no file that it could have.
        async with stdio_client(self._parameters, errlog=cast(TextIO, None)) as streams:
            yield streams


class Address:
    """A server that speaks streamable HTTP."""

    def __init__(self, text: str, headers: dict[str, str]) -> None:
        try:
            self._url = url = httpx2.URL(text)
        except (httpx2.InvalidURL, ValueError):
            raise SettingError("The MCP server's URL cannot be read. Check its host and port.") from None
        if url.scheme not in ("http", "https") or not url.host:
            raise SettingError("An MCP server's URL starts with https:// or http://, and then a host.")
        self._headers = {name: value.strip() for name, value in headers.items()}
        for name, value in self._headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise SettingError("A header's name takes only letters, digits and '-'.")
            if not (value.isascii() and value.isprintable()):
                raise SettingError(f"The header {name} takes one line of plain ASCII.")
        self.label = f"{url.scheme}://{url.netloc.decode()}"  # Some services put the key in the path.
        self.secrets = Secrets.of_address(url, self._headers)

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[tuple[Any, Any]]:
        client = httpx2.AsyncClient(
            headers=self._headers,
            timeout=httpx2.Timeout(30, read=None),  # The tool's own timeout limits the wait for an answer.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            event_hooks={"response": [note_response]},
        )
        transport = streamable_http_client(
            str(self._url),
            http_client=client,
            max_sse_event_size=_MAX_EVENT_BYTES,
            keep_open_on_network_error=True,  # One dropped call must not take the others with it.
        )
        async with client, transport as streams:
            yield streams


Endpoint: TypeAlias = Command | Address


def read_endpoint(
    server: str | Sequence[str | os.PathLike[str]],
    env: Mapping[str, str] | None,
    cwd: str | os.PathLike[str] | None,
    headers: Mapping[str, str] | None,
) -> Endpoint:
    """Read `server` as a URL or a command, and refuse the settings that belong to the other kind."""
    if isinstance(server, str) and re.match(r"\s*\w+://", server):
        if env or cwd:
            raise SettingError("env and cwd are for an MCP server that is a command. A URL takes headers.")
        return Address(server.strip(), _expanded("headers", headers))
    if headers:
        raise SettingError("headers are for an MCP server at a URL. A command takes env.")
    words = _split(server) if isinstance(server, str) else [os.fspath(word) for word in server]
    if not words:
        raise SettingError("'mcp' needs a server: 'mcp:COMMAND ARGUMENTS' or 'mcp:https://HOST/PATH'.")
    return Command(words, _expanded("env", env), None if cwd is None else os.fspath(cwd))


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError:
        raise SettingError("The MCP server's command has an open quote or ends in a backslash.") from None


def _expanded(setting: str, values: Mapping[str, str] | None) -> dict[str, str]:
    """The values of a setting, with each `${NAME}` replaced by that environment variable."""

    def variable(found: re.Match[str]) -> str:
        name = found["name"]
        if not (value := os.environ.get(name)):
            raise MissingSettingError(f"Set the environment variable {name}, for {setting} of 'mcp'.")
        return value

    values = values or {}
    if not isinstance(values, Mapping) or not all(isinstance(value, str) for value in values.values()):
        raise SettingError(f"The setting {setting} of 'mcp' maps names to texts.")
    return {name: re.sub(r"\$\{(?P<name>\w+)\}", variable, value) for name, value in values.items()}
