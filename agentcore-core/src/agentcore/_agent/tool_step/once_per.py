"""Keeps a tool's action from happening twice on a thread, whichever calls ask for it."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import is_dataclass, replace
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

from agentcore._agent.conversation.extras import IS_TEXT
from agentcore._agent.conversation.tool_messages import error_message, result_message
from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.effects import effect_key, tool_effect
from agentcore._contract.errors import ToolDefinitionError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._contract.tools import Tool
from agentcore._journal.log.entries import ActionTry, EffectEntry
from agentcore._kernel import Task
from agentcore._runtime.observing import invocation_id
from agentcore._runtime.tasks.ids import derive_id, fingerprint
from agentcore._runtime.tasks.scope import call_chain, check_wanted
from agentcore._types.controls import Command

_MAX_WAIT_SECONDS = 60.0
"""How long a call waits for another of its step to finish the same action."""
_POLL_SECONDS = 0.02
_MAX_DIGITS = 400
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
"""The default context would round a long number, and so take two actions for one."""
REPEATED = "An earlier call has already done this, so this one did not run. The earlier result:\n"


async def action_of(
    mode: Mode, task: Task, tool: Tool, call: ToolCall, arguments: Mapping[str, Any]
) -> Action | None:
    """The call's action. None if its tool has no `once_per`, or if that gives no key for this call."""
    if tool.once_per is None:
        return None
    key = tool.action_key(arguments, ToolContext(task.run.place.context))
    parts = key if isinstance(key, (list, tuple)) else [key]
    if parts and all(part is None for part in parts):
        return None
    digest = fingerprint(normalized(key))
    if not digest:
        raise ToolDefinitionError(f"The once_per of {tool.name} must give plain data, such as an id.")
    digest = derive_id(tool.name, digest)
    return Action(task, tool, call, digest, await _read_tries(mode, task, digest))


def normalized(key: object) -> object:
    """The key with each number in one form, since 20, 20.0 and Decimal("20.00") are stored differently."""
    if isinstance(key, (float, Decimal)) and (number := Decimal(str(key))).is_finite():
        # A model may write 1e999999999, whose digits would take all memory.
        is_integer = number.adjusted() < _MAX_DIGITS and number == number.to_integral_value()
        return int(number) if is_integer else number.normalize(_EXACT)
    if isinstance(key, (list, tuple)):
        return [normalized(item) for item in key]
    if isinstance(key, Mapping):
        return {name: normalized(item) for name, item in key.items()}
    if is_dataclass(key) or hasattr(type(key), "model_fields"):
        from pydantic import TypeAdapter

        return normalized(TypeAdapter(type(key)).dump_python(key))
    return key


class Action:
    """What a call of a tool with `once_per` does, such as one refund, and the thread's other tries of it.

    The journal is the only lock, since the calls of one step may run on several machines. A call records its
    intent, and then gives way to any call whose intent came before.
    """

    def __init__(self, task: Task, tool: Tool, call: ToolCall, digest: str, tries: list[ActionTry]) -> None:
        """`call` is the model's own, by which a later run finds its effect again."""
        self._task = task
        self._tool = tool
        self._call = call
        self.digest = digest
        self._success = _first_success(tries)
        # A replay reads the whole thread, and so also what came after this call.
        others = [] if task.run.journal.is_replay else self._other_open_tries(tries)
        self._unknown = {each.effect.identity for each in others if not self._may_be_running(each)}

    @property
    def is_done(self) -> bool:
        """Whether an earlier call has done the action."""
        return self._success is not None

    @property
    def is_unknown(self) -> bool:
        """Whether an earlier call may have done it. Only a person may then let this one run."""
        return bool(self._unknown) and not self.is_done

    async def perform(self, mode: Mode, work: Callable[[], Awaitable[Any]]) -> Any:
        """Do `work` as the call's effect, or give the result of the call that has done the action."""
        if success := self._success:

            async def repeat() -> Message:
                return _repeated(self._call, success.result)

            # It is recorded too, so that the thread shows the call.
            effect = tool_effect(self._task, replace(self._tool, safe_to_repeat=True), self._call)
            return await mode.perform(effect, repeat)
        effect = tool_effect(self._task, self._tool, self._call, action=self.digest)
        return await mode.perform(effect, self._work_if_first, mode, effect.identity, work)

    async def _work_if_first(self, mode: Mode, identity: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """Wait for the calls that began the action earlier, and do `work` only if none of them did it."""
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while True:
            tries = await _read_tries(mode, self._task, self.digest)
            if success := _first_success(tries):
                return _repeated(self._call, success.result)
            earlier = {each.effect.identity for each in self._other_open_tries(_before(identity, tries))}
            awaited = earlier - self._unknown  # A person has let this call pass the unknown ones.
            others = [each for each in self._other_open_tries(tries) if each.effect.identity in awaited]
            if not others:
                return await work()
            if time.monotonic() > deadline or not all(map(self._may_be_running, others)):
                return error_message(
                    self._call,
                    "Another call has begun the same action and may yet finish, so this did not run.",
                )
            await mode.call(time.sleep, _POLL_SECONDS)
            check_wanted(self._task)

    def _other_open_tries(self, tries: list[ActionTry]) -> list[ActionTry]:
        """The last entry of each other call that has begun the action, and has not ended."""
        own = (invocation_id(self._task), effect_key(self._call))
        latest = {each.effect.identity: each for each in tries}
        return [
            each
            for each in latest.values()
            if each.effect.status in ("started", "paused") and (each.effect.parent, each.effect.key) != own
        ]

    def _may_be_running(self, other: ActionTry) -> bool:
        """Whether another try is of this same step and has recorded no end, so that it may still finish."""
        is_bare_intent = other.effect.status == "started" and other.effect.result is None
        return is_bare_intent and other.checkpoint == call_chain(self._task)[-1].ordinal


async def _read_tries(mode: Mode, task: Task, digest: str) -> list[ActionTry]:
    """The thread's records of the effects that have tried an action, oldest first."""
    root = task.run.root
    saver = root.journal.saver
    if saver is None:
        return list(root.ledger.unsaved_actions.get(digest, ()))
    from agentcore._journal.log.actions import read_action

    if root.journal.log:
        await mode.flush(root.journal.log)
    return await mode.use_storage(saver, read_action, saver, root.place.thread_id, digest)


def _before(identity: str, tries: list[ActionTry]) -> list[ActionTry]:
    """What was recorded before the latest intent of that effect. One that is safe to repeat records none."""
    indexes = [index for index, each in enumerate(tries) if each.effect.identity == identity]
    return tries[: indexes[-1]] if indexes else tries


def _first_success(tries: list[ActionTry]) -> EffectEntry | None:
    """The first try that did the action. One with an error reply did not, so it may be tried again."""
    finished = (each.effect for each in tries if each.effect.status == "done")
    return next((each for each in finished if getattr(each.result, "status", None) != "error"), None)


def _repeated(call: ToolCall, result: Any) -> Message:
    """The reply to a repeat. It says that the call did not run, since its other arguments may differ."""
    items = result if isinstance(result, (list, tuple)) else [result]
    if any(isinstance(item, Command) for item in items):
        result = "It succeeded."  # A command was applied when it was given, and must not be again.
    success = as_message(result) if hasattr(result, "tool_call_id") else result_message(call, result)
    content = REPEATED + success.content if isinstance(success.content, str) else [REPEATED, *success.content]
    extra = {IS_TEXT: True} if IS_TEXT in success.extra else {}
    return Message("tool", content, name=call.name, tool_call_id=call.id, extra=extra)
