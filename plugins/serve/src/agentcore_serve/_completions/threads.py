"""Users' threads in the agent's checkpointer: their state and their labels."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from agentcore import Message
from agentcore.chat_state import is_notice
from agentcore.checkpoint.base import Scalar, ThreadInfo
from agentcore.errors import ThreadBusyError, ThreadOwnerError
from agentcore.graph.message import RemoveMessage

from .._locks import Locks
from .._off_loop import off_loop
from .._served import Served
from .._temporary import IS_TEMPORARY, KEEP_SECONDS, REQUEST
from .._threads import Thread
from .resending import request_of

_PAUSES_FOR_RECEIPT = (0.005, 0.02, 0.1, 0.3, 0.6)
"""The seconds between tries to write a thread, whose last reply's receipt may still be being stored."""
# Keys in the metadata of any thread.
CHAT_RECEIPT = "agentcore_serve.receipt"
"""For the last reply that the thread's user was sent."""
DECISION_RECEIPT = "agentcore_serve.decision_receipt"
"""For the last reply to a decision or an answer, which may have gone to a reviewer."""


@dataclass(frozen=True, slots=True)
class ThreadState:
    """A thread at its newest checkpoint, which costs the same to read however long its past is."""

    info: ThreadInfo | None = None
    """Its entry in the index, or None if its name is free."""
    messages: Sequence[Message] = ()
    """Those that no context window has dropped. They always include the last turn's first and last."""
    is_whole: bool = True
    """Whether none has been dropped."""
    dropped_requests: Sequence[str] = ()
    """The ids of the dropped questions that came with a key. Each contains its key."""
    is_between_turns: bool = True


@dataclass(frozen=True, slots=True)
class Receipt:
    """A record that a thread's reply was sent to a client that was still there."""

    sent_at: float
    request: str
    message: str
    """The id of the reply's message."""

    @classmethod
    def of(cls, thread: ThreadInfo, key: str) -> Receipt | None:
        """Read the receipt under that key of a thread's metadata, if there is one."""
        if key not in thread.metadata:
            return None
        sent_at, request, message = str(thread.metadata[key]).split(" ", 2)
        return cls(float(sent_at), request, message)

    @property
    def label(self) -> str:
        """The receipt as it is stored in a thread's metadata."""
        return f"{self.sent_at} {self.request} {self.message}"


class Threads:
    """The threads of one agent."""

    def __init__(self, served: Served, keep_seconds: float) -> None:
        assert served.agent is not None
        self.served = served
        self.agent = served.agent
        self.locks = Locks(served.saver)
        self.keep_seconds = keep_seconds
        self._saver = served.saver

    async def state(self, thread: Thread) -> ThreadState:
        """Read a thread. Raises ThreadOwnerError if another agent or user has it."""
        return await off_loop(self._saver, self._read_state, thread)

    async def latest_of_request(self, user: str, request: str) -> Thread | None:
        """Find the newest temporary thread that an equal request has left."""

        def find() -> Thread | None:
            for info in self._saver.find_threads(metadata={REQUEST: request}):
                if thread := self._as_thread(info, user):
                    return thread
            return None

        return await off_loop(self._saver, find)

    async def add(self, thread: Thread, messages: Sequence[object], request: str) -> None:
        """Store messages without a turn. This also labels a temporary thread, for retries and the sweep."""
        labels = {IS_TEMPORARY: True, KEEP_SECONDS: self.keep_seconds, REQUEST: request}
        config = {**thread.config, "metadata": labels if thread.is_temporary else {}}
        update = partial(self.agent.graph.aupdate_state, config, {"messages": messages}, "model")
        for pause in _PAUSES_FOR_RECEIPT:
            with suppress(ThreadBusyError):
                await update()
                return
            await asyncio.sleep(pause)
        await update()

    async def add_receipt(
        self, thread: Thread, receipt: Receipt, keys: Sequence[str], *, keep_seconds: float | None
    ) -> None:
        """Record under these keys that a reply was sent. `keep_seconds` shortens a temporary thread's life.

        A receipt is no part of the conversation, so it is only in the index. If a crash loses it, the next
        equal request gets the reply again.
        """
        labels: dict[str, Scalar] = dict.fromkeys(keys, receipt.label)
        if keep_seconds is not None:
            labels[KEEP_SECONDS] = min(keep_seconds, self.keep_seconds)
        with suppress(ThreadBusyError):  # Somebody else is changing the thread now.
            await self._saver.alabel_thread(thread.id, labels)

    async def drop_resent_history(self, thread: Thread) -> None:
        """Cut an answered temporary thread down to its own turn, which is all that a retry reads.

        Both steps are atomic and keep the question and its answer, so a crash leaves a retry its reply.
        A thread that had a decision stays whole: a retry of that decision reads its run's checkpoints.
        """
        checkpoints = await off_loop(self._saver, self._saver.read_checkpoints, thread.id)
        is_pruned = len(checkpoints) == 1
        if is_pruned or any(checkpoint.answers for checkpoint in checkpoints):
            return
        state = await self.state(thread)
        if any(map(is_notice, state.messages)):  # That is how a decision on a call that was set aside begins.
            return
        resent = takewhile(lambda message: request_of(message) is None, state.messages)
        removals = [RemoveMessage(str(message.id)) for message in resent]
        with suppress(ThreadBusyError):  # Somebody else is changing the thread now.
            await self.agent.graph.aupdate_state(thread.config, {"messages": removals}, "model")
            await off_loop(self._saver, self._saver.discard_history, thread.id)

    async def forget(self, id: str) -> None:
        """Delete a temporary thread."""
        with suppress(ThreadBusyError):  # Then it is in use after all, and a later sweep gets it.
            await off_loop(self._saver, self._saver.discard_thread, id)

    def _read_state(self, thread: Thread) -> ThreadState:
        info = self._saver.get_thread(thread.id)
        if info is None:
            return ThreadState()
        if not self._is_reachable(info, thread.user):
            raise ThreadOwnerError(f"Thread {thread.id!r} belongs to another agent or user.")
        snapshot = self.agent.graph.get_state(thread.config)
        return ThreadState(
            info=info,
            messages=snapshot.values.get("messages", ()),
            is_whole=not snapshot.values.get("agent_archive"),
            dropped_requests=snapshot.values.get("agent_archived_requests", ()),
            is_between_turns=not snapshot.next,
        )

    def _is_reachable(self, info: ThreadInfo, user: str) -> bool:
        return self.served.owns(info) and info.user in (None, user)

    def _as_thread(self, info: ThreadInfo, user: str) -> Thread | None:
        """Return the stored thread as this user's, or None if this agent has not served it to them."""
        prefix = Thread(user, "").id
        if info.id.startswith(prefix) and self._is_reachable(info, user):
            return Thread(user, info.id.removeprefix(prefix))
        return None
