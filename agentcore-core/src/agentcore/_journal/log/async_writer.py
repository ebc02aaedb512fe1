"""The writer of a thread for asyncio: nothing that the event loop calls on it waits for the storage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from agentcore._concurrency.promises import Promise
from agentcore._journal.log.commits import Write, as_commit, write_in_turn
from agentcore._journal.log.queues import Outcomes, lock_head
from agentcore._journal.log.records import ThreadInfo
from agentcore._journal.log.storage import Commit, Head, Storage
from agentcore._journal.log.writer import Log
from agentcore.errors import ThreadBusyError

_UNREPORTED = {"finished": "failed", "paused": "stopped"}
"""What a status becomes if nobody was told of it."""


async def lock_log(storage: Storage, thread: str) -> Log:
    """Lock a thread without blocking the event loop. Raises ThreadBusyError."""
    if storage._is_in_memory:
        return Log(storage, thread)
    log = AsyncLog(storage, thread)
    try:
        await log.acquire()
    except BaseException:
        log.close()
        raise
    return log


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
    _latest: Promise[None] | None = None
    """What `in_flight` gives. Once the log is closed, that is settled when the thread is free."""
    _must_retract = False
    _has_sent_failure = False
    _is_released = False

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
        # In this order: a failure is noted before its promise is settled.
        return latest if latest and (not latest.is_settled or self._failure) else None

    def retract_status(self) -> None:
        """Leave the closed thread as a crash just before its status would have.

        Its caller never got the result, so the same input again must not be taken for new work, nor may a
        breakpoint count as reported.
        """
        with self.lock:
            has_status = self._release and self._writes_status and not self._failure
            if not (has_status and self.info and self.info.status in _UNREPORTED):
                return
            self._must_retract = True
            if self._is_released:
                self._release = Promise()
                with suppress(ThreadBusyError):  # Another run has gone on from the status as it was.
                    self._claim()
                    self._latest = Promise()
                    self._is_released = False
                    self.storage._queues.lone_commits.add(self._retract_without_lock)

    # What the queue of commits calls, on its OS threads.

    def take_commit(self) -> Commit:
        with self.lock:
            is_lost = self._failure and not self._has_sent_failure
            self._taken = () if is_lost else self._sent
            self._sent = ()
            self._current = self._next
            self._next = None
            return as_commit(self.thread, self._taken)

    def commit_alone(self) -> None:
        write_in_turn(self.storage, self.thread, self._taken, self._stored_digest)

    def finish_commit(self, error: BaseException | None, outcomes: Outcomes) -> bool:
        with self.lock:
            if error is None:
                self._note_committed(self._taken)
            else:
                self._note_failure(error)
            assert self._current is not None
            outcomes.append((self._current, self._failure))
            self._current = None
            self._taken = ()
            if self._next:
                self.storage._queues.commits.add(self)
            elif self._release and (entry := self._corrected_entry()):
                self._sent = [entry]
                self._ask_for_commit()
            return self._release is not None and self._next is None

    @property
    def has_lock(self) -> bool:
        return self._is_locked

    def finish_release(self, outcomes: Outcomes) -> None:
        with self.lock:
            self._is_locked = False
            if self._must_retract and not self._failure:  # Its caller has left during the unlocking.
                self.storage._queues.lone_commits.add(self._retract_without_lock)
                return
            self._forget_claim()
            self._is_released = True
            assert self._release and self._latest
            outcomes += [(self._release, None), (self._latest, self._failure)]

    def _corrected_entry(self) -> ThreadInfo | None:
        """The entry to write before letting go, if the run has lost writes or its caller. Each comes once."""
        if self._failure and not self._has_sent_failure:
            self._has_sent_failure = True
            return self._failed_entry()
        if self._must_retract and self.info and not self._failure:
            self._must_retract = False
            self.info = self.info._replace(status=_UNREPORTED[self.info.status])
            return self.info
        return None

    def _retract_without_lock(self) -> Outcomes:
        storage = self.storage
        reported = self.info
        entry = self._corrected_entry()
        with suppress(Exception):
            if entry and storage.try_lock(self.thread):
                try:
                    if storage.get_thread(self.thread) == reported:
                        storage.put_thread(entry)
                finally:
                    storage.unlock(self.thread)
        outcomes: Outcomes = []
        self.finish_release(outcomes)
        return outcomes

    def _let_go(self) -> None:
        self._release = Promise()
        self._latest = Promise()
        self._sent = [*self._sent, *self._take_held()]
        if self._locking and not self._is_locked:
            # Its caller may have left while it was asking for the lock, which can still be granted.
            self._locking.then(self._let_go_after_locking)
        else:
            self._ask_for_commit()

    def _let_go_after_locking(self) -> None:
        with self.lock:
            with suppress(Exception):
                assert self._locking is not None
                self._is_locked = not self._failure and self._locking.result() is not None
            self._ask_for_commit()

    def _ask_for_commit(self) -> None:
        """Have what was sent go in the next commit. The caller holds `lock`."""
        if self._next is None:
            self._next = Promise()
            if self._release is None:
                self._latest = self._next
            if self._current is None:
                self.storage._queues.commits.add(self)
