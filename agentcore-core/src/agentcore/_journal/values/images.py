"""A state as the journal holds it, and the deltas from one such image to the next.

A delta gives each changed key a `Change`, which deltas.py works out. An empty one removes its key.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from agentcore._journal.values.codec import MAX_SNAPSHOT_BYTES, decode, encode
from agentcore._journal.values.deltas import (
    SMALL,
    WORTH_SPLICING,
    Change,
    Encoded,
    advance,
    advance_knowledge,
    advance_unread,
    apply_splices,
    difference,
    remember,
)
from agentcore._journal.values.kinds import register_type
from agentcore._journal.values.standard_types import checked
from agentcore._kernel import KnowledgeBase
from agentcore._types.controls import Send
from agentcore.errors import JournalError, UnstorableValueError

WORTH_ABRIDGING = 2048
"""Beside a smaller state, a value is stored whole: looking for a likeness would cost more than it saves."""
_REMOVAL = b""
_SHORT_CHAIN = 4000
"""So many deltas are replayed quickly, however small each is."""
_SNAPSHOT_BYTES_A_DELTA = 512
"""The most that the snapshots which end longer chains add to a log, for each checkpoint."""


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


class Image:
    """The encoded value of each key."""

    def __init__(self) -> None:
        self._keys: dict[str, Encoded] = {}
        self.size = 0
        self.replay_cost = 0
        """The bytes that a reader goes through, from the last snapshot, to get here."""
        self.chain_length = 0
        """How many checkpoints those are in."""

    @classmethod
    def replay(
        cls,
        deltas: Iterable[tuple[Mapping[str, Change], Callable[[], Image]]],
        cost: int,
        start: Image | None = None,
    ) -> Image:
        """Apply deltas to `start`, or to a snapshot that is the first. Each has a way to get its base."""
        image = start.copy() if start else cls()
        encodings: dict[str, bytearray] = {}
        for delta, base in deltas:
            image.chain_length += 1
            for key, change in delta.items():
                if change == _REMOVAL:
                    encodings.pop(key, None)
                    image._keys.pop(key, None)
                elif isinstance(change, bytes):
                    encodings[key] = bytearray(change)
                elif key in encodings:
                    apply_splices(encodings[key], change)
                else:
                    known = image if key in image._keys else base()
                    encodings[key] = apply_splices(known._encoding(key), change)
        image._keys.update((key, bytes(data)) for key, data in encodings.items())
        image.size = sum(map(len, image._keys.values()))
        image.replay_cost += cost
        return image

    def copy(self) -> Image:
        image = Image()
        image._keys = self._keys.copy()
        image.size = self.size
        image.replay_cost = self.replay_cost
        image.chain_length = self.chain_length
        return image

    def values(self, *keys: str, lenient: bool = False) -> dict[str, Any]:
        """The state, or those keys of it, sharing nothing mutable with the image."""
        values: dict[str, Any] = {}
        for key, stored in self._keys.items():
            if keys and key not in keys:
                continue
            if not isinstance(stored, bytes):
                values[key] = list(stored.value) if isinstance(stored.value, tuple) else stored.value
                continue
            try:
                values[key] = decode(stored, lenient=lenient)
            except JournalError as error:
                raise JournalError(f"Cannot read the key {key!r}. {error}") from error
            self._keys[key] = remember(values[key], stored)
        return values

    def update(self, values: Mapping[str, Any], base: Image | None = None) -> dict[str, Change]:
        """Take new values for some keys, and return the delta.

        A key's first value is compared with that key in `base`: a subgraph starts with its parent's state.
        """
        delta: dict[str, Change] = {}
        keys = self._keys
        new: Encoded
        change: Change
        for key, value in values.items():
            old = keys.get(key, b"")
            try:
                if type(value) in SMALL:
                    new = change = encode(value)
                elif type(value) is KnowledgeBase:
                    new, change = advance_knowledge(old, value)
                else:
                    new, change = advance(old or (base._keys.get(key, b"") if base else b""), value)
            except UnstorableValueError as error:
                raise UnstorableValueError(f"Cannot save the key {key!r}: {error}") from None
            keys[key] = new
            self.size += len(new) - len(old)
            if change or not old:
                delta[key] = change
        return delta

    def encodings(self) -> Mapping[str, Encoded]:
        """Each key's encoding, which `bytes` gives whole."""
        return self._keys

    def has_any(self, keys: Iterable[str]) -> bool:
        return not self._keys.keys().isdisjoint(keys)

    def remove(self, keys: Iterable[str]) -> dict[str, Change]:
        """Drop those of the keys that it has, and return the delta."""
        delta: dict[str, Change] = {key: _REMOVAL for key in sorted(keys) if key in self._keys}
        for key in delta:
            self.size -= len(self._keys.pop(key))
        return delta

    def restart_chain(self) -> None:
        """Note that a snapshot is being stored, from which readers will start."""
        self.replay_cost = 0
        self.chain_length = 0

    def extend_chain(self, size: int) -> None:
        """Note that a record of that many bytes has been stored, which readers must apply too."""
        self.replay_cost += size
        self.chain_length += 1

    def needs_snapshot(self) -> bool:
        """Whether the next checkpoint should hold the whole state.

        This keeps a read within a few times the state's size, and snapshots to a fraction of the log.
        A state that only grows, as a chat's does, never gets that far ahead in bytes. But a reader pays
        for each record too, so their number counts as well.
        """
        has_many_bytes = self.replay_cost > 5 * self.size + 8192
        has_many_deltas = (
            self.chain_length > _SHORT_CHAIN and self.chain_length * _SNAPSHOT_BYTES_A_DELTA > self.size
        )
        return (has_many_bytes or has_many_deltas) and self.size < MAX_SNAPSHOT_BYTES // 2

    def snapshot(self) -> dict[str, Change]:
        return {key: bytes(stored) for key, stored in self._keys.items()}

    def abridge(self, value: Any, key: object = None) -> Any:
        """The value with an Excerpt for each part that is much like a key of the state.

        Nodes return old values with a little added, and pass the state on to Sends and subgraphs. Stored
        whole, those would make a log grow with the square of its steps.
        """
        if self.size < WORTH_ABRIDGING:
            return value
        if type(value) is Send:
            return replace(value, arg=self.abridge(value.arg))
        if type(value) is dict and key is None:
            return {name: self._excerpt(item, name) for name, item in value.items()}
        return self._excerpt(value, key)

    def expand(self, value: Any, *, lenient: bool = False) -> Any:
        """Undo `abridge`."""
        if type(value) is Excerpt:
            return decode(bytes(apply_splices(self._encoding(value.key), value.splices)), lenient=lenient)
        if type(value) is Send:
            return replace(value, arg=self.expand(value.arg, lenient=lenient))
        if type(value) is dict and Excerpt in map(type, value.values()):
            return {name: self.expand(item, lenient=lenient) for name, item in value.items()}
        return value

    def _excerpt(self, value: Any, key: Any) -> Any:
        """An Excerpt for the value if it is much like a key of the state, and otherwise the value."""
        if (
            type(value) in SMALL
            or type(value) is KnowledgeBase
            or (type(value) is str and len(value) < WORTH_SPLICING)
        ):
            return value
        old = self._keys.get(key)
        if old and (advanced := advance_unread(old, value)):
            _, change = advanced
            return Excerpt(key, change)
        encoding = encode(value)
        # What is small beside the key is an item for its reducer, and not worth a look at all of that key.
        if len(encoding) < WORTH_SPLICING or 4 * len(encoding) < (
            len(old) if old else self.size / len(self._keys)
        ):
            return value
        if old is None or 4 * len(old) < len(encoding):
            key = max(self._keys, key=lambda name: len(self._keys[name]))
            if 4 * len(encoding) < len(self._keys[key]):
                return value
        change = difference(bytes(self._keys[key]), encoding)
        return Excerpt(key, change) if 2 * sum(map(len, change[2::3])) < len(encoding) else value

    def _encoding(self, key: str) -> bytearray:
        if key not in self._keys:
            raise JournalError(f"A record refers to the key {key!r}, which its checkpoint lacks.")
        return bytearray(bytes(self._keys[key]))


def is_abridged(value: Any) -> bool:
    inner = value.arg if type(value) is Send else value
    return type(inner) is Excerpt or (type(inner) is dict and Excerpt in map(type, inner.values()))
