"""A state as the journal holds it, and the deltas from one such image to the next.

A delta gives each changed key either its whole encoding, or splices to apply to its last one. Comparing
encodings, not objects, stays right when a node or a reducer changes a value in place.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from operator import is_
from typing import Any, NamedTuple

from agentcore._contract.messages import Message
from agentcore._journal.codec import decode, encode, list_header
from agentcore._kernel import splices
from agentcore.errors import JournalError, UnstorableValueError

Change = bytes | list[Any]
"""A whole encoding, or a flat list of `offset, bytes removed, bytes inserted`."""

_IMMUTABLE = frozenset({Message, bool, bytes, float, int, str, type(None)})
WORTH_SPLICING = 96


class _Stored(NamedTuple):
    pieces: tuple[bytes, ...]
    """Joined, they are the encoding. With `items`, the first is the list's header."""
    size: int
    items: tuple[Any, ...] | None = None
    """The value, if it is a list of immutable items. Appending to it then encodes only the new ones."""


class Image:
    """The encoded value of each key."""

    def __init__(self) -> None:
        self._keys: dict[str, _Stored] = {}
        self.size = 0
        self.replay_cost = 0
        """The bytes that a reader goes through, from the last snapshot, to get here."""

    @classmethod
    def replay(cls, deltas: Iterable[Mapping[str, Change]], cost: int) -> Image:
        """Apply deltas, the first of which is a snapshot."""
        encodings: dict[str, bytearray] = {}
        for delta in deltas:
            for key, change in delta.items():
                if isinstance(change, bytes):
                    encodings[key] = bytearray(change)
                else:
                    _splice(encodings[key], change)
        image = cls()
        image._keys = {key: _Stored((bytes(data),), len(data)) for key, data in encodings.items()}
        image.size, image.replay_cost = sum(map(len, encodings.values())), cost
        return image

    def copy(self) -> Image:
        image = Image()
        image._keys, image.size, image.replay_cost = self._keys.copy(), self.size, self.replay_cost
        return image

    def values(self) -> dict[str, Any]:
        """The state, sharing nothing mutable with the image."""
        values = {}
        for key, stored in self._keys.items():
            if stored.items is not None:
                values[key] = list(stored.items)
                continue
            try:
                values[key] = decode(stored.pieces[0])
            except JournalError as error:
                raise JournalError(f"Cannot read the key {key!r}. {error}") from error
            self._keys[key] = _store(values[key], stored.pieces[0])
        return values

    def update(self, values: Mapping[str, Any]) -> dict[str, Change]:
        """Take new values for some keys, and return the delta."""
        delta: dict[str, Change] = {}
        for key, value in values.items():
            old = self._keys.get(key)
            try:
                new, change = _advance(old, value)
            except UnstorableValueError as error:
                raise UnstorableValueError(f"Cannot save the key {key!r}: {error}") from None
            self._keys[key] = new
            self.size += new.size - (old.size if old else 0)
            if change:
                delta[key] = change
        return delta

    def shorten(self, write: Sequence[Any]) -> Sequence[Any]:
        """A task's `[key, value]` or, if the value is much like the key's own, `[key, None, splices]`."""
        key, value = write
        old = self._keys.get(key)
        if old is None or old.size < WORTH_SPLICING:
            return write
        if appended := _append(old, value):
            return [key, None, appended[1]]
        encoding = encode(value)
        # A write that is small beside the key is an item for its reducer.
        return write if 4 * len(encoding) < old.size else [key, None, splices(b"".join(old.pieces), encoding)]

    def lengthen(self, write: Sequence[Any]) -> Sequence[Any]:
        """Undo `shorten`."""
        if len(write) == 2:
            return write
        key, _, change = write
        encoding = bytearray().join(self._keys[key].pieces)
        _splice(encoding, change)
        return [key, decode(bytes(encoding))]

    def needs_snapshot(self) -> bool:
        """Keeps a read within a few times the state's size, and snapshots to a fraction of the log."""
        return self.replay_cost > 5 * self.size + 8192

    def snapshot(self) -> dict[str, Change]:
        return {key: b"".join(stored.pieces) for key, stored in self._keys.items()}


def _advance(old: _Stored | None, value: Any) -> tuple[_Stored, Change]:
    if old and old.items and (appended := _append(old, value)):
        return appended
    encoding = encode(value)
    if old is None or len(encoding) < WORTH_SPLICING:
        return _store(value, encoding), encoding
    return _store(value, encoding), splices(b"".join(old.pieces), encoding)


def _append(old: _Stored, value: Any) -> tuple[_Stored, list[Any]] | None:
    """If the value is the same immutable items and perhaps more, encode only those."""
    if not old.items or type(value) is not list or len(value) < len(old.items):
        return None
    added = value[len(old.items) :]
    if not (_IMMUTABLE.issuperset(map(type, added)) and all(map(is_, old.items, value))):
        return None
    if not added:
        return old, []
    header, tail = list_header(len(value)), encode(added)[len(list_header(len(added))) :]
    end = old.size - len(old.pieces[0]) + len(header)
    new = _Stored((header, *old.pieces[1:], tail), end + len(tail), tuple(value))
    return new, [0, len(old.pieces[0]), header, end, 0, tail]


def _splice(encoding: bytearray, change: list[Any]) -> None:
    for at in range(0, len(change), 3):
        offset, removed, inserted = change[at : at + 3]
        encoding[offset : offset + removed] = inserted


def _store(value: Any, encoding: bytes) -> _Stored:
    if type(value) is list and _IMMUTABLE.issuperset(map(type, value)):
        header = list_header(len(value))
        return _Stored((header, encoding[len(header) :]), len(encoding), tuple(value))
    return _Stored((encoding,), len(encoding))


class ImageCache:
    """The images where recent runs ended, so that a thread's next turn replays and decodes nothing."""

    _MAX_COUNT, _MAX_BYTES = 1024, 32 << 20

    def __init__(self) -> None:
        self._images: OrderedDict[bytes, Image] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, digest: bytes) -> Image | None:
        image = self._images.get(digest)
        return image.copy() if image else None

    def put(self, digest: bytes, image: Image, *, replacing: bytes) -> None:
        with self._lock:
            for stale in (replacing, digest):
                if dropped := self._images.pop(stale, None):
                    self._bytes -= dropped.size
            self._images[digest] = image
            self._bytes += image.size
            while len(self._images) > self._MAX_COUNT or self._bytes > self._MAX_BYTES:
                self._bytes -= self._images.popitem(last=False)[1].size

    def clear(self) -> None:
        with self._lock:
            self._images.clear()
            self._bytes = 0
