"""A digest that equal values share, whatever the order of their dicts and in whichever process."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

import msgpack

from agentcore._journal.codec import encode

_pack = {"unicode_errors": "surrogatepass"}


def canonical_digest(value: object) -> bytes:
    """Raises UnstorableValueError."""
    return sha256(_canonical(encode(value))).digest()


def _canonical(data: bytes) -> bytes:
    value = msgpack.unpackb(
        data, object_pairs_hook=_sorted_map, ext_hook=_object, strict_map_key=False, **_pack
    )
    packed: bytes = msgpack.packb(value, **_pack)
    return packed


def _sorted_map(pairs: list[tuple[Any, Any]]) -> Any:
    return msgpack.ExtType(0, b"".join(sorted(msgpack.packb(pair, **_pack) for pair in pairs)))


def _object(code: int, payload: bytes) -> Any:
    return msgpack.ExtType(code, _canonical(payload))
