"""A state as the journal holds it, and the deltas from one such image to the next.

A delta gives each changed key either its whole encoding, or splices to apply to its last one. Comparing
encodings, not objects, stays right when a node or a reducer changes a value in place.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from agentcore._contract.messages import Message
from agentcore._journal.values.codec import decode, encode, knowledge_header, list_header
from agentcore._journal.values.kinds import register_type
from agentcore._journal.values.standard_types import checked
from agentcore._kernel import KnowledgeBase, splices, starts_with
from agentcore._types.controls import Send
from agentcore.errors import JournalError, UnstorableValueError

Change = bytes | list[Any]
"""A whole encoding, or a flat list of `offset, bytes removed, bytes inserted`."""

_SMALL = frozenset({bool, float, int, type(None)})
_IMMUTABLE = _SMALL | {Message, bytes, str}
WORTH_SPLICING = 96


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Stands for a value in a record: the splices that make it from one key's encoding."""

    key: str
    splices: list[Any]


register_type(
    Excerpt,
    name="Excerpt",
    dump=lambda it: [it.key, it.splices],
    load=lambda it: Excerpt(*checked(it, str, list)),
)


@dataclass(slots=True)
class _Growing:
    """The encoding of a value that grows at its end, with the value. Never changed, so runs share it."""

    header: bytes
    pieces: tuple[bytes, ...]
    size: int
    value: tuple[Any, ...] | KnowledgeBase
    """A list's items, which are all immutable; or knowledge, with its indexes."""

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        return b"".join((self.header, *self.pieces))

    def grown(self, header: bytes, tail: bytes, value: Any) -> tuple[_Growing, list[Any]]:
        """The encoding with a new header and more at its end, and the splices that make it from this one."""
        pieces = [*self.pieces, tail]
        end = self.size - len(self.header) + len(header)
        while len(pieces) > 1 and len(pieces[-2]) < 2 * len(pieces[-1]):  # Keeps them few, and copying rare.
            pieces[-2:] = [pieces[-2] + pieces[-1]]
        new = _Growing(header, tuple(pieces), end + len(tail), value)
        return new, [0, len(self.header), header, end, 0, tail]


_Stored = bytes | _Growing


class Image:
    """The encoded value of each key."""

    def __init__(self) -> None:
        self._keys: dict[str, _Stored] = {}
        self.size = 0
        self.replay_cost = 0
        """The bytes that a reader goes through, from the last snapshot, to get here."""

    @classmethod
    def replay(cls, deltas: Iterable[tuple[Mapping[str, Change], Callable[[], Image]]], cost: int) -> Image:
        """Apply deltas, the first of which is a snapshot. Each comes with a way to get its base."""
        encodings: dict[str, bytearray] = {}
        for delta, base in deltas:
            for key, change in delta.items():
                if isinstance(change, bytes):
                    encodings[key] = bytearray(change)
                else:
                    encodings[key] = _splice(encodings.get(key) or base()._encoding(key), change)
        image = cls()
        image._keys = {key: bytes(data) for key, data in encodings.items()}
        image.size = sum(map(len, encodings.values()))
        image.replay_cost = cost
        return image

    def copy(self) -> Image:
        image = Image()
        image._keys = self._keys.copy()
        image.size = self.size
        image.replay_cost = self.replay_cost
        return image

    def values(self, *, lenient: bool = False) -> dict[str, Any]:
        """The state, sharing nothing mutable with the image."""
        values: dict[str, Any] = {}
        for key, stored in self._keys.items():
            if isinstance(stored, _Growing):
                values[key] = list(stored.value) if isinstance(stored.value, tuple) else stored.value
                continue
            try:
                values[key] = decode(stored, lenient=lenient)
            except JournalError as error:
                raise JournalError(f"Cannot read the key {key!r}. {error}") from error
            self._keys[key] = _store(values[key], stored)
        return values

    def update(self, values: Mapping[str, Any], base: Image | None = None) -> dict[str, Change]:
        """Take new values for some keys, and return the delta.

        A key's first value is compared with that key in `base`: a subgraph starts with its parent's state.
        """
        delta: dict[str, Change] = {}
        keys = self._keys
        new: _Stored
        change: Change
        for key, value in values.items():
            old = keys.get(key, b"")
            try:
                if type(value) in _SMALL:
                    new = change = encode(value)
                elif type(value) is KnowledgeBase:
                    new, change = _advance_knowledge(old, value)
                else:
                    new, change = _advance(old or (base._keys.get(key, b"") if base else b""), value)
            except UnstorableValueError as error:
                raise UnstorableValueError(f"Cannot save the key {key!r}: {error}") from None
            keys[key] = new
            self.size += len(new) - len(old)
            if change or not old:
                delta[key] = change
        return delta

    def restart_chain(self) -> None:
        """Note that a snapshot is being stored, from which readers will start."""
        self.replay_cost = 0

    def extend_chain(self, size: int) -> None:
        """Note that a record of that many bytes has been stored, which readers must apply too."""
        self.replay_cost += size

    def needs_snapshot(self) -> bool:
        """Whether the next checkpoint should hold the whole state.

        This keeps a read within a few times the state's size, and snapshots to a fraction of the log.
        """
        return self.replay_cost > 5 * self.size + 8192

    def snapshot(self) -> dict[str, Change]:
        return {key: bytes(stored) for key, stored in self._keys.items()}

    def abridge(self, value: Any, key: object = None) -> Any:
        """The value with an Excerpt for each part that is much like a key of the state.

        Nodes return old values with a little added, and pass the state on to Sends and subgraphs. Stored
        whole, those would make a log grow with the square of its steps.
        """
        if self.size < WORTH_SPLICING:
            return value
        if type(value) is Send:
            return replace(value, arg=self.abridge(value.arg))
        if type(value) is dict and key is None:
            return {name: self._excerpt(item, name) for name, item in value.items()}
        return self._excerpt(value, key)

    def expand(self, value: Any, *, lenient: bool = False) -> Any:
        """Undo `abridge`."""
        if type(value) is Excerpt:
            return decode(bytes(_splice(self._encoding(value.key), value.splices)), lenient=lenient)
        if type(value) is Send:
            return replace(value, arg=self.expand(value.arg, lenient=lenient))
        if type(value) is dict and Excerpt in map(type, value.values()):
            return {name: self.expand(item, lenient=lenient) for name, item in value.items()}
        return value

    def _excerpt(self, value: Any, key: Any) -> Any:
        """An Excerpt for the value if it is much like a key of the state, and otherwise the value."""
        if (
            type(value) in _SMALL
            or type(value) is KnowledgeBase
            or (type(value) is str and len(value) < WORTH_SPLICING)
        ):
            return value
        old = self._keys.get(key)
        if isinstance(old, _Growing) and (appended := _append(old, value)):
            _, change = appended
            return Excerpt(key, change)
        encoding = encode(value)
        # What is small beside the key is an item for its reducer, and not worth a look at all of that key.
        if len(encoding) < WORTH_SPLICING or 4 * len(encoding) < (
            len(old) if old else self.size / len(self._keys)
        ):
            return value
        if old is None or 4 * len(old) < len(encoding):
            key = max(self._keys, key=lambda name: len(self._keys[name]))
        change = splices(bytes(self._keys[key]), encoding)
        return Excerpt(key, change) if 2 * sum(map(len, change[2::3])) < len(encoding) else value

    def _encoding(self, key: str) -> bytearray:
        if key not in self._keys:
            raise JournalError(f"A record refers to the key {key!r}, which its checkpoint lacks.")
        return bytearray(bytes(self._keys[key]))


