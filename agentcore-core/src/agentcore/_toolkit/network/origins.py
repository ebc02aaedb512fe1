"""Reads which server a URL leads to."""

from __future__ import annotations

from typing import NamedTuple
from urllib.parse import urlsplit

_USUAL_PORTS = {"http": ":80", "https": ":443"}


class Origin(NamedTuple):
    """The server that a URL leads to. It is all of the URL that is safe to print."""

    scheme: str
    address: str
    """The host in lower case, with its port unless that is the scheme's usual one."""


def origin_of(url: str) -> Origin | None:
    """Return the origin of a whole http or https URL, and None for any other text."""
    try:
        parts = urlsplit(url)
        _ = parts.port  # Reading it checks it.
    except ValueError:
        return None
    if parts.scheme not in _USUAL_PORTS or not parts.hostname or not url.isprintable() or " " in url:
        return None
    _, _, address = parts.netloc.rpartition("@")
    return Origin(parts.scheme, address.lower().removesuffix(_USUAL_PORTS[parts.scheme]))
