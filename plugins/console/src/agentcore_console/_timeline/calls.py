"""The model calls, tool calls and other effects of a step, with what became of each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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
from agentcore.checkpoint.base import RecordedEffect, RecordedModelCall
from agentcore.checkpoint.steps import RecordedQuestion, RecordedStep, StepTask, stored_message
from agentcore_console._web.values import as_code, as_text, messages_in


@dataclass(frozen=True, kw_only=True)
class ShownCall:
    """A model call, a tool call or another effect, as the timeline shows it."""

    stage: str
    name: str
    status: str
    """An effect's, or "reconciled", "waiting", "rejected", "withdrawn", "set aside" or "not run"."""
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


class CallReader:
    """Reads the calls of consecutive steps. A tool call is what asked for it, its effect, and its reply.

    The three are matched within one step, since a model may use a call's id again in another.
    """

    def __init__(self, latest_messages: Callable[[], Mapping[str | None, Message]]) -> None:
        """`latest_messages` gives those at the branch's end, by id. A chat reconciles a call there."""
        self._latest_messages = latest_messages
        self._asked: dict[str, ToolCall] = {}
        """By the key of its effect, the latest call that a model has made."""
        self._shown_questions: set[str] = set()
        """A subgraph's question is its caller's too, and is shown only once."""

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
        sent = task.read_input()
        planned = [
            _planned_call(sent),
            *(_planned_call(each.result) for each in task.effects if is_inner_note(each.key)),
        ]
        approvals = {
            effect_key(each.interrupt.value.call): each
            for each in questions
            if isinstance(each.interrupt.value, Approval)
        }
        asked = {key: each.interrupt.value.call for key, each in approvals.items()}
        asked |= {effect_key(call): call for call in planned if call}
        self._asked |= asked
        decisions = {key: each.answer for key, each in approvals.items() if isinstance(each.answer, Decision)}
        if planned[0] and (decided := sent.get("decided")):  # It was set aside, and is decided now.
            decisions.setdefault(effect_key(planned[0]), decided["decision"])
        if task.is_send and "messages" in task.written_keys and not _is_subgraph(task):
            replies |= replies_among(
                each for _, value in task.read_writes("messages") for each in messages_in(value)
            )
        noted = (stored_message(each.result) for each in task.effects if is_inner_note(each.key))
        replies |= replies_among(filter(None, noted))

        yield from map(_from_model_call, task.model_calls)
        yield from self.calls_among(task.effects, replies, decisions)
        ran = {effect.key for effect in task.effects}
        for key, call in asked.items():
            if key in ran:
                continue
            reply = replies.pop(key, None)
            is_undecided = key in approvals and not approvals[key].is_answered
            status = _status_without_effect(task, reply, decisions.get(key), is_undecided=is_undecided)
            yield self._with_reply(self._tool_call(key, call.name, status, decisions.get(key)), reply)

    def calls_among(
        self,
        effects: Sequence[RecordedEffect],
        replies: dict[str, Message],
        decisions: Mapping[str, Decision],
    ) -> Iterator[ShownCall]:
        """Yield a call for each effect. If middleware has tried one again, the reply is the last try's."""
        last_tries = {effect.key: effect for effect in effects}
        for effect in effects:
            if not is_inner_note(effect.key):
                reply = replies.pop(effect.key, None) if last_tries[effect.key] is effect else None
                yield self._from_effect(effect, reply, decisions.get(effect.key))

    def refusals_among(self, replies: Mapping[str, Message]) -> Iterator[ShownCall]:
        """Yield the calls that nothing but an error message tells of, as under a node that runs several."""
        for key, reply in replies.items():
            if reply.status == "error":
                status = "unknown" if has_unknown_outcome(reply) else "failed"
                yield self._with_reply(self._tool_call(key, reply.name or "", status, None), reply)

    def _from_effect(
        self, effect: RecordedEffect, reply: Message | None, decision: Decision | None
    ) -> ShownCall:
        message = stored_message(effect.result)
        self.note_messages([message] if message else [])
        status = effect.status
        if effect.is_reconciled and (status == "done" or effect.seconds is None):
            status = "reconciled" if status == "done" else "not run"
        elif message and message.status == "error":
            status = "unknown" if has_unknown_outcome(message) else "failed"
        elif status == "paused" and reply:
            status = "withdrawn"
        if effect.stage == "tool":
            call = self._tool_call(effect.key, tool_name_in(effect.key), status, decision)
        else:
            call = ShownCall(stage=effect.stage or "effect", name=effect.key, status=status)
        call = replace(
            call,
            result=_text_of(message)
            if message
            else as_text(effect.result)
            if effect.status == "done"
            else "",
            errors=effect.errors,
            cause=failure_cause(message) if message else None,
            reconciled_by=effect.reconciled_by or "",
            effect_id=effect.id,
            usage=usage_of(effect.model_calls) or (message.usage if message else None),
            microseconds=effect.microseconds,
            seconds=effect.seconds,
        )
        return call if message and status != "unknown" else self._with_reply(call, reply)

    def _tool_call(self, key: str, name: str, status: str, decision: Decision | None) -> ShownCall:
        arguments = ""
        if call := self._asked.get(key):
            arguments = call.invalid_args or as_code(as_approved(call, [decision]).args, indent=None)
        return ShownCall(stage="tool", name=name, status=status, arguments=arguments, decision=decision)

    def _with_reply(self, call: ShownCall, reply: Message | None) -> ShownCall:
        """The call with what the model was told of it, or has been told since."""
        if reply is None:
            return call
        latest = (
            self._latest_messages().get(reply.id, reply) if has_unknown_outcome(reply) and reply.id else reply
        )
        if has_unknown_outcome(reply) and not has_unknown_outcome(latest):
            return _as_reconciled(call, latest)
        return replace(call, result=latest.text)


