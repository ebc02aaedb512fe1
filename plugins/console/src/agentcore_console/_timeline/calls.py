"""The model calls, tool calls and other effects of a step, with what became of each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from agentcore import Approval, Decision, Message, ToolCall, Usage
from agentcore.chat_state import (
    as_approved,
    effect_key,
    failure_cause,
    has_unknown_outcome,
    is_inner_note,
    is_invalid_call,
    is_set_aside,
    reconciled_by,
    tool_name_in,
)
from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedEffect, RecordedModelCall
from agentcore.checkpoint.steps import RecordedQuestion, RecordedStep, StepTask, stored_message
from agentcore_console._web.values import as_code, as_text, conversation_in, messages_in


@dataclass(frozen=True, kw_only=True)
class ShownCall:
    """A model call, a tool call or another effect, as the timeline shows it."""

    stage: str
    name: str
    status: str
    """An effect's, or "reconciled", "waiting", "rejected", "withdrawn", "set aside" or "not run"."""
    key: str = ""
    """Of a tool call: that of its effect, whether or not it has one."""
    result: str = ""
    arguments: str = ""
    errors: tuple[str, ...] = ()
    """The errors of the tries that raised."""
    cause: str | None = None
    """The type and place of an exception that the model was not told of."""
    decision: Decision | None = None
    reconciled_by: str = ""
    effect_id: str | None = None
    usage: Usage | None = None
    microseconds: int | None = None
    seconds: float | None = None

    @property
    def failure(self) -> str | None:
        """Why it has failed, or has lost its answer, as by a timeout."""
        last_error = "".join(self.errors[-1:])
        if self.status == "unknown":
            return last_error or None
        if self.status != "failed":
            return None
        return f"It raised {self.cause}." if self.cause else self.result or last_error


@dataclass(frozen=True)
class _Request:
    """A tool call that a task was to make, and where its approval stands."""

    call: ToolCall
    decision: Decision | None = None
    is_undecided: bool = False


