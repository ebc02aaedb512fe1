"""Who a request to a URL is from: the same for all calls, or taken from each call's context."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any, TypeAlias

import httpx2
from mcp.client.oauth import OAuthApp

from agentcore import FromContext, MissingSettingError, SettingError, ToolContext

from ._secrets import is_secret_name

if TYPE_CHECKING:
    from ._variables import Variables

Text: TypeAlias = str | FromContext
Auth: TypeAlias = Text | httpx2.Auth | OAuthApp


@dataclass(frozen=True, slots=True, repr=False)
class Credentials:
    """What one caller sends. Callers share a session only if theirs are equal."""

    headers: tuple[tuple[str, str], ...] = ()
    user: str | None = None
    """Whose they are. With an OAuthApp, it says whose tokens to use."""


@dataclass(frozen=True, slots=True, repr=False)
class Caller:
    """Whom a call is for: the values of its context that tell one user from another. They may be keys."""

    values: tuple[str, ...] = ()

    def digest(self, salt: str | None = None) -> str:
        """Return what a journal may keep of them: a salt and a hash. It is empty if there are none."""
        if not self.values:
            return ""
        salt = os.urandom(16).hex() if salt is None else salt
        return f"{salt}:{sha256(json.dumps([salt, self.values]).encode()).hexdigest()}"

    def matches(self, digest: str) -> bool:
        """Whether the digest was made of this caller."""
        salt, _, _ = digest.partition(":")
        return self.digest(salt) == digest


class Access:
    """The settings `headers`, `auth` and `user`, from which each call's credentials are made."""

    def __init__(
        self,
        headers: Mapping[str, Text] | None,
        auth: Auth | None,
        user: Text | None,
        variables: Variables,
    ) -> None:
        headers = headers or {}
        if not isinstance(headers, Mapping) or not all(isinstance(each, Text) for each in headers.values()):
            raise SettingError("The setting headers of 'mcp' maps names to texts, or to a FromContext.")
        if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in headers):
            raise SettingError("A header's name takes only letters, digits and '-'.")
        if not isinstance(auth, Auth | None):
            raise SettingError("auth is a token, a FromContext, an httpx2.Auth or the MCP SDK's OAuthApp.")
        if isinstance(auth, OAuthApp) and user is None:
            raise SettingError("An OAuthApp as auth goes with user, which says whose tokens to use.")
        has_own_headers = any(isinstance(each, FromContext) for each in headers.values())
        if user is not None and not isinstance(auth, OAuthApp | FromContext) and not has_own_headers:
            raise SettingError("user goes with an OAuthApp, or with a key that is a FromContext.")
        if isinstance(user, str) and not isinstance(auth, OAuthApp):
            raise SettingError("Each context brings its own key, so user must be a FromContext too.")
        if auth is not None and "authorization" in map(str.lower, headers):
            raise SettingError("Give either auth or the header Authorization, and not both.")

        def expanded(value: Text, setting: str) -> Text:
            return variables.expand(value, setting) if isinstance(value, str) else value

        self._headers = {name: expanded(value, f"the header {name}") for name, value in headers.items()}
        self._token = expanded(auth, "auth") if isinstance(auth, Text) else None
        self._flow = None if isinstance(auth, Text) else auth
        self._user = user
        self.anonymous = self._credentials(None)
        """The credentials without all that comes from a context."""

    @property
    def markers(self) -> list[FromContext]:
        """What each call takes from its context."""
        values = (*self._headers.values(), self._token, self._user)
        return [value for value in values if isinstance(value, FromContext)]

    @property
    def identity(self) -> list[FromContext]:
        """The markers that say whom a call is for. Beside a `user`, keys do not, so that they may rotate."""
        if not isinstance(self._user, FromContext):
            return self.markers
        headers = [value for name, value in self._headers.items() if not is_secret_name(name)]
        return [value for value in (self._user, *headers) if isinstance(value, FromContext)]

    @property
    def binds(self) -> list[str] | None:
        """The keys of the context that an approval holds for. None leaves that to the agent."""
        if set(self.identity) == set(self.markers):
            return None
        return [marker.key for marker in self.identity]

    def caller(self, context: ToolContext[Any]) -> Caller:
        """Return whom a call with this context is for."""
        return Caller(tuple(_text_of(marker, context, strips=False) for marker in self.identity))

    @property
    def names_nobody(self) -> bool:
        """Whether the settings give no key and no user."""
        has_key = any(is_secret_name(name) for name, _ in self.anonymous.headers)
        return not (has_key or self.markers or self._flow)

    def credentials(self, context: ToolContext[Any]) -> Credentials:
        """Return a call's credentials. No error repeats a value.

        Raises:
            MissingSettingError: The context lacks a value, or has an empty one.
            SettingError: A value cannot be sent in a header.
        """
        return self._credentials(context) if self.markers else self.anonymous

    def flow(self, url: str, credentials: Credentials) -> httpx2.Auth | None:
        """Return what gets and refreshes the tokens of a session with these credentials."""
        if not isinstance(self._flow, OAuthApp):
            return self._flow
        return self._flow.auth(url, user_id=credentials.user) if credentials.user else None

    def _credentials(self, context: ToolContext[Any] | None) -> Credentials:
        headers = {name: _text_of(value, context) for name, value in self._headers.items()}
        if token := _text_of(self._token, context):
            headers["Authorization"] = f"Bearer {token}"
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise SettingError(f"The header {name} takes one line of plain ASCII.")
        sent = tuple((name, value) for name, value in headers.items() if value)
        return Credentials(sent, _text_of(self._user, context, strips=False) or None)


def _text_of(setting: Text | None, context: ToolContext[Any] | None, *, strips: bool = True) -> str:
    """Return a setting's text, which is empty if it needs a context and there is none."""
    if isinstance(setting, FromContext):
        if context is None:
            return ""
        value = context.resolve(setting)
        text = str(value.get_secret_value() if hasattr(value, "get_secret_value") else value)
        if not text.strip():  # A server may take a missing header for "anyone".
            raise MissingSettingError(f"{setting.key!r} in the request's context is empty. Give it a value.")
    else:
        text = setting or ""
    return text.strip() if strips else text  # A key that was read from a file ends in a newline.
