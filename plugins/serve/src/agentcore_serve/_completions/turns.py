"""Turns a request into a turn of the agent on one of its user's threads."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from agentcore import ChatAgent, Message, Reply, StreamEvent, ToolCall
from agentcore.errors import ThreadBusyError

from .._caller import Caller
from .._failures import Failure, still_running
from .._threads import TEMPORARY, Thread
from .locks import POLL_SECONDS
from .requests import DecisionBody, SentMessages
from .resending import (
    NewInput,
    digest,
    find_new_input,
    is_instructions,
    last_question,
    new_instructions,
    plainly_follows,
    request_of,
)
from .retries import RETRY_SECONDS, Attempt
from .screening import screened
from .threads import Receipt, Threads, ThreadState

Events = AsyncGenerator[StreamEvent, None]
"""A turn's events. Ask for more after the `Reply` only once it is sent, as that records its delivery."""

_WAIT_SECONDS = 60
"""How long a request waits for its first try to end."""
_GRACE_SECONDS = 1
"""How long it waits for another request's thread, which is held until just after that one's reply."""

_HAS_CALLED_TOOLS = (
    "An equal request has called tools on this thread, so this retry is not run. "
    "Read the thread, and send an Idempotency-Key next time."
)
_MAY_HAVE_CALLED_TOOLS = (
    "This retry would call a tool, and the server cannot tell whether its first try did. "
    "Check before you send it anew. An agent with a checkpointer can tell."
)


@dataclass(slots=True)
class ServedTurn:
    """A turn as one request asks for it: who sent the request, on which thread, and what became of it."""

    caller: Caller
    thread: Thread
    """Where the turn runs. Before its first event, a stateless retry moves to its first try's thread."""
    attempt: Attempt
    ignored: list[str] = field(default_factory=list)
    """The parts of the request that had no effect. The list is complete by the first event."""
    reply: Reply[Any] | None = None
    """The agent's reply, once there is one."""

    @property
    def is_anonymous(self) -> bool:
        """Whether the client has named neither a thread nor a key."""
        return self.thread.is_temporary and self.attempt.key is None


def temporary_thread(user: str, key: str | None, sent: SentMessages) -> Thread:
    """Name the thread of a stateless request.

    With a key, the same request comes to the same thread, which remembers its reply and its effects.
    Without one the name is new, since tools' idempotency keys derive from it.
    """
    return Thread(user, TEMPORARY + (digest(key, digest_of(sent)) if key else secrets.token_hex(16)))


def digest_of(sent: SentMessages) -> str:
    return digest(sent.instructions, *(message.to_dict() for message in (*sent.earlier, sent.question)))


def is_open(reply: Reply[Any]) -> bool:
    """Whether a person still has something to settle on the reply's thread."""
    return bool(reply.pending or reply.interrupts or reply.unknown)


def _needs_history(attempt: Attempt, sent: SentMessages, state: ThreadState) -> bool:
    """Whether what a context window has dropped may bear on a request that is no retry of the last turn."""
    if state.is_whole:
        return False
    has_dropped_key = attempt.key is not None and attempt.key in " ".join(state.dropped_requests)
    return attempt.says_retry or has_dropped_key or not plainly_follows(sent, state.messages)


