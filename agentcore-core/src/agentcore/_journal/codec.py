"""Values as bytes: each comes back equal and of the same type, or is refused.

Plain data is msgpack's own. Anything else is an extension that holds `[type name, data]`.
"""

from __future__ import annotations

from typing import Any

import msgpack

from agentcore._journal.kinds import StoredObject, dump, find_class, load
from agentcore._kernel import survey
from agentcore.errors import JournalError, UnstorableValueError

MAX_CONTAINER_DEPTH = 200
"""Of lists and dicts, directly inside each other."""
MAX_OBJECT_DEPTH = 50
"""Of all other values, inside each other."""
MAX_BYTES = 256 << 20
"""Of one value. A part that it holds in several places counts each time, since it is stored each time."""

_OBJECT = 1
# msgpack takes these without asking, and would give back something else.
_MISTAKEN = (bytearray, memoryview, msgpack.ExtType, msgpack.Timestamp)
_TOO_DEEP, _TOO_LARGE = 2, 3
_UNPACK_OPTIONS: dict[str, Any] = {"strict_map_key": False, "unicode_errors": "surrogatepass"}


class _Encoder:
    """Encodes at one depth of objects. A packer cannot be re-entered, so each depth has its own."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._inner: _Encoder | None = None
        # By id, with the object, which keeps that id taken. Encoding a shared object anew, or a set's
        # items once to sort and once to store them, would double the work at each depth.
        self._known: dict[int, tuple[object, msgpack.ExtType]] = {}
        self._size = 0
        self._pack = msgpack.Packer(
            default=self._extension, strict_types=True, unicode_errors="surrogatepass", buf_size=4096
        ).pack

    def encode(self, value: object) -> bytes:
        self._size = 0
        if finding := survey(value, MAX_CONTAINER_DEPTH, MAX_BYTES, _MISTAKEN):
            if finding == _TOO_LARGE:
                raise _too_large()
            if finding == _TOO_DEEP:
                raise _too_deep(f"{MAX_CONTAINER_DEPTH} lists and dicts")
            value = self._protect(value)
        encoded: bytes = self._pack(value)
        return encoded

    def forget(self) -> None:
        if self._known and self._inner:
            self._known.clear()
            self._inner.forget()

    def _extension(self, value: object) -> msgpack.ExtType:
        if self._depth == MAX_OBJECT_DEPTH:
            raise _too_deep(f"{MAX_OBJECT_DEPTH} objects")
        if self._inner is None:
            self._inner = _Encoder(self._depth + 1)
        if not (known := self._known.get(id(value))):
            payload = self._inner.encode(dump(value, self._inner.encode))
            known = self._known[id(value)] = (value, msgpack.ExtType(_OBJECT, payload))
        self._size += len(known[1].data)
        if self._size > MAX_BYTES:
            raise _too_large()
        return known[1]

    def _protect(self, value: Any) -> Any:
        if type(value) is list:
            return [self._protect(item) for item in value]
        if type(value) is dict:
            return {self._protect(key): self._protect(item) for key, item in value.items()}
        return self._extension(value) if type(value) in _MISTAKEN else value


_idle: list[_Encoder] = []


def encode(value: object) -> bytes:
    """The bytes that `decode` turns back into `value`. Raises UnstorableValueError."""
    try:
        encoder = _idle.pop()
    except IndexError:
        encoder = _Encoder(0)
    encoded = encoder.encode(value)
    encoder.forget()
    if len(encoded) < 1 << 20:  # A packer keeps its largest buffer.
        _idle.append(encoder)
    return encoded


def decode(data: bytes, *, lenient: bool = False) -> Any:
    """A fresh copy of what was encoded. Raises JournalError.

    With `lenient`, an object whose class is not imported comes back as a StoredObject.
    """
    return _unpack(data, _load_leniently if lenient else _load_outermost)


def skim(data: bytes) -> Any:
    """The plain data alone. Objects stay undecoded, so their classes need not exist."""
    return _unpack(data, lambda code, payload: None)


def _unpack(data: bytes, on_extension: Any) -> Any:
    try:
        return msgpack.unpackb(data, ext_hook=on_extension, **_UNPACK_OPTIONS)
    except JournalError:
        raise
    except Exception as error:
        raise JournalError(f"A stored value cannot be read ({type(error).__name__}: {error}).") from error


def _loader(depth: int, *, lenient: bool) -> Any:
    inner = _loader(depth + 1, lenient=lenient) if depth < MAX_OBJECT_DEPTH else None

    def load_extension(code: int, payload: bytes) -> Any:
        if code != _OBJECT or inner is None:
            raise ValueError(f"extension {code} at depth {depth}")
        name, data = msgpack.unpackb(payload, ext_hook=inner, **_UNPACK_OPTIONS)
        return StoredObject(name, data) if lenient and find_class(name) is None else load(name, data)

    return load_extension


_load_outermost, _load_leniently = _loader(0, lenient=False), _loader(0, lenient=True)


def _too_deep(limit: str) -> UnstorableValueError:
    return UnstorableValueError(f"it contains itself, or is nested more than {limit} deep. Flatten it.")


def _too_large() -> UnstorableValueError:
    return UnstorableValueError(
        f"it takes more than {MAX_BYTES >> 20} MB, counting a shared part each time. Keep it in a file."
    )


def list_header(length: int) -> bytes:
    """What an encoded list starts with. Its items' encodings follow, one after another."""
    if length < 16:
        return bytes([0x90 + length])
    return b"\xdc" + length.to_bytes(2, "big") if length < 1 << 16 else b"\xdd" + length.to_bytes(4, "big")


def knowledge_header(size: int) -> bytes:
    """What can stand before that many bytes of a KnowledgeBase. It has the same length for any size."""
    if size > MAX_BYTES:
        raise _too_large()
    inner = b"\x92\xa9Knowledge\xc6" + size.to_bytes(4, "big")
    return b"\xc9" + (len(inner) + size).to_bytes(4, "big") + bytes([_OBJECT]) + inner
