"""The OAuth sign-in for a URL whose settings name nobody: that of the person who runs the program."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mcp.client.oauth import (
    AuthContext,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

_CLIENT_NAME = "AgentCore"
_USER = "local"
"""The name under which the SDK's BrowserAuth keeps its tokens, so that it can share the file."""


@dataclass(frozen=True, slots=True)
class OAuthClient:
    """A client that a file of servers names, for an authorization server that registers none itself."""

    client_id: str | None = None
    callback_port: int | None = None
    scopes: tuple[str, ...] | None = None


class _TokenFile(FileOAuthStore):
    """The SDK's file of tokens, which is made only once there is one to keep. Most servers need none."""

    def __init__(self) -> None:
        base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/state"
        self._folder = Path(os.path.expanduser(base), "agentcore", "mcp")
        super().__init__(self._folder, encryption_key=None)

    async def get(self, key: StoreKey) -> str | None:
        return await super().get(key) if os.path.exists(self._folder) else None


def personal_sign_in(url: str, client: OAuthClient) -> UserAuth:
    """Return the flow that uses the stored tokens. On a terminal, it opens the browser to get new ones."""
    settings = ServerSettings(scopes=client.scopes)
    if client.callback_port:
        redirect_uri = f"http://localhost:{client.callback_port}/callback"
        settings = replace(settings, redirect_uri=redirect_uri, allow_fixed_redirect_uri=True)

    async def settings_for(_: AuthContext) -> ServerSettings:
        """Add the client, whose issuer such a file does not name. It has no secret to send astray."""
        nonlocal settings
        if client.client_id and settings.client is None:
            explorer = OAuthApp(_CLIENT_NAME, store=InMemoryOAuthStore()).auth(url, user_id=_USER)
            issuer = (await explorer.discover()).authorization_server.issuer
            settings = replace(settings, client=RegisteredClient(issuer=issuer, client_id=client.client_id))
        return settings

    app = OAuthApp(
        _CLIENT_NAME,
        store=_TokenFile(),
        authorization_handler=authorize_in_browser if _has_terminal() else None,
        server_settings=settings_for,
    )
    return app.auth(url, user_id=_USER)


def _has_terminal() -> bool:
    """Whether standard input and standard error are a terminal."""
    return os.isatty(0) and os.isatty(2)
