"""An encoding that equal values share, whatever the order of their dicts and in whichever process."""

from __future__ import annotations

import re
from typing import Any

import msgpack

from agentcore._journal.codec import encode

_OPTIONS: dict[str, Any] = {"unicode_errors": "surrogatepass"}
# The first bytes of msgpack's maps and extensions. An encoding without any of them has nothing to sort.
_may_hold_a_map = re.compile(rb"[\x80-\x8f\xc7-\xc9\xd4-\xd8\xde\xdf]").search


def canonical(value: object) -> bytes:
    """For digests; it cannot be decoded. Raises UnstorableValueError."""
    return _sorted(encode(value))


def _sorted(data: bytes) -> bytes:
    if not _may_hold_a_map(data):
        return data
    return _pack(
        msgpack.unpackb(data, object_pairs_hook=_map, ext_hook=_object, strict_map_key=False, **_OPTIONS)
    )


def _map(pairs: list[tuple[Any, Any]]) -> Any:
    return msgpack.ExtType(0, b"".join(sorted(map(_pack, pairs))))


def _object(code: int, payload: bytes) -> Any:
    return msgpack.ExtType(code, _sorted(payload))


def _pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, buf_size=256, **_OPTIONS)
    return packed
