"""Turns a request into a turn of the agent on one of its user's threads."""

from __future__ import annotations

import secrets
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from agentcore import ChatAgent, Message, Reply, StreamEvent, ToolCall

from ._caller import Caller
from ._failures import Failure
from ._requests import Conversation, DecisionBody
from ._resending import News, digest, find_news, is_instructions, new_instructions
from ._screening import screened
from ._threads import TEMPORARY, Thread, Threads

Events = AsyncGenerator[StreamEvent, None]

_REMEMBERED_REQUESTS = 10_000


@dataclass(slots=True)
class Turn:
    caller: Caller
    thread: Thread
    key: str | None = None
    """The request's Idempotency-Key."""
    is_retry: bool = False
    """The client's library says that it has sent this request before."""
    ignored: list[str] = field(default_factory=list)
    """The parts of the request that had no effect. It is whole by the first event."""


def temporary_thread(user: str, key: str | None, sent: Conversation) -> Thread:
    """With a key, the same request comes to the same thread, which remembers its reply and its effects."""
    return Thread(user, TEMPORARY + (digest(key, _digest_of(sent)) if key else secrets.token_hex(16)))


class Turns:
    def __init__(
        self, agent: ChatAgent[Any], threads: Threads, variables: Mapping[str, Any], *, trust_system: bool
    ) -> None:
        self._agent, self._threads = agent, threads
        self._variables, self._system_role = variables, "system" if trust_system else "user"
        self._have_called_tools: dict[str, None] = {}
        """The latest such requests that had no key, oldest first."""

    async def chat(self, turn: Turn, sent: Conversation) -> Events:
        thread, context = turn.thread, turn.caller.context
        request = digest(thread.user, "" if thread.is_temporary else thread.name, _digest_of(sent))
        if turn.is_retry and not turn.key and request in self._have_called_tools:
            message = (
                "This request has called tools, so it is not run again. Send an Idempotency-Key next time."
            )
            raise Failure(409, "unsafe_retry", message)
        is_needed = not thread.is_temporary or turn.key is not None
        has_called_tools = False
        with self._threads.holding(thread):
            try:
                news = await self._prepare(
                    turn, sent, await self._agent.ahistory(thread.id) if is_needed else []
                )
                variables = {**self._variables, **turn.caller.variables}
                events = self._agent.astream(
                    news.message,
                    thread=thread.id,
                    context=context,
                    request_id=news.request_id,
                    variables=variables if isinstance(news.message, Message) else None,
                )
                async with aclosing(events):
                    async for event in events:
                        if isinstance(event, ToolCall):
                            has_called_tools = True
                            self._remember(request)
                        elif isinstance(event, Reply):  # Until here, the thread is the only record of calls.
                            has_called_tools = bool(event.pending or event.interrupts or event.unknown)
                        yield event
            finally:
                if not (is_needed or has_called_tools):
                    self._threads.forget(thread.id)

    async def decide(self, turn: Turn, approval_id: str, body: DecisionBody) -> Events:
        caller = turn.caller
        if body.approved and not caller.may_approve:
            raise Failure(403, "may_not_approve", "Someone else must approve this call. You may reject it.")
        with self._threads.holding(turn.thread):
            waiting = {each.id: each for each in await self._agent.apending(turn.thread.id)}
            if (approval := waiting.get(approval_id)) is None:
                raise Failure(
                    404, "approval_not_found", "No such call waits. It may be decided or withdrawn."
                )
            by = caller.user
            decision = approval.approved(by=by) if body.approved else approval.rejected(body.reason, by=by)
            async with aclosing(self._agent.astream(decision, context=caller.context)) as events:
                async for event in events:
                    yield event

    async def _prepare(self, turn: Turn, sent: Conversation, stored: list[Message]) -> News:
        """Store the part of the request that comes before its message, and that the thread lacks."""
        news = find_news(sent, stored, turn.key)
        history = await screened(self._agent, news.history, turn.caller.context)
        if len(history) < len(news.history):
            turn.ignored.append("refused_messages")
        if instructions := new_instructions(sent, stored, self._system_role):
            # Nothing may come between a call and its result, or between a question and its answer.
            if not stored or (
                isinstance(news.message, Message) and self._threads.is_between_turns(turn.thread)
            ):
                history[:0] = await screened(self._agent, [instructions], turn.caller.context)
            if not any(map(is_instructions, history)):
                turn.ignored.append("system_messages")
        if history or (turn.thread.is_temporary and not stored):
            await self._threads.add(turn.thread, history)
        return news

    def _remember(self, request: str) -> None:
        self._have_called_tools[request] = None
        if len(self._have_called_tools) > _REMEMBERED_REQUESTS:
            del self._have_called_tools[next(iter(self._have_called_tools))]


def _digest_of(sent: Conversation) -> str:
    return digest(sent.instructions, *(message.to_dict() for message in (*sent.earlier, sent.question)))
