"""Who has signed in."""

from __future__ import annotations

import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import Response

from agentcore import SettingError

_SESSION_SECONDS = 12 * 3600
_MAX_SESSIONS = 1000
_MAX_NAME = 80


@dataclass
class SignIn:
    """A person who has signed in."""

    name: str
    expires: float
    form_key: str = field(default_factory=secrets.token_urlsafe)
    """A secret in every form. A cookie is not enough: a page on another port counts as the same site."""

    def has_key(self, form_key: str) -> bool:
        return hmac.compare_digest(form_key.encode(), self.form_key.encode())


class Sessions:
    """The sessions of those who have given the console's token. They are kept in memory."""

    def __init__(self, token: str) -> None:
        if not token.strip():
            raise SettingError("The console's token is empty. Give one.")
        self._token = token.strip().encode()
        self._by_digest: dict[bytes, SignIn] = {}
        # Cookies know no ports, so two consoles on one host need names of their own.
        self._cookie = f"agentcore_console_{secrets.token_hex(4)}"

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self._token)

    def find(self, request: Request) -> SignIn | None:
        """Return the session that a request's cookie names, unless it has ended."""
        session = self._by_digest.get(_digest(request.cookies.get(self._cookie, "")))
        return session if session and session.expires >= time.time() else None

    def start(self, name: str, request: Request, response: Response) -> None:
        """Start a session, and set its cookie on the response."""
        if len(self._by_digest) >= _MAX_SESSIONS:
            del self._by_digest[next(iter(self._by_digest))]
        key = secrets.token_urlsafe()
        name = name.strip()[:_MAX_NAME] or "console"
        self._by_digest[_digest(key)] = SignIn(name, time.time() + _SESSION_SECONDS)
        response.set_cookie(
            self._cookie,
            key,
            path=request.scope.get("root_path") or "/",
            secure=request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )


def _digest(key: str) -> bytes:
    """Hash a session's key, so that the time of a look-up tells nothing of it."""
    return hashlib.sha256(key.encode()).digest()
