"""How many runs and schedules one user may have open."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from agentcore._journal.log.inboxes import OPEN
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.storage import Storage
from agentcore._runs.inbox.store import Inboxes, Summary
from agentcore._runs.records import RunLimitError
from agentcore._runs.serving.inbox_index import InboxIndex


class UserLimit:
    """A limit on one kind of thing. Several servers may each let one more through at the same moment."""

    def __init__(
        self,
        kind: Literal["runs", "schedules"],
        most: int | None,
        storage: Storage,
        names: Sequence[str],
        inboxes: Inboxes,
        index: InboxIndex | None,
    ) -> None:
        """With an `index`, a user who is far from the limit costs no query."""
        self._kind = kind
        self._most = most
        self._storage = storage
        self._names = names
        self._inboxes = inboxes
        self._index = index
        self._unstored: Counter[str] = Counter()

    @asynccontextmanager
    async def one_more(self, user: str | None) -> AsyncIterator[None]:
        """Reserve a place while the block stores its taker. Raises RunLimitError if there is none."""
        if user is None or self._most is None:
            yield
            return
        self._unstored[user] += 1
        try:
            room = self._most - self._unstored[user]
            may_be_full = self._index is None or self._count(self._index.of_user(user)) > room
            if may_be_full and (room < 0 or await off_loop(self._storage, self._stored, user) > room):
                raise RunLimitError(
                    f"A user may have {self._most} {self._kind} at a time. Wait for one to end, or stop one."
                )
            yield
        finally:
            self._unstored[user] -= 1
            if not self._unstored[user]:
                del self._unstored[user]

    def _stored(self, user: str) -> int:
        return self._count(map(Summary.of, self._inboxes.find(OPEN, user)))

    def _count(self, summaries: Iterable[Summary]) -> int:
        return sum(getattr(each, self._kind) for each in summaries if each.name in self._names)
