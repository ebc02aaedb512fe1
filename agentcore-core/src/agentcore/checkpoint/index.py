"""What `agentcore.thread_index` needs from a checkpointer that keeps the index in its own SQL database."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from agentcore._journal.log.records import ThreadInfo

__all__ = ["Execute", "IndexTables", "Passage", "Phrase"]

Execute = Callable[..., list[Any]]
"""Runs a statement with its parameters inside a transaction, and returns its rows."""


class Passage(NamedTuple):
    """A message, a part of a long one, or a thread's name and metadata."""

    number: int
    """Its place in the thread, from 1. The name and the metadata have 0."""
    cursor: str
    """That of the step which added the message."""
    role: str
    text: str
    words: Sequence[str] = ()
    """Those by which it is found, in order. A passage that was found comes without them."""


class Phrase(NamedTuple):
    """Words that must follow each other. Each is folded, and has only letters, marks and digits."""

    words: tuple[str, ...]
    is_prefix: bool
    """The last word may go on."""


class IndexTables(ABC):
    """The tables of an index of threads, with their text search. `agentcore_postgres` has an example.

    Statements name their parameters `$1`, `$2` and so on, and their tables `$schema.TABLE`. Users' text is
    given as bytes. Every method may be called from any OS thread, and raises JournalError.
    """

    has_key: str = "name = {}"
    """The condition that picks a thread's row by its name."""

    @abstractmethod
    def prepare(self) -> bool:
        """Make the tables if they are missing. Returns False if they cannot be written, or are too new."""

    @abstractmethod
    def fetch(self, query: str, *parameters: object) -> list[Any]:
        """The rows of a query."""

    @abstractmethod
    def write(self, work: Callable[[Execute], None]) -> None:
        """Do the work in a transaction that keeps other indexers out. It is given a function like `fetch`."""

    @abstractmethod
    def find_changed(self, newest: int | None) -> list[str]:
        """The threads whose entry is not the one that was indexed: of that many newest ones, or of all.

        Those that are not finished come first, and then the newest. Inboxes are left out.
        """

    @abstractmethod
    def hold_records(self, execute: Execute, thread: str, sequence: int, digest: bytes) -> bool:
        """Keep a record from being erased, or return False if it has been. With 0, that is the entry."""

    @abstractmethod
    def add_passages(self, execute: Execute, number: int, passages: Sequence[Passage]) -> None:
        """Store a thread's passages. One replaces any other with its number."""

    @abstractmethod
    def having(self, phrases: Sequence[Phrase], bind: Callable[[object], str]) -> str:
        """The condition that the thread `number` has all of the phrases. `bind` names a new parameter."""

    @abstractmethod
    def find_passage(self, number: int, phrases: Sequence[Phrase], *, has_all: bool) -> Passage | None:
        """A thread's first passage of a message that has all of the phrases, or any of them."""

    def forget(self, thread: str) -> None:  # noqa: B027
        """Drop a thread that is gone or pruned. Tables that are erased with the journal's need do nothing."""


def entry_text(info: ThreadInfo) -> str:
    """What the column `entry` has, with which `find_changed` compares a thread's entry."""
    return f"{info.microseconds} {info.sequence} {info.status} {json.dumps(info.metadata)}"
