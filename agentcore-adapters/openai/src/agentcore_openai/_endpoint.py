"""Where requests go and with which key, from settings or the environment."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agentcore import MissingSettingError, SettingError

_OPENAI_HOST = "api.openai.com"


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str = field(repr=False)
    key: str | None = field(repr=False)
    address: str
    """The host and port, which are all of the URL that is safe to print."""
    is_openai: bool
    uses_environment: bool
    """Whether the OPENAI_* variables are meant for this server."""


def find_endpoint(base_url: str | None, api_key: str | None) -> Endpoint:
    """Settle the address and the key. The environment's key goes only to the environment's address."""
    default_url = os.environ.get("OPENAI_BASE_URL", "").strip() or f"https://{_OPENAI_HOST}/v1"
    url = (base_url or default_url).strip()
    address = _address(url)
    if address is None:
        raise SettingError(
            f"{'base_url' if base_url else 'OPENAI_BASE_URL'} must be a URL such as http://localhost:8080/v1."
        )
    uses_environment = _origin(url) == _origin(default_url)
    is_openai = address == _OPENAI_HOST or address.endswith(f".{_OPENAI_HOST}")

    key = (api_key or (os.environ.get("OPENAI_API_KEY", "") if uses_environment else "")).strip()
    if not key and is_openai:
        raise MissingSettingError(
            "OpenAI needs a key: set OPENAI_API_KEY. For a server that needs none, set OPENAI_BASE_URL."
            if uses_environment
            else "OpenAI needs a key: pass api_key, as OPENAI_API_KEY is for the default address only."
        )
    if not re.fullmatch(r"[!-~]*", key):  # The HTTP library's own complaint would quote the key.
        raise SettingError(
            f"{'api_key' if api_key else 'OPENAI_API_KEY'} holds a space, or a character that no key has. "
            "Copy the key again."
        )
    return Endpoint(url, key or None, address, is_openai, uses_environment)


def _origin(url: str) -> tuple[str, str | None]:
    return url.partition(":")[0].lower(), _address(url)


def _address(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        _ = parts.port  # Reading it checks it.
    except ValueError:
        return None
    is_valid = parts.scheme in ("http", "https") and parts.hostname and url.isprintable() and " " not in url
    return parts.netloc.rpartition("@")[2].lower() if is_valid else None
