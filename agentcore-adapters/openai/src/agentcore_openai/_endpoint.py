"""Where requests go and with which credentials, from settings or the environment."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agentcore import MissingSettingError, SettingError
from agentcore.network import check_key, origin_of

from ._preset import Preset


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A server's address, with the key and the headers that go to it."""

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
    if (origin := origin_of(url)) is None:
        raise SettingError(
            f"{'base_url' if base_url else preset.url_variable} must be a URL such as "
            f"{preset.base_url or 'https://HOST/PATH'}."
        )
    parts = urlsplit(url)
    if preset._quirks.path and not parts.path.strip("/"):
        url = parts._replace(path=preset._quirks.path).geturl()
    is_own = _is_own(url, preset)
    uses_environment = origin == origin_of(default_url) or (is_own and _is_own(default_url, preset))

    key = api_key or (os.environ.get(preset.key_variable) if uses_environment else None)
    key = check_key(key, "api_key" if api_key else preset.key_variable)
    if not key and preset.needs_key and (is_own or not (preset.base_url or headers)):
        raise MissingSettingError(_ask_for_key(preset, uses_environment))
    headers = {name: str(value).strip() for name, value in headers.items()}
    if not all(re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{value}", re.A) for name, value in headers.items()):
        raise SettingError("headers holds a line break, or a character that no header may have.")
    return Endpoint(url, origin.address, is_own, uses_environment, key, headers)


def endpoint_of_client(preset: Preset, url: str) -> Endpoint:
    """The endpoint of a caller's own client, which keeps its credentials to itself."""
    origin = origin_of(url)
    return Endpoint(url, origin.address if origin else "", _is_own(url, preset))


def _ask_for_key(preset: Preset, uses_environment: bool) -> str:
    need = f"{preset.title} needs a key"
    variable = preset.key_variable
    if not uses_environment:
        return f"{need}: pass api_key, as {variable} goes only to the address in {preset.url_variable}."
    other_way = f" For a server that needs none, set {preset.url_variable}." if preset.base_url else ""
    return f"{need}: set {variable}.{other_way}"


def _is_own(url: str, preset: Preset) -> bool:
    """Whether it is the vendor's address, or a region's under it."""
    origin = origin_of(url)
    own = origin_of(preset.base_url or "")
    if origin is None or own is None:
        return False
    return origin.scheme == own.scheme and f".{origin.address}".endswith(f".{own.address}")
