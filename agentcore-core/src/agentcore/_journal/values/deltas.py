"""One key's encoding, and the change from it to the next.

Comparing encodings, not objects, stays right when a node or a reducer changes a value in place. Only a value
that cannot change is known by its identity, and is then neither encoded nor compared again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import takewhile
from operator import is_
from typing import Any

from agentcore._contract.messages import Message
from agentcore._journal.values.codec import (
    check_size,
    encode,
    encode_items,
    knowledge_header,
    list_header,
    list_header_in,
)
from agentcore._kernel import KnowledgeBase, splices, starts_with
from agentcore.errors import JournalError, UnstorableValueError

Change = bytes | list[Any]
"""A whole encoding, or a flat list of `offset, bytes removed, bytes inserted`."""

SMALL = frozenset({bool, float, int, type(None)})
_IMMUTABLE = SMALL | {Message, bytes, str}
WORTH_SPLICING = 96
LARGE = 64 << 10
"""From this many bytes, it pays to avoid even one pass over an encoding."""


@dataclass(slots=True)
class _LargeString:
    """The encoding of a large str or bytes, with the value."""

    encoding: bytes
    value: str | bytes

    def __len__(self) -> int:
        return len(self.encoding)

    def __bytes__(self) -> bytes:
        return self.encoding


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
        end = self.size - len(self.header) + len(header)
        check_size(end + len(tail))
        pieces = [*self.pieces, tail]
        while len(pieces) > 1 and len(pieces[-2]) < 2 * len(pieces[-1]):  # Keeps them few, and copying rare.
            pieces[-2:] = [pieces[-2] + pieces[-1]]
        new = _Growing(header, tuple(pieces), end + len(tail), value)
        return new, [0, len(self.header), header, end, 0, tail]

    def without(self, ending: bytes) -> _Growing | None:
        """The encoding less those last bytes, for `grown` to go on from. None if it ends in others."""
        pieces = list(self.pieces)
        last = b""
        while pieces and len(last) < len(ending):
            last = pieces.pop() + last
        if not last.endswith(ending):
            return None
        return replace(self, pieces=(*pieces, last.removesuffix(ending)), size=self.size - len(ending))


Encoded = bytes | _LargeString | _Growing
"""An encoding. Where its value cannot change, that is kept with it."""


def remember(value: Any, encoding: bytes) -> Encoded:
    """The encoding, with the value if that saves work later."""
    if type(value) is list and _IMMUTABLE.issuperset(map(type, value)):
        header = list_header(len(value))
        return _Growing(header, (encoding[len(header) :],), len(encoding), tuple(value))
    if type(value) is KnowledgeBase:
        start = len(knowledge_header(0))
        return _Growing(encoding[:start], (encoding[start:],), len(encoding), value)
    if len(encoding) >= LARGE and type(value) in (str, bytes):
        return _LargeString(encoding, value)
    return encoding


def advance(old: Encoded, value: Any) -> tuple[Encoded, Change]:
    """A key's new encoding, and the change that leads there from its old one."""
    if type(old) is not bytes and (advanced := advance_unread(old, value) or _replace_end(old, value)):
        return advanced
    encoding = encode(value)
    if len(encoding) < WORTH_SPLICING:
        return remember(value, encoding) if type(value) is list else encoding, encoding
    return remember(value, encoding), difference(bytes(old), encoding) if old else encoding


def advance_unread(old: Encoded, value: Any) -> tuple[Encoded, list[Any]] | None:
    """`advance` for a value that is the old one, or its items and more. None for any other."""
    if isinstance(old, bytes):
        return None
    if isinstance(old, _LargeString):
        return (old, []) if value is old.value else None
    items = old.value
    if not (type(value) is list and type(items) is tuple and items and starts_with(value, items)):
        return None
    if not (added := value[len(items) :]):
        return old, []
    if not _IMMUTABLE.issuperset(map(type, added)):
        return None
    return old.grown(list_header(len(value)), encode_items(added), tuple(value))


def _replace_end(old: Encoded, value: Any) -> tuple[Encoded, list[Any]] | None:
    """`advance` for a large list whose last few items have changed, as when a reply is made again."""
    if not (type(old) is _Growing and old.size >= LARGE and type(old.value) is tuple and type(value) is list):
        return None
    kept = len(list(takewhile(bool, map(is_, old.value, value))))
    if not (kept and _IMMUTABLE.issuperset(map(type, value[kept:]))):
        return None
    try:
        dropped = encode_items(list(old.value[kept:]))
    except UnstorableValueError:  # An earlier release has let the list grow past the limit.
        return None
    # It may also have encoded these items otherwise, and then they are not found.
    if len(dropped) >= LARGE or (start := old.without(dropped)) is None:
        return None
    header = list_header(len(value))
    tail = encode_items(value[kept:])
    new, _ = start.grown(header, tail, tuple(value))
    return new, [0, len(old.header), header, *_shifted(splices(dropped, tail), new.size - len(tail))]


def advance_knowledge(old: Encoded, value: KnowledgeBase) -> tuple[Encoded, Change]:
    """Append the records that changed, until those that they replace make up half of the encoding."""
    if type(old) is not _Growing or isinstance(old.value, tuple) or old.size > 2 * value.weight() + 4096:
        data = value.to_bytes()
        encoding = knowledge_header(len(data)) + data
        return remember(value, encoding), encoding
    if not (tail := value.bytes_since(old.value)):
        return replace(old, value=value), []
    return old.grown(knowledge_header(old.size - len(old.header) + len(tail)), tail, value)


def difference(old: bytes, new: bytes) -> list[Any]:
    """The splices that make one encoding from another."""
    old_header = list_header_in(old)
    header = list_header_in(new)
    if old_header == header:
        return splices(old, new)
    if old_header and header and new.startswith(old[len(old_header) :], len(header)):  # The list has grown.
        end = len(old) - len(old_header) + len(header)
        return [0, len(old_header), header, end, 0, new[end:]]
    if len(old) < LARGE:
        return splices(old, new)
    # A common start is skipped at once. Behind another length, all of it would be indexed and searched.
    items = splices(old[len(old_header) :], new[len(header) :])
    return [0, len(old_header), header, *_shifted(items, len(header))]


def _shifted(change: list[Any], distance: int) -> list[Any]:
    """Splices of a part, as those of the whole, in which the part starts at `distance`."""
    shifted = change.copy()
    shifted[::3] = [offset + distance for offset in change[::3]]
    return shifted


def apply_splices(encoding: bytearray, change: list[Any]) -> bytearray:
    """Change the encoding in place, and return it."""
    if type(change) is not list or list(map(type, change)) != [int, int, bytes] * (len(change) // 3):
        raise JournalError("A record's splices are malformed. Restore the journal from a backup.")
    for at in range(0, len(change), 3):
        offset, removed, inserted = change[at : at + 3]
        encoding[offset : offset + removed] = inserted
    return encoding
