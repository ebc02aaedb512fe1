"""One user's notes, as items of a store."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import TYPE_CHECKING

from agentcore import SettingError

from ._ranking import by_keywords, fused

if TYPE_CHECKING:
    from agentcore.store.base import BaseStore, Item

_MAX_LENGTH = 500
_VERSION = 1
_ALL = 2**31 - 1
"""A search's limit that leaves nothing out."""


@dataclass(frozen=True, slots=True)
class Note:
    """One thing that is remembered of a user."""

    id: str
    """A digest of the text, so that saving a text twice makes one note."""
    text: str
    saved_at: datetime


class Notes:
    """The notes on one user, which `memory_tools` keeps. Each method may wait for the store.

    Example:
        Notes(agent.store, "ada").erase()
    """

    def __init__(self, store: BaseStore, user: str) -> None:
        if not isinstance(user, str) or not user:
            raise ValueError(f"Notes belong to a user, whose name is a text that is not empty, not {user!r}.")
        self._store = store
        # A label has no period and a limited length, and a name may have anything.
        self._namespace = ("agentcore-notes", _digest(user))

    def all(self) -> list[Note]:
        """Read all the notes, latest first."""
        return _latest_first(self._store.search(self._namespace, limit=_ALL))

    def get(self, id: str) -> Note | None:
        """Read the note with that id, if there is one."""
        item = self._store.get(self._namespace, id)
        return None if item is None else _note(item)

    def search(self, query: str) -> list[Note]:
        """Find notes by their words, and by their meaning if the store has an index. The best come first."""
        items = self._store.search(self._namespace, query=query, limit=_ALL)
        notes = {note.id: note for note in _latest_first(items)}
        by_words = by_keywords(query, {id: note.text for id, note in notes.items()})
        by_meaning = [item.key for item in items if item.score is not None]
        return [notes[id] for id in fused(by_words, by_meaning)]

    def save(self, text: str, *, replacing: str | None = None) -> str:
        """Save a note and return its id. The note with the id `replacing` goes in the same write.

        Raises:
            ValueError: The text is blank, or has more than 500 characters.
        """
        from agentcore.store.base import PutOp

        if problem := problem_with(text):
            raise ValueError(problem)
        text = " ".join(text.split())
        id = id_of(text)
        ttl = (self._store.ttl_config or {}).get("default_ttl")
        put = PutOp(self._namespace, id, {"version": _VERSION, "text": text}, ["text"], ttl)
        removals = [] if replacing in (None, id) else [PutOp(self._namespace, str(replacing), None)]
        self._store.batch([*removals, put])
        return id

    def forget(self, id: str) -> bool:
        """Delete a note, and return whether there was one."""
        if self._store.get(self._namespace, id) is None:
            return False
        self._store.delete(self._namespace, id)
        return True

    def erase(self) -> int:
        """Delete all the notes, and return how many there were."""
        from agentcore.store.base import PutOp

        items = self._store.search(self._namespace, limit=_ALL)
        self._store.batch([PutOp(self._namespace, item.key, None) for item in items])
        return len(items)


def problem_with(text: str) -> str | None:
    """Why the text cannot be a note, if it cannot."""
    length = len(text.strip())
    if 0 < length <= _MAX_LENGTH:
        return None
    return f"A note has from 1 to {_MAX_LENGTH} characters, not {length}. Keep each to one fact."


def id_of(text: str) -> str:
    """The id of the note with this text, whatever its case and spacing."""
    return _digest(" ".join(text.casefold().split()))[:10]


def _digest(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def _latest_first(items: Iterable[Item]) -> list[Note]:
    return sorted(map(_note, items), key=lambda note: (note.saved_at, note.id), reverse=True)


def _note(item: Item) -> Note:
    version = item.value.get("version")
    if version != _VERSION:
        raise SettingError(
            f"A note has format {version!r}, and this release reads {_VERSION}. Upgrade agentcore-memory."
        )
    return Note(item.key, item.value["text"], item.updated_at)
