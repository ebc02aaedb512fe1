"""Where requests go and with which credentials, from settings or the environment."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agentcore import MissingSettingError, SettingError

from ._preset import Preset


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str = field(repr=False)
    address: str
    """The host and port, which are all of the URL that is safe to print."""
    is_vendors_own: bool
    uses_environment: bool = False
    """Whether the vendor's variables are meant for this server."""
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


def find_endpoint(
    preset: Preset, base_url: str | None, api_key: str | None, headers: Mapping[str, str]
) -> Endpoint:
    """Settle the address and the key. The environment's key goes only to the environment's address."""
    default_url = os.environ.get(preset.url_variable, "").strip() or preset.base_url or ""
    url = (base_url or default_url).strip()
    if not url:
        raise MissingSettingError(f"{preset.title} needs an address: set {preset.url_variable} or base_url.")
    if (address := _address(url)) is None:
        raise SettingError(
            f"{'base_url' if base_url else preset.url_variable} must be a URL such as "
            f"{preset.base_url or 'https://HOST/PATH'}."
        )
    if preset.path and not (parts := urlsplit(url)).path.strip("/"):
        url = parts._replace(path=preset.path).geturl()
    is_own = _is_own(url, preset)
    uses_environment = _origin(url) == _origin(default_url) or (is_own and _is_own(default_url, preset))

    key = (api_key or (os.environ.get(preset.key_variable, "") if uses_environment else "")).strip()
    if not key and preset.needs_key and (is_own or not (preset.base_url or headers)):
        raise MissingSettingError(_ask_for_key(preset, uses_environment))
    # The HTTP library's own complaint about a character would quote the secret.
    if not re.fullmatch(r"[!-~]*", key):
        raise SettingError(
            f"{'api_key' if api_key else preset.key_variable} holds a space, or a character that no key has. "
            "Copy the key again."
        )
    headers = {name: str(value).strip() for name, value in headers.items()}
    if not all(re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{value}", re.A) for name, value in headers.items()):
        raise SettingError("headers holds a line break, or a character that no header may have.")
    return Endpoint(url, address, is_own, uses_environment, key or None, headers)


def endpoint_of_client(preset: Preset, url: str) -> Endpoint:
    """The caller's own client brings its address, and keeps its credentials to itself."""
    return Endpoint(url, _address(url) or "", _is_own(url, preset))


def _ask_for_key(preset: Preset, uses_environment: bool) -> str:
    need, variable = f"{preset.title} needs a key", preset.key_variable
    if not uses_environment:
        return f"{need}: pass api_key, as {variable} goes only to the address in {preset.url_variable}."
    other_way = f" For a server that needs none, set {preset.url_variable}." if preset.base_url else ""
    return f"{need}: set {variable}.{other_way}"


def _is_own(url: str, preset: Preset) -> bool:
    """Whether it is the vendor's address, or a region's under it."""
    (scheme, address), (own_scheme, own) = _origin(url), _origin(preset.base_url or "")
    return bool(own) and scheme == own_scheme and f".{address}".endswith(f".{own}")


def _origin(url: str) -> tuple[str, str | None]:
    return url.partition(":")[0].lower(), _address(url)


def _address(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        _ = parts.port  # Reading it checks it.
    except ValueError:
        return None
    is_valid = parts.scheme in ("http", "https") and parts.hostname and url.isprintable() and " " not in url
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return parts.netloc.rpartition("@")[2].lower().removesuffix(usual_port) if is_valid else None