class CallReader:
    """Reads the calls of consecutive steps. A tool call is what asked for it, its effect, and its reply.

    The three are matched within one step, since a model may use a call's id again in another.
    """

    def __init__(self, saver: BaseCheckpointSaver, thread: str, branch: str) -> None:
        self._read_last_step = partial(saver.read_steps, thread, branch=branch, limit=1)
        self._asked: dict[str, ToolCall] = {}
        """By the key of its effect, the latest call that a model has made."""
        self._shown_questions: set[str] = set()
        """A subgraph's question is its caller's too, and is shown only once."""

    @cached_property
    def _latest_messages(self) -> Mapping[str | None, Message]:
        """Those at the branch's end, by id. A chat reconciles a call there."""
        [last] = self._read_last_step().steps
        return {message.id: message for message in conversation_in(last.read_values())}

    def note_messages(self, messages: Iterable[Message]) -> None:
        self._asked.update((effect_key(call), call) for message in messages for call in message.tool_calls)

    def take_questions(self, task: StepTask) -> list[RecordedQuestion]:
        """Return a task's own questions. Ask for those of its subgraphs first."""
        own = [each for each in task.questions if each.interrupt.id not in self._shown_questions]
        self._shown_questions.update(each.interrupt.id for each in own)
        return own

    def end_step(self) -> None:
        self._shown_questions.clear()

    def calls_of(
        self, task: StepTask, questions: Sequence[RecordedQuestion], replies: dict[str, Message]
    ) -> Iterator[ShownCall]:
        """Yield a task's calls, and take their replies out of `replies`."""
        requests = _requests_of(task, questions)
        self._asked.update((key, request.call) for key, request in requests.items())
        replies |= replies_among(_own_messages(task))
        yield from map(_from_model_call, task.model_calls)
        ran = {effect.key for effect in task.effects}
        calls = list(self.calls_among(task.effects, replies, requests))
        for key, request in requests.items():
            if key not in ran:
                reply = replies.pop(key, None)
                status = _status_without_effect(task, request, reply)
                place = 0 if _notes_of(key, task.effects) else len(calls)  # A script stands before its calls.
                calls.insert(place, self._with_reply(self._tool_call(key, status, request), reply))
        yield from calls

    def calls_among(
        self, effects: Sequence[RecordedEffect], replies: dict[str, Message], requests: Mapping[str, _Request]
    ) -> Iterator[ShownCall]:
        """Yield a call for each effect. If middleware has tried one again, the reply is the last try's."""
        last_tries = {effect.key: effect for effect in effects}
        for effect in effects:
            if not is_inner_note(effect.key):
                reply = replies.pop(effect.key, None) if last_tries[effect.key] is effect else None
                yield self._from_effect(effect, reply, requests.get(effect.key))

    def refusals_among(self, replies: Mapping[str, Message], *, was_asked: bool) -> Iterator[ShownCall]:
        """Yield the calls that only an error message tells of. If someone `was_asked`, it may be their no."""
        for key, reply in replies.items():
            if reply.status == "error":
                status = "unknown" if has_unknown_outcome(reply) else "not run" if was_asked else "failed"
                yield self._with_reply(self._tool_call(key, status, None), reply)

    def _from_effect(
        self, effect: RecordedEffect, reply: Message | None, request: _Request | None
    ) -> ShownCall:
        message = stored_message(effect.result)
        status = _status_of(effect, message, reply)
        if status == "failed" and request:  # Another system may have held the call, and asked for approval.
            if request.decision and not request.decision.approved:
                status = "rejected"
            elif request.is_undecided and not effect.errors:
                status = "withdrawn"
        if effect.stage == "tool":
            call = self._tool_call(effect.key, status, request)
        else:
            call = ShownCall(stage=effect.stage or "effect", name=effect.key, status=status)
        call = replace(
            call,
            result=as_text(effect.result) if effect.status == "done" and not message else "",
            errors=effect.errors,
            reconciled_by=effect.reconciled_by or "",
            effect_id=effect.id,
            usage=usage_of(effect.model_calls),
            microseconds=effect.microseconds,
            seconds=effect.seconds,
        )
        if message is None or status == "unknown":
            return self._with_reply(call, reply or message)
        self.note_messages([message])
        return replace(
            call, result=_text_of(message), cause=failure_cause(message), usage=call.usage or message.usage
        )

    def _tool_call(self, key: str, status: str, request: _Request | None) -> ShownCall:
        decision = request.decision if request else None
        arguments = ""
        if call := self._asked.get(key):
            arguments = call.invalid_args or as_code(as_approved(call, [decision]).args, indent=None)
        return ShownCall(
            stage="tool",
            name=tool_name_in(key),
            key=key,
            status=status,
            arguments=arguments,
            decision=decision,
        )

    def _with_reply(self, call: ShownCall, reply: Message | None) -> ShownCall:
        """The call with what the model was told of it, or has been told since."""
        if reply is None:
            return call
        if reply.id and has_unknown_outcome(reply):
            reply = self._latest_messages.get(reply.id, reply)
            if not has_unknown_outcome(reply):
                return _as_reconciled(call, reply)
        return replace(call, result=reply.text)


def reconciled_in(step: RecordedStep) -> Iterator[ShownCall]:
    """Yield the calls that an edit has reconciled, after the chat had moved past them."""
    if step.kind != "update" or (change := step.read_change("messages")) is None:
        return
    unknown = {each.id for each in messages_in(change.removed) if has_unknown_outcome(each)}
    for message in step.replaced_messages:
        if message.id in unknown:
            yield _as_reconciled(ShownCall(stage="tool", name=message.name or "", status="unknown"), message)


def with_script_effects(task: StepTask, unowned: Sequence[RecordedEffect]) -> StepTask:
    """Give a task the effects of its script. Until that ends, only their notes say whose they are."""
    plan = task.read_input() if unowned and task.is_send else None
    if not (isinstance(plan, Mapping) and isinstance(call := plan.get("call"), ToolCall)):
        return task
    scripts = {note.parent_id for note in _notes_of(effect_key(call), unowned)}
    return replace(task, effects=(*task.effects, *(each for each in unowned if each.parent_id in scripts)))


