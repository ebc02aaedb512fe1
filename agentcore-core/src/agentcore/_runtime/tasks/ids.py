"""Ids and fingerprints, which derive from position and content, so that a second run finds the same ones.

Messages' ids differ between threads, and yet equal runs have equal digests. The first half of an id derives
from the message's place and content. The second half, its suffix, is the same for all of a thread's ids, and
no other thread has it. A digest is taken with the suffix blanked, wherever an id has been copied to.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Final

from agentcore._journal.log.ids import derive_id as derive_id
from agentcore._kernel import Task, current_task
from agentcore.errors import JournalError, UnstorableValueError

BLANK: Final = "b1a9c0d3e5f74268"
"""Stands for the thread's own suffix. Stored digests were made with it, so it must never change."""


def idempotency_key(task: Task) -> str:
    """A key that is the same for each try of a task or an effect, and differs from any other's."""
    return derive_id(task.run.place.thread_id, task.run.ledger.salt.hex(), task.activation)


def looks_derived(id: object) -> bool:
    """Whether it has the form of the ids that `derive_id` makes."""
    return isinstance(id, str) and len(id) == 32 and not id.strip("0123456789abcdef")


def fingerprint(value: object) -> str:
    """A digest that equal values share. It is empty for one that cannot be stored.

    Inside a task it is also equal between threads, for values that hold their own thread's ids.
    """
    from agentcore._journal.values.canonical import canonical

    task = current_task.get()
    try:
        return derive_id(blanked(canonical(value), task.run.id_suffix if task else "").hex())
    except UnstorableValueError:
        return ""


@lru_cache(maxsize=256)
def suffix_for(thread: str, salt: bytes) -> str:
    """A thread's suffix. The salt tells it from an erased thread of the same name, and may be empty."""
    return derive_id("id suffix", thread, salt.hex())[: len(BLANK)]


def message_id(suffix: str, *parts: object) -> str:
    """32 hex digits that depend on the suffix and the parts alone."""
    if not suffix:
        return derive_id(*parts)
    text = "\0".join(map(str, parts)).replace(suffix, BLANK)
    return derive_id(text)[: -len(suffix)] + suffix


def blanked(encoding: bytes, suffix: str) -> bytes:
    """An encoding as it would be on any thread."""
    return encoding.replace(suffix.encode(), BLANK.encode()) if suffix else encoding


def with_suffix(value: Any, old: str, new: str) -> Any:
    """The value with one suffix in place of another. One that cannot be stored is left as it is."""
    from agentcore._journal.values.codec import decode, encode

    try:
        if old and new and old.encode() in (encoding := encode(value)):
            return decode(encoding.replace(old.encode(), new.encode()))
    except (JournalError, UnstorableValueError):
        pass
    return value
