"""Follows a run for one client, and tells it each thing once, whether that comes live or from the thread."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from agentcore import Message, Reasoning, Reply, ToolProgress, as_message
from agentcore.runs import Chunk, Restart, Run, RunEnd, RunEvent, Step

from .._failures import Failure, failure_from
from .._held_runs import wait_until_begun
from .._values import plain
from .chats import Chat, Conversation
from .encoder import Encoder
from .starting import Plan
from .transcript import Questions, Result, Turn, identified, shown_id


@dataclass(slots=True)
class _Draft:
    """The pieces that the client has had of a message which is not stored yet."""

    reasoning: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)


class Follower:
    """Makes the frames of one response, and knows what its client has had."""

    def __init__(self, chat: Chat, plan: Plan, encoder: Encoder) -> None:
        self._chat = chat
        self._plan = plan
        self._encoder = encoder
        self._drafts: dict[str, _Draft] = {}
        self._told: set[str | None] = {plan.turn_id}
        """The ids of the stored messages that the client has."""
        self._open_calls: set[str] = set()
        """The ids of the calls that the client has without a result."""
        if plan.continues:
            self._note([plan.continues.turn])
            self._open_calls.update(call.id for call in plan.continues.asked.calls)

    async def frames(self) -> AsyncIterator[bytes]:
        plan = self._plan
        encoder = self._encoder
        encoder.begin(plan)
        try:
            if begun := encoder.take():
                yield begun
            if plan.run is None:
                await self._tell_stored()
            else:
                await wait_until_begun(self._chat.served, plan.run)
                if plan.catches_up:
                    self._catch_up(plan.conversation or await self._chat.read_during(plan.run))
                    yield encoder.take()
                async with aclosing(self._chat.served.runner.afollow(plan.run)) as events:
                    async for event in events:
                        if type(event.data) is str:
                            self._add_text(str(event.message_id), event.data)
                        else:
                            await self._tell(plan.run, event)
                        if frames := encoder.take():
                            yield frames
        except Exception as error:
            encoder.fail(failure_from(error))
        if last := encoder.take():
            yield last

    async def _tell_stored(self) -> None:
        conversation = await self._chat.read()
        turn = self._catch_up(conversation)
        is_last = self._encoder.can_redraw or turn is conversation.turn(None)
        self._finish(conversation.questions if is_last else Questions(), is_stopped=False)

    def _catch_up(self, conversation: Conversation) -> Turn | None:
        turn = conversation.turn(self._plan.turn_id)
        self._encoder.catch_up(conversation, turn)
        self._note(conversation.turns)
        return turn

    def _note(self, turns: Sequence[Turn]) -> None:
        """Take it that the client has these turns."""
        for turn in turns:
            self._told.add(turn.id)
            for reply in turn.replies:
                self._told.add(reply.id)
                if isinstance(reply, Result):
                    self._open_calls.discard(reply.call_id)
                else:
                    self._open_calls = {call.id for call in reply.tool_calls}

    async def _tell(self, run: Run, event: RunEvent) -> None:
        match event.data:
            case Reasoning(text=piece):
                self._add_reasoning(str(event.message_id), piece)
            case Step() as step:
                await self._tell_step(run, step)
            case Restart():
                await self._retract(run, list(self._drafts))
            case ToolProgress() as progress:
                self._tell_progress(progress)
            case Chunk() as chunk:
                self._tell_chunk(chunk)
            case RunEnd() as end:
                self._tell_end(end)

    def _add_text(self, message_id: str, piece: str) -> None:
        if piece and (draft := self._draft(message_id)):
            draft.text.append(piece)
            self._encoder.text(message_id, piece)

    def _add_reasoning(self, message_id: str, piece: str) -> None:
        if piece and (draft := self._draft(message_id)):
            draft.reasoning.append(piece)
            self._encoder.reasoning(message_id, piece)

    def _draft(self, message_id: str) -> _Draft | None:
        """The draft of a message, unless the client has had all of that message."""
        if message_id not in self._drafts and message_id not in self._told:
            self._drafts[message_id] = _Draft()
        return self._drafts.get(message_id)

    def _tell_progress(self, progress: ToolProgress) -> None:
        if progress.call_id in self._open_calls:
            self._encoder.progress(progress)

    def _tell_chunk(self, chunk: Chunk) -> None:
        if isinstance(chunk.data, ToolProgress):
            self._tell_progress(chunk.data)
        elif chunk.mode == "custom":
            self._encoder.custom(plain(chunk.data))
        elif (
            chunk.mode == "messages" and (piece := as_message(chunk.data[0])).role == "assistant" and piece.id
        ):
            self._add_reasoning(piece.id, piece.reasoning)
            self._add_text(piece.id, piece.text)

    async def _tell_step(self, run: Run, step: Step) -> None:
        earlier_count = len(_messages_in(step.values)) - len(step.messages)
        messages = identified(step.messages, earlier_count)
        drafted = {message.id: self._draft_of(message) for message in messages if message.role == "assistant"}
        await self._retract(run, [id for id in self._drafts if id not in drafted.values()])
        for message in messages:
            if message.role == "user":
                await self._tell_new_turn(run, message)
            elif message.id in self._told:
                continue
            elif message.role == "assistant":
                self._complete(drafted[message.id] or str(message.id), message)
            elif message.role == "tool":
                self._tell_result(Result.of(message))
        await self._redraw_if_needed(run)
        if not self._chat.served.agent:
            self._encoder.state(self._chat.shown_state(step.values))

    def _draft_of(self, message: Message) -> str | None:
        """The id of the draft that a stored message has come from. Middleware may have changed its text."""
        if draft := self._drafts.get(str(message.id)):
            return message.id if message.text.startswith("".join(draft.text)) else None
        if self._encoder.can_redraw:
            return None
        # A node may return a model's text in a message of its own.
        return next((id for id, draft in self._drafts.items() if "".join(draft.text) == message.text), None)

    async def _tell_new_turn(self, run: Run, question: Message) -> None:
        """Begin the turn of a run that had not stored its input when the client rejoined."""
        if self._plan.turn_id is None and shown_id(question) not in self._told:
            self._catch_up(await self._chat.read_during(run))

    def _complete(self, draft_id: str, message: Message) -> None:
        """Tell what the client lacks of a model's stored message."""
        draft = self._drafts.pop(draft_id, None) or _Draft()
        if rest := message.reasoning[sum(map(len, draft.reasoning)) :]:
            self._encoder.reasoning(draft_id, rest)
        if rest := message.text[sum(map(len, draft.text)) :]:
            self._encoder.text(draft_id, rest)
        self._encoder.complete(draft_id, message)
        self._told.add(message.id)
        self._open_calls.update(call.id for call in message.tool_calls)

    async def _retract(self, run: Run, draft_ids: Sequence[str]) -> None:
        for id in draft_ids:
            del self._drafts[id]
            self._encoder.retract(id)
        await self._redraw_if_needed(run)

    async def _redraw_if_needed(self, run: Run) -> None:
        if self._encoder.needs_redraw:
            for id in self._drafts:
                self._encoder.retract(id)
            self._drafts.clear()
            self._catch_up(await self._chat.read_during(run))

    def _tell_result(self, result: Result) -> None:
        self._encoder.result(result)
        self._told.add(result.id)
        self._open_calls.discard(result.call_id)

    def _tell_end(self, end: RunEnd) -> None:
        if end.run.error:
            self._encoder.fail(failure_from(end.run.error))
            return
        if end.interrupts:  # Calls that have finished beside the paused ones are in no step yet.
            for message in reversed(identified(_messages_in(end.output))):
                if message.role != "tool":
                    break
                if message.tool_call_id in self._open_calls:
                    self._tell_result(Result.of(message))
        questions = Questions.among(end.interrupts, self._chat.caller)
        self._finish(questions, is_stopped=end.run.status in ("stopped", "steered"))

    def _finish(self, questions: Questions, *, is_stopped: bool) -> None:
        if questions.has_unknown_effect:
            message = "A step was cut off, and may have taken effect. A reviewer must look into it."
            self._encoder.fail(Failure(409, "outcome_unknown", message))
            return
        for call in questions.calls:
            if call.id not in self._open_calls:
                self._encoder.call(f"call-{call.id}", call)
        for approval in questions.reviews:
            self._encoder.result(Result.waiting(approval))
        self._encoder.finish(questions, is_stopped=is_stopped)


def _messages_in(output: Any) -> Sequence[Any]:
    """The messages of a state, or of an agent's reply."""
    if isinstance(output, Reply):
        return output.messages
    messages: Sequence[Any] = output.get("messages", ()) if isinstance(output, Mapping) else ()
    return messages