def replies_among(messages: Iterable[Message]) -> dict[str, Message]:
    """Return the tool messages, by the keys of their calls' effects."""
    return {effect_key(message): message for message in messages if message.role == "tool"}


def usage_of(calls: Sequence[RecordedModelCall]) -> Usage | None:
    return sum((call.usage for call in calls), Usage()) if calls else None


def _as_reconciled(call: ShownCall, reply: Message) -> ShownCall:
    return replace(
        call, status="reconciled", result=reply.text, reconciled_by=", ".join(reconciled_by(reply))
    )


def _requests_of(task: StepTask, questions: Sequence[RecordedQuestion]) -> dict[str, _Request]:
    """The calls that a task was sent, has scripted or has asked about, by the keys of their effects."""
    requests = {}
    notes = (effect.result for effect in task.effects if is_inner_note(effect.key))
    for plan in (task.read_input(), *notes):
        if isinstance(plan, Mapping) and isinstance(call := plan.get("call"), ToolCall):
            decided = plan.get("decided")  # It had been set aside.
            requests[effect_key(call)] = _Request(call, decided["decision"] if decided else None)
    for question in questions:
        if isinstance(approval := question.interrupt.value, Approval):
            decision = question.answer if isinstance(question.answer, Decision) else None
            requests[effect_key(approval.call)] = _Request(approval.call, decision, not question.is_answered)
    return requests


def _notes_of(key: str, effects: Sequence[RecordedEffect]) -> list[RecordedEffect]:
    """The notes of the calls that a tool call has made, given the key of its effect."""
    return [each for each in effects if is_inner_note(each.key) and each.key.endswith(f" {key}")]


def _own_messages(task: StepTask) -> Iterator[Message]:
    """A script's noted replies, and what a Send's task has written, though its step may be open."""
    for effect in task.effects:
        if is_inner_note(effect.key):
            yield from messages_in(effect.result)
    writes_whole_state = any(subgraph.effect_id is None for subgraph in task.subgraphs)
    if task.is_send and not writes_whole_state:
        for _, value in task.read_writes("messages"):
            yield from messages_in(value)


def _status_of(effect: RecordedEffect, result: Message | None, reply: Message | None) -> str:
    """What became of a call that has an effect. `reply` is what the model was told of it, if anything."""
    if effect.is_reconciled and effect.status == "done":
        return "reconciled" if effect.seconds is None else "done"  # Otherwise it has run again.
    if effect.is_reconciled and effect.status == "failed" and effect.seconds is None:
        return "not run"
    if result and result.status == "error":
        return "unknown" if has_unknown_outcome(result) else "failed"
    return "withdrawn" if effect.status == "paused" and reply else effect.status


def _status_without_effect(task: StepTask, request: _Request, reply: Message | None) -> str:
    """What became of a call whose tool has not run."""
    if request.decision and not request.decision.approved:
        return "rejected"
    if reply is None:
        return "waiting" if request.is_undecided or task.status == "paused" else "pending"
    if is_set_aside(reply):
        return "set aside"
    if request.is_undecided:
        return "withdrawn"
    if has_unknown_outcome(reply):
        return "unknown"
    if reply.status != "error":
        return "done"  # Middleware has answered it, say, or the record of an earlier call.
    # A task whose result was given has been abandoned, and has not tried its call.
    return "not run" if task.is_given and not is_invalid_call(reply) else "failed"


def _from_model_call(call: RecordedModelCall) -> ShownCall:
    return ShownCall(
        stage="model",
        name=call.model,
        status=call.status,
        usage=call.usage,
        microseconds=call.microseconds - round(call.seconds * 1e6),
        seconds=call.seconds,
    )


def _text_of(message: Message) -> str:
    requested = (f"{each.name}({as_code(each.args, indent=None)})" for each in message.tool_calls)
    return "\n".join(filter(None, (message.text, *requested)))
