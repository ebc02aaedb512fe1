"""Values as bytes: each comes back equal and of the same type, or is refused.

Plain data is msgpack's own. Anything else is an extension that holds `[type name, data]`.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any

import msgpack

from agentcore._journal.values.class_search import missing_classes
from agentcore._journal.values.kinds import StoredObject, current_name, dump, find_class, load
from agentcore._kernel import Encoder
from agentcore.errors import JournalError, UnstorableValueError

MAX_CONTAINER_DEPTH = 200
"""Of lists and dicts, directly inside each other."""
MAX_OBJECT_DEPTH = 50
"""Of all other values, inside each other."""
MAX_BYTES = 256 << 20
"""Of one value. A part that it holds in several places counts each time, since it is stored each time."""
MAX_SNAPSHOT_BYTES = 900 << 20
"""Of a record that repeats a whole state. SQLite and PostgreSQL take no row of a gigabyte."""

_OBJECT = 1
_FIRST_BYTES = 128
_UNPACK_OPTIONS: dict[str, Any] = {"strict_map_key": False, "unicode_errors": "surrogatepass"}


def _refusal(limit: str) -> UnstorableValueError:
    if limit == "bytes":
        return UnstorableValueError(
            f"it takes more than {MAX_BYTES >> 20} MB, counting a shared part each time. Keep it in a file."
        )
    most = f"{MAX_OBJECT_DEPTH} objects" if limit == "objects" else f"{MAX_CONTAINER_DEPTH} lists and dicts"
    return UnstorableValueError(f"it contains itself, or is nested more than {most} deep. Flatten it.")


def make_encoder(dump: Callable[[object], list[Any]], *, sorts_maps: bool) -> Callable[[object], bytes]:
    return Encoder(dump, _refusal, MAX_CONTAINER_DEPTH, MAX_OBJECT_DEPTH, MAX_BYTES, sorts_maps).encode


encode = make_encoder(dump, sorts_maps=False)
"""The bytes that `decode` turns back into the value. Raises UnstorableValueError."""


def _snapshot_refusal(limit: str) -> UnstorableValueError:
    if limit != "bytes":
        return _refusal(limit)
    return UnstorableValueError(
        f"its state takes more than {MAX_SNAPSHOT_BYTES >> 20} MB in all. Shorten it with update_state."
    )


encode_snapshot = Encoder(
    dump, _snapshot_refusal, MAX_CONTAINER_DEPTH, MAX_OBJECT_DEPTH, MAX_SNAPSHOT_BYTES, False
).encode
"""`encode` for a record whose values are stored already, and which must not be refused for their sum."""


def encode_items(items: list[Any]) -> bytes:
    """A list's encoding without its header."""
    return encode(items)[len(list_header(len(items))) :]


def check_size(size: int) -> None:
    """Raise UnstorableValueError if an encoding that is put together from parts is too large."""
    if size > MAX_BYTES:
        raise _refusal("bytes")


def decode(data: bytes, *, lenient: bool = False) -> Any:
    """A fresh copy of what was encoded. Raises JournalError.

    With `lenient`, an object whose class is not imported comes back as a StoredObject.
    """
    missing_classes.clear()
    return _unpack(data, _load_leniently if lenient else _load_outermost)


def skim(data: bytes) -> Any:
    """The plain data alone. Objects stay undecoded, so their classes need not exist."""
    return _unpack(data, lambda code, payload: None)


def first_items(data: bytes, count: int) -> list[Any]:
    """The short, plain items that an encoded list starts with. The rest of the list is not read."""
    unpacker = msgpack.Unpacker(read_size=_FIRST_BYTES, **_UNPACK_OPTIONS)
    unpacker.feed(data[:_FIRST_BYTES])
    try:
        return list(islice(unpacker, min(unpacker.read_array_header(), count)))
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise JournalError(f"A stored list cannot be read ({type(error).__name__}: {error}).") from error


def split_items(data: bytes) -> list[bytes]:
    """The encoding of each value, from bytes that have several in a row. Raises ValueError for any others."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    items = []
    while (start := unpacker.tell()) < len(data):
        try:
            unpacker.skip()
        except msgpack.UnpackException as error:
            raise ValueError("The bytes are not whole values.") from error
        items.append(data[start : unpacker.tell()])
    return items


def _unpack(data: bytes, on_extension: Any) -> Any:
    try:
        return msgpack.unpackb(data, ext_hook=on_extension, **_UNPACK_OPTIONS)
    except JournalError:
        raise
    except Exception as error:
        raise JournalError(f"A stored value cannot be read ({type(error).__name__}: {error}).") from error


def _loader(depth: int, *, lenient: bool) -> Any:
    """The hook that loads msgpack's extensions at that depth of objects."""
    inner = _loader(depth + 1, lenient=lenient) if depth < MAX_OBJECT_DEPTH else None

    def load_extension(code: int, payload: bytes) -> Any:
        if code != _OBJECT or inner is None:
            raise ValueError(f"extension {code} at depth {depth}")
        name, data = msgpack.unpackb(payload, ext_hook=inner, **_UNPACK_OPTIONS)
        if lenient and find_class(name) is None:
            return StoredObject(current_name(name), data)
        return load(name, data)

    return load_extension


_load_outermost = _loader(0, lenient=False)
_load_leniently = _loader(0, lenient=True)


def list_header(length: int) -> bytes:
    """What an encoded list starts with. Its items' encodings follow, one after another."""
    if length < 16:
        return bytes([0x90 + length])
    return b"\xdc" + length.to_bytes(2, "big") if length < 1 << 16 else b"\xdd" + length.to_bytes(4, "big")


def list_header_in(encoding: bytes) -> bytes:
    """The `list_header` that an encoding starts with. It is empty if that is not of a list."""
    first = encoding[0]
    return encoding[: 1 if 0x90 <= first <= 0x9F else {0xDC: 3, 0xDD: 5}.get(first, 0)]


def knowledge_header(size: int) -> bytes:
    """What can stand before that many bytes of a KnowledgeBase. It has the same length for any size."""
    check_size(size)
    inner = b"\x92\xa9Knowledge\xc6" + size.to_bytes(4, "big")
    return b"\xc9" + (len(inner) + size).to_bytes(4, "big") + bytes([_OBJECT]) + inner
