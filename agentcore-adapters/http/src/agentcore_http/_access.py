"""Where an OpenAPI operation is sent, and with which credentials."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin

from agentcore import SettingError

from ._document import Document, UnusableError
from ._operations import Operation
from ._service import Auth, Preset, as_base_url, authorization, origin_of, without_secrets
from ._styles import PLACEHOLDER


def server_of(document: Document, operation: Operation, url: str | None, *, is_private: bool) -> str:
    """The base URL that a document gives. Private values go only to the origin that it came from, `url`."""
    own_servers = operation.details.get("servers") or operation.shared.get("servers")
    try:
        return _choose_server(document, own_servers or document.root.get("servers"), url, is_private)
    except SettingError as error:
        if own_servers:  # The other operations may have a usable one.
            raise UnusableError(str(error).removesuffix(".")) from None
        raise


def _choose_server(document: Document, servers: Any, url: str | None, is_private: bool) -> str:
    addresses = [_server_url(document, server) for server in document.objects(servers)] or ["/"]
    try:
        addresses = [urljoin(url or "", address) for address in addresses]
        same_origin = [address for address in addresses if url and origin_of(address) == origin_of(url)]
        address = as_base_url((same_origin or addresses)[0], "A server")
    except ValueError:
        raise SettingError(f"{document.name} gives no whole URL for its server. Pass base_url.") from None
    if is_private and not same_origin:
        raise SettingError(
            f"{document.name} names the server {without_secrets(address)}, but credentials and fixed values "
            "go only where the application says. If that is the right one, pass it as base_url."
        )
    return address


def _server_url(document: Document, server: dict[str, Any]) -> str:
    """A server's URL, with each of its variables at its default."""
    variables = document.object(server.get("variables"))
    return PLACEHOLDER.sub(
        lambda match: str(document.object(variables.get(match[1])).get("default", "")),
        str(server.get("url") or "/").strip(),
    )


class Credentials:
    """The `auth` setting, matched with a document's security schemes."""

    def __init__(self, document: Document, auth: Auth | Mapping[str, Auth] | None) -> None:
        self._document = document
        declared = document.object(document.root.get("components")).get("securitySchemes")
        schemes = {} if auth is None else document.object(declared)
        self._presets: dict[str, Preset] = {}
        if isinstance(auth, Mapping):
            if unknown := [name for name in auth if name not in schemes]:
                offer = ", ".join(map(repr, schemes)) or "none"
                raise SettingError(f"auth names the scheme {unknown[0]!r}, but the document has: {offer}.")
            self._presets = {name: self._preset(name, schemes[name], value) for name, value in auth.items()}
        elif auth is not None and len(schemes) > 1:
            first = next(iter(schemes))
            raise SettingError(
                f"The document has the security schemes {', '.join(map(repr, schemes))}. "
                f"Say which is meant, as in auth={{{first!r}: ...}}."
            )
        elif auth is not None:
            self._presets = {name: self._preset(name, scheme, auth) for name, scheme in schemes.items()}
            self._presets = self._presets or {"": authorization(auth)}

    def of(self, operation: Operation) -> tuple[Preset, ...]:
        """The credentials for the first of an operation's security requirements that can be met."""
        security = operation.details.get("security", self._document.root.get("security"))
        if security is None:  # Many documents forget to say.
            return tuple(self._presets.values()) if len(self._presets) == 1 else ()
        for requirement in self._document.objects(security):
            if requirement and requirement.keys() <= self._presets.keys():
                return tuple(self._presets[name] for name in requirement)
        return ()

    def _preset(self, name: str, node: Any, value: Auth) -> Preset:
        """Put a credential where its security scheme wants it."""
        scheme = self._document.object(node)
        kind = scheme.get("type")
        http_scheme = str(scheme.get("scheme", "")).lower() if kind == "http" else None
        is_basic = http_scheme == "basic"
        if is_basic != isinstance(value, tuple | list):
            wanted = "a pair of a user and a password" if is_basic else "one key or token"
            raise SettingError(f"The security scheme {name!r} takes {wanted}.")
        if kind == "apiKey" and scheme.get("in") in ("header", "query", "cookie") and scheme.get("name"):
            return Preset(scheme["in"], str(scheme["name"]), value)
        if http_scheme in ("basic", "bearer") or kind in ("oauth2", "openIdConnect"):
            return authorization(value)
        raise SettingError(f"auth can't serve the security scheme {name!r}. Use headers, or a transport.")