def reconciled_in(step: RecordedStep) -> Iterator[ShownCall]:
    """Yield the calls that an edit has reconciled, after the chat had moved past them."""
    change = step.read_change("messages") if step.kind == "update" and step.replaced_messages else None
    unknown = (
        {each.id for each in messages_in(change.removed) if has_unknown_outcome(each)} if change else set()
    )
    for message in step.replaced_messages if unknown else ():
        if message.id in unknown:
            yield _as_reconciled(ShownCall(stage="tool", name=message.name or "", status="unknown"), message)


def replies_among(messages: Iterable[Message]) -> dict[str, Message]:
    """Return the tool messages, by the keys of their calls' effects."""
    return {effect_key(message): message for message in messages if message.role == "tool"}


def usage_of(calls: Sequence[RecordedModelCall]) -> Usage | None:
    return sum((call.usage for call in calls), Usage()) if calls else None


def _as_reconciled(call: ShownCall, reply: Message) -> ShownCall:
    return replace(
        call, status="reconciled", result=reply.text, reconciled_by=", ".join(reconciled_by(reply))
    )


def _planned_call(plan: object) -> ToolCall | None:
    """The call in the input of an agent's tool task, or in a script's note of the same."""
    call = plan.get("call") if isinstance(plan, Mapping) else None
    return call if isinstance(call, ToolCall) else None


def _is_subgraph(task: StepTask) -> bool:
    """Whether the task's writes may be a subgraph's whole state."""
    return any(subgraph.effect_id is None for subgraph in task.subgraphs)


def _status_without_effect(
    task: StepTask, reply: Message | None, decision: Decision | None, *, is_undecided: bool
) -> str:
    """What became of a call whose tool has not run."""
    if decision and not decision.approved:
        return "rejected"
    if reply is None:
        return "waiting" if is_undecided else "pending"
    if is_set_aside(reply):
        return "set aside"
    if is_undecided:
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
