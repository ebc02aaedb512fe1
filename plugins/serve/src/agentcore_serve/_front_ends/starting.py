"""Turns what a client asks for into a run. The stored thread decides what is new, and what waits."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentcore import Message, Regenerate
from agentcore.chat_state import request_message_id
from agentcore.runs import IfBusy, Run, RunNotFoundError
from agentcore.types import Interrupt

from .._failures import Failure, invalid_request
from .._site import Site
from .asks import Ask, UserMessage, Verdict, edit_refused
from .chats import Chat, Conversation
from .transcript import FIRST_TURN, SERVERS_ID, Questions, Turn, request_id

# Keys of a run's details.
_DIGEST = "message_digest"
_ATTEMPT = "attempt"


@dataclass(frozen=True, slots=True, kw_only=True)
class Continuation:
    """A paused turn that the client has answered, and so has all of."""

    turn: Turn
    asked: Questions
    answered: Sequence[Interrupt]
    """The questions that it has answered, other than approvals and calls."""
    rejected_calls: Collection[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """What a response is to tell its client."""

    run: Run | None
    """The run to follow."""
    turn_id: str | None = None
    """The turn to tell of. None is whichever the thread has come to."""
    catches_up: bool = False
    """Whether the client first needs what the thread has stored."""
    conversation: Conversation | None = None
    """What to catch up with, if that is not the thread as it then stands."""
    continues: Continuation | None = None


class Starter:
    """Acts on one request."""

    def __init__(self, site: Site, chat: Chat, ask: Ask) -> None:
        self._site = site
        self._chat = chat
        self._ask = ask
        self._where = (chat.served, chat.caller, chat.thread)
        self._options: dict[str, Any] = {"client_tools": ask.tools} if ask.tools and chat.served.agent else {}

    async def start(self) -> Plan:
        ask = self._ask
        if ask.regenerates:
            return await self._regenerate()
        answered = await self._answer() if ask.answers or ask.results or ask.must_answer else None
        if not ask.messages or ask.messages[-1].id.startswith(SERVERS_ID):
            return answered or Plan(run=await self._chat.current_run(), catches_up=True)
        sent = await self._send(ask.if_busy if answered is None else "queue")
        if answered is None:
            return sent
        return answered if sent.catches_up else Plan(run=sent.run, turn_id=sent.turn_id, catches_up=True)

    async def _send(self, if_busy: IfBusy, *, is_retry: bool = False) -> Plan:
        """Start the turn of the user's last message, unless it has had one."""
        chat = self._chat
        last = self._ask.messages[-1]
        # An agent knows a message again by itself, however old. A graph would run it twice.
        must_read = len(self._ask.messages) > 1 or not chat.served.agent
        stored = await chat.read() if must_read else Conversation()
        if stored.turn(last.id) and await self._run_of(last) is None:
            _check_is_stored(last, stored)
            return Plan(run=None, turn_id=last.id, catches_up=True)
        input, options = self._input(last.id, [*await self._unsent(stored), last])
        details = {_DIGEST: _digest(last), _ATTEMPT: uuid.uuid4().hex}
        run_id = None if is_retry else self._run_id(last)
        run = await self._site.start(
            *self._where, input, if_busy=if_busy, run_id=run_id, details=details, **options
        )
        if run.details.get(_DIGEST) != details[_DIGEST]:
            _check_is_stored(last, await chat.read())
        if run.details.get(_ATTEMPT) == details[_ATTEMPT]:
            return Plan(run=run, turn_id=last.id)
        has_more_to_tell = not run.has_ended or run.status == "failed"
        return Plan(run=run if has_more_to_tell else None, turn_id=last.id, catches_up=True)

    async def _unsent(self, stored: Conversation) -> list[UserMessage]:
        """The messages right before the last that never arrived. They join it, as one turn."""
        unsent: list[UserMessage] = []
        for message in reversed(self._ask.messages[:-1]):
            if message.id.startswith(SERVERS_ID) or stored.turn(message.id) or await self._run_of(message):
                break
            unsent.insert(0, message)
        return unsent

    def _input(self, id: str, messages: Sequence[UserMessage]) -> tuple[Any, dict[str, Any]]:
        """A run's input for the user's messages, and the options that go with it."""
        parts = [part for message in messages for part in message.parts]
        is_text = all(part["type"] == "text" for part in parts)
        message = Message("user", "\n".join(part["text"] for part in parts) if is_text else parts)
        if self._chat.served.agent:
            return message, {**self._options, "request_id": request_id(id)}
        # The client's own id could name one of the thread's messages, and so replace it.
        return {"messages": [message.with_id(request_message_id(request_id(id)))]}, {}

    def _run_id(self, message: UserMessage) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self._chat.thread.id}#{message.id}"))

    async def _run_of(self, message: UserMessage) -> Run | None:
        try:
            return await self._chat.served.runner.aget(self._chat.thread.id, self._run_id(message))
        except RunNotFoundError:
            return None

    async def _answer(self) -> Plan | None:
        """Give the thread those of the client's answers and results that it waits for, if any."""
        ask = self._ask
        conversation = await self._chat.read()
        questions = conversation.questions
        approvals = {each.id: each for each in (*questions.approvals, *questions.reviews)}
        verdicts = {id: _as_verdict(answer) for id, answer in ask.answers.items() if id in approvals}
        answers = {
            id: ask.results[call.id] for id, call in questions.client_calls.items() if call.id in ask.results
        }
        given = {id: answer for id, answer in ask.answers.items() if not isinstance(answer, Verdict)}
        answered = [question for question in questions.others if question.id in given]
        answers |= {question.id: given[question.id] for question in answered}
        if not (verdicts or answers):
            if ask.must_answer:
                message = "Nothing waits for this answer: it was given or withdrawn. Read the thread again."
                raise Failure(409, "not_waiting", message)
            return None
        run = await self._site.answer(*self._where, answers, **self._options) if answers else None
        for id, verdict in verdicts.items():
            if run:  # The turn stays in its step until all are given, so only the last run has any to tell.
                await self._chat.served.runner.aresult(run)
            run = await self._site.decide(*self._where, id, verdict.approved, verdict.reason, **self._options)
        turn = conversation.turn(None) or Turn(FIRST_TURN, None)
        rejected = {approvals[id].call.id for id, verdict in verdicts.items() if not verdict.approved}
        continues = Continuation(turn=turn, asked=questions, answered=answered, rejected_calls=rejected)
        return Plan(run=run, turn_id=turn.id, continues=continues)

    async def _regenerate(self) -> Plan:
        """Redo the last answer. Pages also ask for this to try again, after any kind of error."""
        ask = self._ask
        chat = self._chat
        run = await chat.current_run()
        conversation = await chat.read()
        last = ask.messages[-1] if ask.messages else None
        if last and not (last.id.startswith(SERVERS_ID) or conversation.turn(last.id)):
            earlier = await self._run_of(last)
            return await self._send(ask.if_busy, is_retry=bool(earlier and earlier.has_ended))
        turn = conversation.turn(None)
        if turn is None or not _is_next(conversation, ask.last_id):
            message = "Only a thread's last answer can be redone, since later turns may have acted."
            raise Failure(409, "cannot_regenerate", message)
        if run:
            return Plan(run=run, turn_id=turn.id, catches_up=True)
        if chat.served.agent:
            run = await self._site.start(*self._where, Regenerate(), if_busy="reject", **self._options)
            conversation = conversation.without_answer()
        elif conversation.is_unfinished:
            run = await self._site.start(*self._where, None, if_busy="reject")
        else:
            message = "A graph's answer cannot be redone, since its steps may have acted. Send a new message."
            raise Failure(409, "cannot_regenerate", message)
        return Plan(run=run, turn_id=turn.id, catches_up=True, conversation=conversation)


