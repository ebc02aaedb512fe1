"""What a step has changed in the state. It compares encodings, and so decodes only what differs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentcore._contract.messages import Message, as_message
from agentcore._journal.values.codec import decode, list_header, list_header_in, split_items
from agentcore._journal.values.kinds import StoredObject
from agentcore.checkpoint._plain_knowledge import plain_knowledge
from agentcore.errors import JournalError

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint

_EMPTY_LIST = list_header(0)


@dataclass(frozen=True)
class StateChange:
    """What a step has done to one key of the state."""

    key: str
    removed: tuple[Any, ...]
    """Of a list, the items that went. Of any other value, the old one, if the key had one."""
    added: tuple[Any, ...]
    """Likewise, the items that came, or the new value."""
    is_list: bool


def stored_message(value: object) -> Message | None:
    """The message that a stored value is, be it ours, a plain dict or langchain-core's. Otherwise None."""
    if isinstance(value, StoredObject):
        parts = value.data if isinstance(value.data, (list, tuple)) else [value.data]
        fields: Mapping[str, Any] = next((part for part in parts if isinstance(part, Mapping)), {})
        value = {"role": fields.get("type"), **fields} if value.name.endswith("Message") else None
    if value is None or isinstance(value, (str, list, tuple)):
        return None
    try:
        return as_message(value)
    except Exception:  # A state may hold anything.
        return None


def changed_keys(start: StoredCheckpoint | None, end: StoredCheckpoint) -> list[str]:
    """The keys that may differ between two checkpoints."""
    if start and end.header.is_snapshot:
        return list({**start.image().encodings(), **end.header.delta})
    return list(end.header.delta)


def read_change(start: StoredCheckpoint | None, end: StoredCheckpoint, key: str) -> StateChange | None:
    """How a key differs between two checkpoints, or None if it does not."""
    if not end.header.is_snapshot and key not in end.header.delta:
        return None
    if added := _appended_messages(end, key):
        return StateChange(key, (), added, is_list=True)
    old = bytes(start.image().encodings().get(key, b"")) if start else b""
    new = bytes(end.image().encodings().get(key, b""))
    if (old or _EMPTY_LIST) == new or old == new:
        return None
    if new and list_header_in(new) and list_header_in(old or _EMPTY_LIST):
        gone, come = _differing_items(old or _EMPTY_LIST, new)
        return StateChange(key, _decoded(gone), _decoded(come), is_list=True)
    return StateChange(key, _decoded([old] if old else []), _decoded([new] if new else []), is_list=False)


def _appended_messages(end: StoredCheckpoint, key: str) -> tuple[Message, ...]:
    """The messages that the delta alone shows to be new, which spares rebuilding a long chat's state."""
    if end.reader.namespace:  # A subgraph's delta may be from its caller's state.
        return ()
    match end.delta().get(key):
        case [0, int(), bytes(header), int(), 0, bytes(inserted)] if (
            header and list_header_in(header) == header
        ):
            with suppress(ValueError, JournalError):  # The bytes went into the middle of an item.
                items = _decoded(split_items(inserted))
                if all(type(item) is Message for item in items):
                    return items
    return ()


def _differing_items(old: bytes, new: bytes) -> tuple[list[bytes], list[bytes]]:
    """The items that one encoded list lacks of another, and those that it has more."""
    old = old[len(list_header_in(old)) :]
    new = new[len(list_header_in(new)) :]
    if new.startswith(old):
        return [], split_items(new[len(old) :])
    old_items = split_items(old)
    new_items = split_items(new)
    gone = _without(old_items, new_items)
    come = _without(new_items[::-1], old_items)[::-1]
    return (gone, come) if gone or come else (old_items, new_items)  # Only their order has changed.


def _without(items: list[bytes], others: list[bytes]) -> list[bytes]:
    """The items less the others. Of equal ones, the first are kept."""
    surplus = Counter(items) - Counter(others)
    kept = []
    for item in items:
        if surplus[item] > 0:
            surplus[item] -= 1
            kept.append(item)
    return kept


def _decoded(encodings: Sequence[bytes]) -> tuple[Any, ...]:
    values = decode(b"".join((list_header(len(encodings)), *encodings)), lenient=True)
    return tuple(map(plain_knowledge, values))