def is_abridged(value: Any) -> bool:
    inner = value.arg if type(value) is Send else value
    return type(inner) is Excerpt or (type(inner) is dict and Excerpt in map(type, inner.values()))


def _advance(old: _Stored, value: Any) -> tuple[_Stored, Change]:
    """A key's new encoding, and the change that leads there from its old one."""
    if type(old) is _Growing and (appended := _append(old, value)):
        return appended
    encoding = encode(value)
    new = _store(value, encoding) if type(value) is list else encoding
    return new, splices(bytes(old), encoding) if len(encoding) >= WORTH_SPLICING and old else encoding


def _advance_knowledge(old: _Stored, value: KnowledgeBase) -> tuple[_Stored, Change]:
    """Append the records that changed, until those that they replace make up half of the encoding."""
    if isinstance(old, bytes) or isinstance(old.value, tuple) or old.size > 2 * value.weight() + 4096:
        data = value.to_bytes()
        encoding = knowledge_header(len(data)) + data
        return _store(value, encoding), encoding
    if not (tail := value.bytes_since(old.value)):
        return replace(old, value=value), []
    return old.grown(knowledge_header(old.size - len(old.header) + len(tail)), tail, value)


def _append(old: _Growing, value: Any) -> tuple[_Stored, list[Any]] | None:
    """If the value is the same immutable items and perhaps more, encode only those."""
    items = old.value
    if not (type(value) is list and type(items) is tuple and items and starts_with(value, items)):
        return None
    if not (added := value[len(items) :]):
        return old, []
    if not _IMMUTABLE.issuperset(map(type, added)):
        return None
    return old.grown(list_header(len(value)), encode(added)[len(list_header(len(added))) :], tuple(value))


def _splice(encoding: bytearray, change: list[Any]) -> bytearray:
    if type(change) is not list or list(map(type, change)) != [int, int, bytes] * (len(change) // 3):
        raise JournalError("A record's splices are malformed. Restore the journal from a backup.")
    for at in range(0, len(change), 3):
        offset, removed, inserted = change[at : at + 3]
        encoding[offset : offset + removed] = inserted
    return encoding


def _store(value: Any, encoding: bytes) -> _Stored:
    if type(value) is list and _IMMUTABLE.issuperset(map(type, value)):
        header = list_header(len(value))
        return _Growing(header, (encoding[len(header) :],), len(encoding), tuple(value))
    if type(value) is KnowledgeBase:
        start = len(knowledge_header(0))
        return _Growing(encoding[:start], (encoding[start:],), len(encoding), value)
    return encoding


class ImageCache:
    """The images where recent runs ended, so that a thread's next turn replays and decodes nothing."""

    _MAX_COUNT = 8192
    _MAX_BYTES = 32 << 20

    def __init__(self) -> None:
        self._images: OrderedDict[bytes, Image] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._images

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
                _, oldest = self._images.popitem(last=False)
                self._bytes -= oldest.size

    def clear(self) -> None:
        with self._lock:
            self._images.clear()
            self._bytes = 0
