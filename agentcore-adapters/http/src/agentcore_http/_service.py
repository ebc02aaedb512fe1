"""What the application decides about a service: its address, its credentials and the limits of a call."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from urllib.parse import quote, urlsplit

from agentcore import FromContext, MissingSettingError, SettingError, ToolContext

if TYPE_CHECKING:
    from httpx import AsyncBaseTransport

Text: TypeAlias = str | FromContext
Auth: TypeAlias = Text | tuple[Text, Text]
Place: TypeAlias = Literal["path", "query", "header", "cookie", "body"]

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
SECRET_NAME = re.compile("auth(?!or(?!iz))|cookie|credential|key|passw|secret|session|^sig|token", re.I)


@dataclass(frozen=True, slots=True, repr=False)
class Preset:
    """A header, cookie or query parameter that the application sets."""

    place: Place
    name: str
    value: Auth
    prefix: str = ""
    is_secret: bool = True

    def __post_init__(self) -> None:
        if self.place != "query":
            check_header_name(self.name)
        parts = self.value if isinstance(self.value, tuple) else (self.value,)
        if not any(isinstance(part, FromContext) for part in parts):
            self.resolve(ToolContext())

    def resolve(self, context: ToolContext[Any]) -> str:
        """The value for one call, without the prefix. No error repeats it."""
        if isinstance(self.value, tuple):
            pair = ":".join(str(value_of(part, context)) for part in self.value)
            return base64.b64encode(pair.encode()).decode()
        value = value_of(self.value, context)
        text = "" if value is None else str(value).strip()  # A key read from a file ends in a newline.
        if not text and (self.is_secret or value is None):
            raise MissingSettingError(f"The value for the {self.place} {self.name} is empty. Give it one.")
        if self.place != "query":
            check_header_value(self.place, self.name, text)
        return text


def value_of(setting: Any, context: ToolContext[Any]) -> Any:
    """A setting's value for one call. An empty one from the context fails: a service may read it as "any"."""
    value = context.resolve(setting)
    value = value.get_secret_value() if hasattr(value, "get_secret_value") else value
    if isinstance(setting, FromContext) and value in ("", [], ()):
        raise MissingSettingError(f"{setting.key!r} in the request's context is empty. Give it a value.")
    return value


def check_header_name(name: str) -> None:
    if not _TOKEN.fullmatch(name):
        raise SettingError(f"{name[:60]!r} can't name a header or a cookie. Use letters, digits and '-'.")


def check_header_value(place: Place, name: str, text: str) -> None:
    if not (text.isascii() and text.isprintable()) or (place == "cookie" and ";" in text):
        raise SettingError(f"The value for the {place} {name} has a character that can't be sent. Encode it.")


def presets_of(headers: Mapping[str, Text] | None, query: Mapping[str, Text] | None) -> tuple[Preset, ...]:
    given: list[tuple[Place, Mapping[str, Text] | None]] = [("header", headers), ("query", query)]
    return tuple(
        Preset(place, name, value, is_secret=bool(SECRET_NAME.search(name)))
        for place, values in given
        for name, value in (values or {}).items()
    )


def authorization(auth: Auth) -> Preset:
    """The Authorization header: Bearer for a token, and Basic for a pair of a user and a password."""
    if isinstance(auth, tuple | list):
        if len(auth) != 2 or None in auth:
            raise SettingError("auth is a token, or a pair of a user and a password.")
        user, password = auth
        return Preset("header", "Authorization", (user, password), "Basic ")
    return Preset("header", "Authorization", auth, "Bearer ")


def origin_of(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def check_url(url: str, what: str) -> None:
    """Raise unless it is a whole HTTP URL with no credentials. No error repeats it, as it may hold a key."""
    try:
        scheme, host, _ = origin_of(url)
    except ValueError:
        scheme = host = ""
    if scheme not in ("http", "https") or not host or not url.isprintable() or "\\" in url:
        raise SettingError(f"{what} must be a whole URL, such as https://api.example.com/v1.")
    if "@" in urlsplit(url).netloc:
        raise SettingError(f"{what} can't hold a user or a password. Pass them as auth.")


def as_base_url(url: str, what: str) -> str:
    check_url(url, what)
    if "?" in url or "#" in url:
        raise SettingError(f"{what} can't have a query or a fragment. Pass fixed parameters as query.")
    return url.rstrip("/")


def without_secrets(url: str) -> str:
    """A URL without the parts that may hold a key."""
    parts = urlsplit(url)
    _, _, host = parts.netloc.rpartition("@")
    return quote(f"{parts.scheme}://{host}{parts.path}"[:200], safe=":/%[]")


@dataclass(frozen=True, slots=True)
class Policy:
    """How every call to a service is made."""

    approve: bool
    timeout: float
    max_bytes: int
    max_retries: int
    idempotency_header: str | None
    transport: AsyncBaseTransport | None = field(repr=False)

    def __post_init__(self) -> None:
        if not 0 < self.timeout <= 86_400 or self.max_bytes < 1 or self.max_retries < 0:
            raise SettingError(
                "'http' needs a timeout above 0 and up to 86400 seconds, max_bytes of at least 1, "
                "and max_retries of at least 0."
            )
        if self.idempotency_header:
            check_header_name(self.idempotency_header)
