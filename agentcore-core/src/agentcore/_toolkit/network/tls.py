"""Shares one SSL context between clients."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ssl import SSLContext


def shared_ssl_context(make: Callable[[], SSLContext]) -> SSLContext:
    """Return one SSL context for all who pass this function, as loading the certificates is slow.

    It is made anew if SSL_CERT_FILE or SSL_CERT_DIR has changed. Do not alter it.

    Example:
        client = httpx.Client(verify=shared_ssl_context(httpx.create_ssl_context))
    """
    return _context_for(make, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=16)
def _context_for(make: Callable[[], SSLContext], *environment: str | None) -> SSLContext:
    """Make a context. The variables that `make` reads are passed only as the key of the cache."""
    return make()
