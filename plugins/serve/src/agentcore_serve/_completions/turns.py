"""Starts the run that a chat request asks for, so that one which is sent again does not repeat its tools."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing, suppress

from agentcore import Message, StreamEvent, ToolCall
from agentcore.errors import ThreadBusyError
from agentcore.graph.message import RemoveMessage
from agentcore.runs import IfBusy, Run, RunnerClosedError

from .._failures import Failure, UnsafeRetryError
from .._site import Site
from .._threads import TEMPORARY, Thread
from .exchanges import WAIT_SECONDS, Events, Exchange, is_open, labels_of
from .requests import SentMessages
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
from .screening import screened
from .threads import CHAT_RECEIPT, ThreadState

_HAS_CALLED_TOOLS = (
    "An equal request has called tools on this thread, so this retry is not run. "
    "Read the thread, and send an Idempotency-Key next time."
)


def temporary_thread(user: str, key: str | None, sent: SentMessages) -> Thread:
    """Name the thread of a stateless request.

    With a key, the same request comes to the same thread, which remembers its reply and its effects.
    Without one the name is new, since tools' idempotency keys derive from it.
    """
    return Thread(user, TEMPORARY + (digest(key, digest_of(sent)) if key else secrets.token_hex(16)))


def digest_of(sent: SentMessages) -> str:
    return digest(sent.instructions, *(message.to_dict() for message in (*sent.earlier, sent.question)))


class ChatTurn:
    """The turn that one request's messages ask for."""

    def __init__(
        self, site: Site, exchange: Exchange, sent: SentMessages, *, if_busy: IfBusy, system_role: str
    ) -> None:
        self._site = site
        self._exchange = exchange
        self._threads = exchange.threads
        self._attempt = exchange.attempt
        self._sent = sent
        self._if_busy = if_busy
        self._system_role = system_role
        self._is_anonymous = exchange.thread.is_temporary and exchange.attempt.key is None
        """Whether the client has named neither a thread nor a key."""
        self._may_have_run = False

    async def events(self) -> Events:
        """Answer the messages. Of a temporary thread, only what is still needed stays."""
        exchange = self._exchange
        async with exchange.alone():
            if self._is_anonymous:
                exchange.thread = await self._thread_of_first_try() or exchange.thread
            try:
                run = await self._start_after_first_try()
                delivery = exchange.deliver(run, [CHAT_RECEIPT], expires_early=self._is_anonymous)
                async with aclosing(delivery):
                    async for event in delivery:
                        yield event
            finally:
                if exchange.thread.is_temporary:
                    with suppress(RunnerClosedError):  # The next server has the run, and sweeps the thread.
                        await self._clean_up()

    async def _thread_of_first_try(self) -> Thread | None:
        """Find the temporary thread of this request's first try, if the request is a retry."""
        exchange = self._exchange
        thread = await self._threads.latest_of_request(exchange.caller.user, self._attempt.request)
        if thread is None:
            return None
        if any(map(exchange.is_own, await exchange.served.runner.aopen_runs(thread.id))):
            return thread
        state = await self._threads.state(thread)
        return thread if self._first_question(state, state.messages) else None

    async def _start_after_first_try(self) -> Run:
        """Start the run, once that of an earlier try has ended. It may have outlived its client or server."""
        exchange = self._exchange
        thread = exchange.thread
        # Two requests must not both add their history. Only equal ones share a temporary thread.
        lock = self._threads.locks.holding(thread.id, wait_seconds=WAIT_SECONDS)
        is_alone = thread.is_temporary
        async with AsyncExitStack() as stack:
            while True:
                open_runs = await exchange.served.runner.aopen_runs(thread.id)
                if first_try := next(filter(exchange.is_own, open_runs), None):
                    await exchange.wait_for(first_try)
                    continue
                state = await self._threads.state(thread)
                if is_alone or not self._may_add_history(state):
                    return await self._start(state, open_runs)
                await stack.enter_async_context(lock)
                is_alone = True

    def _may_add_history(self, state: ThreadState) -> bool:
        if self._sent.earlier and last_question(state.messages) is None:
            return True
        return new_instructions(self._sent, state.messages, self._system_role) is not None

    def _first_question(self, state: ThreadState, stored: Sequence[Message]) -> Message | None:
        if state.info is None:
            return None
        return self._attempt.first_question(stored, state.info, self._threads.keep_seconds)

    async def _start(self, state: ThreadState, open_runs: Sequence[Run]) -> Run:
        """Start the run, unless the request is a retry that could repeat a tool."""
        exchange = self._exchange
        attempt = self._attempt
        stored = state.messages
        question = self._first_question(state, stored)
        if question is None and self._needs_history(state):
            stored = await self._threads.agent.ahistory(exchange.thread.id)
            question = self._first_question(state, stored)
        if question:  # Sent again under its own id, it gets its turn's reply, or continues that turn.
            new_input = NewInput(question, if_busy="queue")
        elif attempt.says_retry and not attempt.key and attempt.has_called_tools(stored):
            raise Failure(409, "unsafe_retry", _HAS_CALLED_TOOLS)
        else:
            new_input = await self._prepare(state, stored, open_runs)
        # Without a checkpointer, the only record of a first try may have died with another process.
        is_unsafe = (
            attempt.says_retry
            and exchange.served.is_in_memory
            and attempt.request not in map(request_of, stored)
        )
        self._may_have_run = True
        return await self._site.start(
            exchange.served,
            exchange.caller,
            exchange.thread,
            new_input.message,
            request_id=new_input.request_id,
            if_busy=new_input.if_busy or self._if_busy,
            details=exchange.details(new_input.labels),
            sinks=[_refuse_calls] if is_unsafe else (),
        )

    def _needs_history(self, state: ThreadState) -> bool:
        """Whether what a context window has dropped may bear on a request that is no plain retry."""
        attempt = self._attempt
        if state.is_whole:
            return False
        has_dropped_key = attempt.key is not None and attempt.key in " ".join(state.dropped_requests)
        may_be_retry = attempt.says_retry or attempt.has_met_first_try or has_dropped_key
        return may_be_retry or not plainly_follows(self._sent, state.messages)

    async def _prepare(
        self, state: ThreadState, stored: Sequence[Message], open_runs: Sequence[Run]
    ) -> NewInput:
        """Store the part of the request that comes before its message, and that the thread lacks.

        `stored` has the state's messages and, if the request needs them, those before.
        """
        exchange = self._exchange
        agent = self._threads.agent
        accepted = [*stored, *_queued_questions(open_runs, stored)]
        new_input = find_new_input(self._sent, accepted, self._attempt.key, self._attempt.request)
        history = await screened(agent, new_input.history, exchange.caller)
        if len(history) < len(new_input.history):
            exchange.ignored.append("refused_messages")
        # Instructions that a window has dropped are stored again, or the model would go on without them.
        if instructions := new_instructions(self._sent, state.messages, self._system_role):
            # Nothing may come between a call and its result, or between a question and its answer.
            is_idle = state.is_between_turns and all(run.due_at > time.time() for run in open_runs)
            if not accepted or (isinstance(new_input.message, Message) and is_idle):
                history = await screened(agent, [instructions], exchange.caller) + history
            if not any(map(is_instructions, history)):
                exchange.ignored.append("system_messages")
        if history or (exchange.thread.is_temporary and not stored):
            await self._threads.add(exchange.thread, history, self._attempt.request)
        return new_input

    async def _clean_up(self) -> None:
        """Stop a stateless turn that nobody waits for, and delete what no retry and no person will need."""
        exchange = self._exchange
        reply = exchange.reply
        if reply is None and self._may_have_run:
            await self._stop()
        if self._is_anonymous:
            if not await self._is_needed():
                await self._threads.forget(exchange.thread.id)
        elif reply and not is_open(reply) and (self._sent.earlier or self._sent.instructions):
            await self._threads.drop_resent_history(exchange.thread)

    async def _stop(self) -> None:
        """Stop the request's run, and wait for a tool that must finish."""
        exchange = self._exchange
        thread = exchange.thread
        runner = exchange.served.runner
        for run in filter(exchange.is_own, await runner.aopen_runs(thread.id)):
            await runner.astop(run)
            with suppress(Exception):
                await runner.aresult(run)
            messages = (await self._threads.state(thread)).messages
            if messages and messages[-1].status == "incomplete":  # A retry would take it for the answer.
                removal = RemoveMessage(str(messages[-1].id))
                with suppress(ThreadBusyError):
                    await self._threads.add(thread, [removal], self._attempt.request)

    async def _is_needed(self) -> bool:
        """Whether a temporary thread must stay. A turn that called no tool is safe to run again."""
        exchange = self._exchange
        reply = exchange.reply
        if self._threads.locks.is_wanted(self._attempt.request) or (reply and is_open(reply)):
            return True
        if reply is None and await exchange.served.runner.aopen_runs(exchange.thread.id):
            return True
        messages = reply.messages if reply else await self._threads.agent.ahistory(exchange.thread.id)
        return any(message.tool_calls for message in messages)


def _queued_questions(open_runs: Sequence[Run], stored: Sequence[Message]) -> list[Message]:
    """Make stand-ins for the questions that the thread has accepted and not yet stored."""
    questions = [Message("user", "", extra=labels) for labels in map(labels_of, open_runs) if labels]
    known = set(map(request_of, stored)) if questions else set()
    return [question for question in questions if request_of(question) not in known]


async def _refuse_calls(event: StreamEvent) -> None:
    if isinstance(event, ToolCall):  # Its tool has not started yet.
        raise UnsafeRetryError
