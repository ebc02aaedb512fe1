"""The writer of a thread for asyncio: nothing that the event loop calls on it waits for the storage."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from agentcore._concurrency.promises import Promise, settle
from agentcore._journal.log.commits import Write, as_commit
from agentcore._journal.log.queues import Outcomes, lock_head
from agentcore._journal.log.records import ThreadInfo
from agentcore._journal.log.storage import Commit, Head, Storage
from agentcore._journal.log.writer import Log
from agentcore.errors import ThreadBusyError

_UNREPORTED = {"finished": "failed", "paused": "stopped"}
"""What a status becomes if nobody was told of it."""


class AsyncLog(Log):
    """A Log whose writes queue up, to be committed together with those of other threads.

    `append`, `send` and `close` return at once. Await `in_flight` where a promise needs the records stored.
    It has one commit under way at a time, and what is sent meanwhile goes in the next.
    """

    is_awaited = True

    _locking: Promise[Head | None] | None = None
    _sent: Sequence[Write] = ()
    """Waiting for the next commit, whose promise is `_next`."""
    _next: Promise[None] | None = None
    _taken: Sequence[Write] = ()
    """In the commit under way, whose promise is `_current`."""
    _current: Promise[None] | None = None
    _is_last_commit = False
    _latest: Promise[None] | None = None

    def __init__(self, storage: Storage, thread: str, give_way: Callable[[], object] | None = None) -> None:
        """Call `acquire` next. Whatever becomes of that, `close` must follow."""
        self._prepare(storage, thread, give_way)

    async def acquire(self) -> None:
        """Lock the thread, and read its head. Raises ThreadBusyError."""
        while release := self._ask_holder():
            await release
        self._claim()
        self._locking = lock_head(self.storage, self.thread)
        head = await self._locking
        self._is_locked = head is not None
        self._start_from(head)

    def send(self) -> None:
        if self._held:
            with self.lock:
                self._sent = [*self._sent, *self._take_held()]
                self._ask_for_commit()

    def flush(self) -> None:
        self.send()
        if written := self.in_flight():
            written.result()

    def in_flight(self) -> Promise[None] | None:
        latest = self._latest
        return latest if latest and (self._failure or not latest.is_settled) else None

    def retract_status(self) -> Promise[None] | None:
        """Leave the closed thread as a crash just before its status would have.

        Its caller never got the result, so the same input again must not be taken for new work, nor may a
        breakpoint count as reported.
        """
        entry = self.info
        has_status = self._is_marked_running and not self._failure
        if not (has_status and self._release and entry and entry.status in _UNREPORTED):
            return self.in_flight()
        retracted: Promise[None] = Promise()
        self._release.then(partial(self._start_retraction, entry, retracted))
        return retracted

    def take_commit(self) -> Commit | None:
        with self.lock:
            self._taken = self._sent
            self._sent = ()
            self._current = self._next
            self._next = None
            self._is_last_commit = self._release is not None
        if self._failure or not self._is_locked:
            return None
        return as_commit(self.thread, self._taken, unlocks=self._is_last_commit)

    def finish_commit(self, error: BaseException | None) -> Outcomes:
        if error is None:
            self._note_committed(self._taken, is_unlocked=self._is_last_commit)
            return self._end_commit()
        self._note_failure(copy.copy(error))  # Each run raises its own, with its own traceback.
        if not self._is_last_commit:
            return self._end_commit()
        self.storage._queues.lone_commits.add(self.commit_alone)  # Letting go may wait for the storage too.
        return []

    def commit_alone(self) -> Outcomes:
        try:
            if not self._failure:
                self._commit_in_turn(self._taken)
        except BaseException as error:
            self._note_failure(error)
        return self._end_commit()

    def _start_retraction(self, entry: ThreadInfo, retracted: Promise[None]) -> None:
        """Take the thread back at once, so that a retry in this process waits for the new status."""

        def retract() -> Outcomes:
            with suppress(Exception):
                try:
                    self._is_locked = self.storage.try_lock(self.thread)
                    if self._is_locked and self.storage.get_thread(self.thread) == entry:
                        self.storage.put_thread(entry._replace(status=_UNREPORTED[entry.status]))
                finally:
                    self._unlock()
            return [(retracted, None)]

        self._release = retracted
        try:
            self._claim()
        except ThreadBusyError:  # Another run has gone on from the status as it was.
            settle([(retracted, None)])
        else:
            self._is_locked = False
            self.storage._queues.lone_commits.add(retract)

    def _let_go(self) -> None:
        self._release = Promise()
        self._sent = [*self._sent, *self._take_held()]
        if self._locking and not self._is_locked and not self._latest:
            # Its caller may have left while it was asking for the lock, which can still be granted.
            self._next = self._latest = Promise()
            self._locking.then(self._let_go_after_locking)
        else:
            self._ask_for_commit()

    def _let_go_after_locking(self) -> None:
        with suppress(Exception):
            self._is_locked = self._locking is not None and self._locking.result() is not None
        self.storage._queues.commits.add(self)

    def _ask_for_commit(self) -> None:
        """Have what was sent go in the next commit. The caller holds `lock`."""
        if self._next is None:
            self._next = self._latest = Promise()
            if self._current is None:
                self.storage._queues.commits.add(self)

    def _end_commit(self) -> Outcomes:
        """Let go if that was the last commit, or else queue for the next. Returns the promises to settle."""
        assert self._current is not None
        outcomes: Outcomes = []
        if self._is_last_commit:
            assert self._release is not None
            try:
                self._unlock()
            except Exception as error:
                self._note_failure(error)
            outcomes.append((self._release, None))
        with self.lock:
            outcomes.append((self._current, self._failure))
            self._current = None
            self._taken = ()
            if self._next:
                self.storage._queues.commits.add(self)
        return outcomes