async def unanswered_messages(chat: Chat) -> list[Message]:
    """The messages that pages have sent, and whose runs have not ended, in the order of their turns."""
    runner = chat.served.runner
    messages = []
    for run in await runner.aopen_runs(chat.thread.id):
        if _DIGEST in run.details:
            with suppress(RunNotFoundError):  # The thread has been deleted since.
                input = await runner.ainput_of(run)
                messages.append(input if chat.served.agent else input["messages"][0])
    return messages


def _check_is_stored(message: UserMessage, conversation: Conversation) -> None:
    """Raise unless the message reads as the thread has it, which a check may have redacted."""
    turn = conversation.turn(message.id)
    if not (turn and turn.question and turn.question.text == Message("user", message.parts).text):
        raise edit_refused()


def _is_next(conversation: Conversation, last_id: str | None) -> bool:
    """Whether the last turn's reply is what follows the client's last message."""
    *earlier, last = conversation.turns
    if last_id in (None, last.id):
        return True
    return last.question is None and bool(earlier) and last_id in (earlier[-1].id, earlier[-1].reply_id)


def _as_verdict(answer: object) -> Verdict:
    match answer:
        case Verdict():
            return answer
        case {"approved": bool(approved), **rest} if rest.keys() <= {"reason"}:
            return Verdict(approved, str(rest.get("reason") or ""))
    # Edited arguments would get round the agent's middleware.
    raise invalid_request('An approval takes {"approved": true or false}, and perhaps a "reason".', "resume")


def _digest(message: UserMessage) -> str:
    return hashlib.sha256(json.dumps(message.parts).encode()).hexdigest()