class TurnRunner:
    """Runs the turns of one agent, so that a request that is sent again does not repeat its tools."""

    def __init__(
        self, agent: ChatAgent[Any], threads: Threads, variables: Mapping[str, Any], *, trust_system: bool
    ) -> None:
        self._agent = agent
        self._threads = threads
        self._variables = variables
        self._system_role = "system" if trust_system else "user"

    async def chat(self, turn: ServedTurn, sent: SentMessages) -> Events:
        """Answer a request's messages. Of a temporary thread, only what is still needed stays."""
        async with self._holding_request(turn):
            if turn.is_anonymous:
                turn.thread = await self._thread_of_first_try(turn) or turn.thread
            async with self._holding_thread(turn):
                events = self._deliver(turn, self._answer(turn, sent), expires_early=turn.is_anonymous)
                try:
                    async with aclosing(events):
                        async for event in events:
                            yield event
                finally:
                    if turn.thread.is_temporary:
                        await self._clean_up(turn, sent)

    async def decide(self, turn: ServedTurn, approval_id: str, body: DecisionBody) -> Events:
        """Approve or reject a call that waits, and run the rest of its turn."""
        if body.approved and not turn.caller.may_approve:
            raise Failure(403, "may_not_approve", "Someone else must approve this call. You may reject it.")
        async with self._holding_request(turn), self._holding_thread(turn):
            new_input = await self._decision(turn, approval_id, body)
            async with aclosing(self._deliver(turn, self._run(turn, new_input))) as events:
                async for event in events:
                    yield event

    async def _deliver(self, turn: ServedTurn, events: Events, *, expires_early: bool = False) -> Events:
        """Pass on a run's events, with its reply once the run has ended, and then store the reply's receipt.

        With `expires_early`, a thread that has nothing left to settle is kept only as long as retries come.
        """
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Reply):
                    turn.reply = event
                else:
                    yield event
        reply = turn.reply
        assert reply is not None
        # Made before the reply is sent, so that whatever a client sends in answer arrives after its time.
        receipt = Receipt(time.time(), turn.attempt.request, str(reply.message.id))
        yield reply
        self._threads.locks.announce_end(turn.thread.id)
        keep_seconds = RETRY_SECONDS if expires_early and not is_open(reply) else None
        await self._threads.add_receipt(turn.thread, receipt, keep_seconds=keep_seconds)

    @asynccontextmanager
    async def _holding_request(self, turn: ServedTurn) -> AsyncIterator[None]:
        """Hold the request's lock, so that an equal request waits and then finds all that this one did."""
        lock = self._threads.locks.holding(turn.attempt.request, wait_seconds=_WAIT_SECONDS)
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(lock)
            except ThreadBusyError:
                raise still_running() from None
            yield

    def _holding_thread(self, turn: ServedTurn) -> AbstractAsyncContextManager[None]:
        """Hold the thread's lock for the whole request.

        A run holds its thread too, but not while the request reads it and adds a history.
        """
        is_patient = turn.attempt.says_retry or turn.thread.is_temporary
        wait_seconds = _WAIT_SECONDS if is_patient else _GRACE_SECONDS
        return self._threads.locks.holding(turn.thread.id, wait_seconds=wait_seconds)

    async def _thread_of_first_try(self, turn: ServedTurn) -> Thread | None:
        """Find the temporary thread of this request's first try, if the request is a retry."""
        attempt = turn.attempt
        thread = await self._threads.latest_of_request(turn.caller.user, attempt.request)
        if thread is None:
            return None
        info = await self._threads.info(thread)
        if info is None:
            return None
        state = await self._threads.state(thread)
        return thread if attempt.first_question(state.messages, info, self._threads.keep_seconds) else None

    async def _answer(self, turn: ServedTurn, sent: SentMessages) -> Events:
        """Run the turn that a request's messages ask for, unless it is a retry that could repeat a tool."""
        attempt = turn.attempt
        info = await self._threads.info(turn.thread)
        state = await self._threads.state(turn.thread) if info else ThreadState()
        stored = state.messages
        question = attempt.first_question(stored, info, self._threads.keep_seconds) if info else None
        if question:
            new_input = NewInput(question, is_retry=True)
        else:
            if _needs_history(attempt, sent, state):
                stored = await self._agent.ahistory(turn.thread.id)
            if attempt.says_retry and not attempt.key and attempt.has_called_tools(stored):
                raise Failure(409, "unsafe_retry", _HAS_CALLED_TOOLS)
            new_input = await self._prepare(turn, sent, state, stored)
        # Without a checkpointer, the only record of a first try may have died with another process.
        is_unsafe = (
            attempt.says_retry
            and self._threads.are_private
            and attempt.request not in map(request_of, stored)
        )
        async with aclosing(self._run(turn, new_input)) as events:
            async for event in events:
                if is_unsafe and isinstance(event, ToolCall):  # Its tool has not started yet.
                    raise Failure(409, "unsafe_retry", _MAY_HAVE_CALLED_TOOLS)
                yield event

    async def _decision(self, turn: ServedTurn, approval_id: str, body: DecisionBody) -> NewInput:
        """Return what to send the agent: the decision, or for a retry the question that began its turn."""
        thread = turn.thread
        by = turn.caller.user
        for approval in await self._agent.apending(thread.id):
            if approval.id == approval_id:
                if body.approved:
                    return NewInput(approval.approved(by=by))
                return NewInput(approval.rejected(body.reason, by=by))
        info = await self._threads.info(thread)
        stored = (await self._threads.state(thread)).messages
        question = last_question(stored)
        if info and question and turn.attempt.lacks_reply(stored, info, self._threads.keep_seconds):
            for decision in await self._threads.decisions_since(thread, question):
                if (decision.id, decision.approved, decision.by) == (approval_id, body.approved, by):
                    return NewInput(question, is_retry=True)
        raise Failure(404, "approval_not_found", "No such call waits. It may be decided or withdrawn.")

    async def _run(self, turn: ServedTurn, new_input: NewInput) -> Events:
        """Send the agent its input, and yield its events. A retry waits for a thread that is busy.

        A stored question that is sent again under its own id gets its turn's reply, or continues that turn.
        """
        caller = turn.caller
        deadline = time.monotonic() + _WAIT_SECONDS
        is_new = isinstance(new_input.message, Message) and not new_input.is_retry
        while True:
            events = self._agent.astream(
                new_input.message,
                thread=turn.thread.id,
                user=caller.user,
                context=caller.context,
                request_id=new_input.request_id,
                variables={**self._variables, **caller.variables} if is_new else None,
            )
            try:
                async with aclosing(events):
                    async for event in events:
                        yield event
                return
            except ThreadBusyError:
                if not new_input.is_retry:
                    raise
                if time.monotonic() >= deadline:
                    raise still_running() from None
            await asyncio.sleep(POLL_SECONDS)  # Workers go on with a turn whose server has died.

    async def _prepare(
        self, turn: ServedTurn, sent: SentMessages, state: ThreadState, stored: Sequence[Message]
    ) -> NewInput:
        """Store the part of the request that comes before its message, and that the thread lacks.

        `stored` has the state's messages and, if the request needs them, those before.
        """
        new_input = find_new_input(sent, stored, turn.attempt.key, turn.attempt.request)
        history = await screened(self._agent, new_input.history, turn.caller)
        if len(history) < len(new_input.history):
            turn.ignored.append("refused_messages")
        # Instructions that a window has dropped are stored again, or the model would go on without them.
        if instructions := new_instructions(sent, state.messages, self._system_role):
            # Nothing may come between a call and its result, or between a question and its answer.
            if not stored or (isinstance(new_input.message, Message) and state.is_between_turns):
                history = await screened(self._agent, [instructions], turn.caller) + history
            if not any(map(is_instructions, history)):
                turn.ignored.append("system_messages")
        if history or (turn.thread.is_temporary and not stored):
            await self._threads.add(turn.thread, history, turn.attempt.request)
        return new_input

    async def _clean_up(self, turn: ServedTurn, sent: SentMessages) -> None:
        """Delete what neither a retry nor a person will need of a temporary thread."""
        if turn.is_anonymous:
            if not await self._is_needed(turn):
                await self._threads.forget(turn.thread.id)
        elif turn.reply and not is_open(turn.reply) and (sent.earlier or sent.instructions):
            await self._threads.drop_resent_history(turn.thread)

    async def _is_needed(self, turn: ServedTurn) -> bool:
        """Whether a temporary thread must stay. A turn that called no tool is safe to run again."""
        reply = turn.reply
        if self._threads.locks.is_wanted(turn.attempt.request) or (reply and is_open(reply)):
            return True
        messages = reply.messages if reply else await self._agent.ahistory(turn.thread.id)
        return any(message.tool_calls for message in messages)
