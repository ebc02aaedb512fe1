"""Messages' ids differ between threads, and yet equal runs have equal digests.

The first half of an id derives from the message's place and content. The second half, its suffix, is the
same for all of a thread's ids, and no other thread has it. A digest is taken with the suffix blanked,
wherever in the value an id has been copied to.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final

from agentcore._runtime.tasks.scope import derive_id
from agentcore.errors import JournalError, UnstorableValueError

if TYPE_CHECKING:
    from agentcore._runtime.run import Run

BLANK: Final = "b1a9c0d3e5f74268"
"""Stands for the thread's own suffix. Stored digests were made with it, so it must never change."""


@lru_cache(maxsize=256)
def suffix_for(thread: str, salt: bytes) -> str:
    """The salt tells a thread from an erased one of the same name. One with a made-up name needs none."""
    return derive_id("id suffix", thread, salt.hex())[: len(BLANK)]


def suffix_of(run: Run) -> str:
    """The suffix of the run's thread.

    It is empty in a step that version 1 of the journal began, whose ids must come out as they did then.
    """
    while run.place.caller:
        run = run.place.caller.run
    if run.place.is_anonymous:
        return suffix_for(run.place.thread_id, b"")
    return run.ledger.id_suffix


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
