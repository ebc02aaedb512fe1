"""Reads the file of MCP servers that Claude Code, Claude Desktop, Cursor or VS Code keeps."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from agentcore import SettingError
from agentcore.text import decode

from ._credentials import Access
from ._endpoints import Address, Command, Endpoint, split_command
from ._sign_in import OAuthClient
from ._variables import Variables

# Each takes a string whole, closed or not, so that nothing inside one counts and the text is read once.
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])", re.DOTALL)
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_TRANSPORTS = ("stdio", "local", "http", "streamablehttp", "sse")
_EDITOR_FOLDERS = (".cursor", ".vscode")


class ConfigFile:
    """A file of servers. A fault in one server's entry shows only when its endpoint is made."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Read the file, or raise SettingError."""
        file = Path(os.path.abspath(os.path.expanduser(path)))
        document = _read_jsonc(file)
        self.path = file
        self.entries = _entries_of(document, file)
        """Each server's settings, by its name."""
        self._project = file.parent.parent if file.parent.name in _EDITOR_FOLDERS else file.parent
        self._defined = {
            **dict.fromkeys(
                ("workspaceFolder", "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT"), str(self._project)
            ),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            **_input_defaults(document.get("inputs")),
            "workspaceFolderBasename": self._project.name,
            "userHome": os.path.expanduser("~"),
        }

    def is_enabled(self, name: str) -> bool:
        entry = self.entries[name]
        return not (isinstance(entry, dict) and (entry.get("disabled") or entry.get("enabled") is False))

    def endpoint(self, name: str) -> Endpoint:
        """Make a server's endpoint, or raise SettingError. No error repeats a value."""
        entry = self.entries[name]
        if not _is_server(entry):
            raise SettingError('It needs a "command" or a "url".')
        transport = re.sub("[-_]", "", str(entry.get("type") or entry.get("transport") or "")).lower()
        if transport and transport not in _TRANSPORTS:
            raise SettingError('Its "type" must be "stdio", "http" or "sse".')
        variables = Variables(self._defined)
        url_key = next((key for key in _URL_KEYS if entry.get(key)), None)
        if url_key is None:
            return self._command(name, entry, variables)
        url = _expanded(entry[url_key], url_key, variables)
        access = Access(_texts(entry, "headers"), None, None, variables)
        # Cursor names no type, and such servers are at /sse.
        is_sse = transport == "sse" or (not transport and url.partition("?")[0].rstrip("/").endswith("/sse"))
        client = _oauth_client(entry.get("oauth"), variables)
        return Address(url, access, variables, name, is_sse=is_sse, client=client)

    def _command(self, name: str, entry: dict[str, Any], variables: Variables) -> Command:
        arguments = entry.get("args") or []
        if not isinstance(arguments, list):
            raise SettingError('Its "args" must be a list, as in ["-y", "some-server"].')
        program = os.path.expanduser(_expanded(entry["command"], "command", variables).strip())
        # Cursor also takes a whole line as the command.
        is_line = not (arguments or os.path.exists(self._project / program))
        words = split_command(program) if is_line else [program]
        words += (_expanded(each, "args", variables) for each in arguments)
        env = {}
        if env_file := entry.get("envFile"):
            text = _read_text(self._within_project(_expanded(env_file, "envFile", variables)))
            env = {key: value or "" for key, value in dotenv_values(stream=io.StringIO(text)).items()}
        env |= {key: variables.expand(value, f"env {key}") for key, value in _texts(entry, "env").items()}
        cwd = self._within_project(_expanded(entry.get("cwd") or ".", "cwd", variables))
        return Command(words, env, str(cwd), variables, name)

    def _within_project(self, path: str) -> Path:
        return self._project / os.path.expanduser(path)


def _read_text(file: Path) -> str:
    try:
        return decode(file.read_bytes())
    except OSError as error:
        raise SettingError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise SettingError(f"{file} is not text in a known encoding. Save it as UTF-8.") from None


def _read_jsonc(file: Path) -> dict[str, Any]:
    """Read JSON with the comments and trailing commas that editors allow."""

    def blank(found: re.Match[str]) -> str:
        """Keep a string. Make spaces of anything else, so that an error names the right line and column."""
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    text = re.sub(r"\r\n?", "\n", _read_text(file))
    try:
        document = json.loads(_TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)))
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{file} is not valid JSON: {error}.") from None
    return document if isinstance(document, dict) else {}


def _entries_of(document: dict[str, Any], file: Path) -> dict[str, Any]:
    """Find the servers. VS Code's settings have them under "mcp", and Claude Code's plugins at the top."""
    section = document["mcp"] if isinstance(document.get("mcp"), dict) else {}
    for entries in (document.get("mcpServers"), document.get("servers"), section.get("servers")):
        if isinstance(entries, dict):
            return entries
    if entries := {name: entry for name, entry in document.items() if _is_server(entry)}:
        return entries
    raise SettingError(f'{file} lists no MCP servers. Put them in an object named "mcpServers".')


def _is_server(entry: object) -> bool:
    return isinstance(entry, dict) and any(entry.get(key) for key in ("command", *_URL_KEYS))


def _input_defaults(inputs: object) -> dict[str, str]:
    listed = inputs if isinstance(inputs, list) else []
    return {
        f"input:{each.get('id')}": str(each["default"])
        for each in listed
        if isinstance(each, dict) and "default" in each
    }


def _oauth_client(settings: object, variables: Variables) -> OAuthClient | None:
    if not isinstance(settings, dict):
        return None
    texts = {key: _expanded(settings.get(key) or "", key, variables) for key in ("clientId", "callbackPort")}
    port = texts["callbackPort"]
    if port and not (port.isdecimal() and int(port) < 2**16):
        raise SettingError('Its "callbackPort" must be the number of a port.')
    scopes = settings.get("scopes") or ""
    names = " ".join(map(str, scopes)) if isinstance(scopes, list) else str(scopes)
    return OAuthClient(texts["clientId"] or None, int(port or 0), tuple(names.split()) or None)


def _texts(entry: Mapping[str, Any], key: str) -> dict[str, str]:
    """Return an entry's `env` or `headers`, without those that are null."""
    values = entry.get(key) or {}
    if not isinstance(values, dict):
        raise SettingError(f'Its "{key}" must be an object, as in {{"NAME": "value"}}.')
    return {name: _text(value, key) for name, value in values.items() if value is not None}


def _expanded(value: object, key: str, variables: Variables) -> str:
    return variables.expand(_text(value, key), f'"{key}"')


def _text(value: object, key: str) -> str:
    """Return a text as it is, and a number or a boolean as JSON writes it."""
    if isinstance(value, dict | list):
        raise SettingError(f'Its "{key}" has a list or an object where a text belongs.')
    return value if isinstance(value, str) else json.dumps(value)
