"""Choose among declared intents with typed slots, or none. An intent narrows the tools on offer.

Each of the agent's messages stores the choice in its `extra`, under "intent". That is a dict with `format`
(1) and `choice`, which is None or has `intent` and `slots`.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Final, Literal, TypeAlias, Union

from pydantic import TypeAdapter, create_model

from agentcore import (
    ChatAgent,
    Message,
    Middleware,
    Model,
    ModelStep,
    OutputSchema,
    SettingError,
    Toolset,
    TurnInfo,
)

from ._unstreamed import Unstreamed

__all__ = ["Choice", "Intent", "Intents"]

_ToolName: TypeAlias = str | Callable[..., Any] | Toolset
"""A tool's name, the tool, its function, or a set of tools."""

_KEY: Final = "intent"
"""The key of a turn's choice, in the `extra` of each of the agent's messages."""
_FORMAT: Final = 1
_RECENT_MESSAGES: Final = 8

_PROMPT: Final = """\
You are given the end of a conversation, as JSON. Say which of these intents the user's last message has.
If it has none of them, answer null. Fill the slots from the conversation, and make no value up.

"""


@dataclass(frozen=True)
class Intent:
    """Something that a user may want."""

    id: str
    description: str
    slots: type[Any] | None = None
    """A dataclass, a TypedDict or a pydantic model. Give a default to what the user may leave unsaid."""
    tools: Iterable[_ToolName] = ()
    """Those of the agent's tools that it may use."""

    def __post_init__(self) -> None:
        if isinstance(self.slots, dict | list | tuple):
            raise SettingError(f"The slots of {self.id!r} must be a type, such as a dataclass.")


@dataclass(frozen=True)
class Choice:
    """What a user wants."""

    intent_id: str
    slots: Any = None
    """An instance of the intent's `slots`."""


class Intents(Middleware):
    """Has a model choose which of the declared intents a user's message has.

    As an agent's middleware, it chooses once a turn, and leaves the agent only that intent's tools and those
    in `always`. The choice is stored with the agent's messages, so it holds through pauses and restarts.

    The model reads the text of the last eight messages of the user and the agent, and no tool's result. The
    journal and observers see that call, but the turn's `usage` and `Budget` do not count it. With no intent,
    only the tools in `always` remain. An allowed tool that the agent lacks gets one warning. Slots do not
    bind a tool's arguments.

    Example:
        intents = Intents("openai:MODEL", [Intent("refund", "Wants money back", tools=[refund])])
        agent = ChatAgent("openai:MODEL", tools=[refund, look_up], middleware=[intents])
    """

    def __init__(
        self, model: str | Model, intents: Sequence[Intent], *, always: Iterable[_ToolName] = ()
    ) -> None:
        """Declare the intents.

        Args:
            model: The model that chooses.
            intents: What it chooses among.
            always: The tools that the agent keeps whatever is chosen.

        Raises:
            SettingError: There is no intent, two share an id, or a single tool is not in a list.
        """
        ids = [intent.id for intent in intents]
        if not ids or len(set(ids)) < len(ids):
            raise SettingError(f"Give at least one intent, and each an id of its own. The ids are {ids}.")
        self._always = _names(always)
        self._tools = {intent.id: _names(intent.tools) for intent in intents}
        self._accounted_for: set[str] = set()
        self._slots = {each.id: TypeAdapter(each.slots) for each in intents if each.slots is not None}
        self._chooser: ChatAgent[dict[str, Any] | None] = ChatAgent(
            model,
            name="intent",
            prompt=_PROMPT + "\n".join(f"- {intent.id}: {intent.description}" for intent in intents),
            output=OutputSchema(_schema(intents), self._checked),
            middleware=[Unstreamed()],
        )

    def choose(self, conversation: str | Sequence[Message]) -> Choice | None:
        """Return the intent of the user's last message, or None if it has none of them.

        Raises:
            OutputError: The model's answers never fit the intents and their slots.
        """
        return self._parse(self._chooser.chat(_transcript(conversation)).value)

    async def achoose(self, conversation: str | Sequence[Message]) -> Choice | None:
        """`choose` for asyncio."""
        return self._parse((await self._chooser.achat(_transcript(conversation))).value)

    def get_choice(self, message: Message) -> Choice | None:
        """Return the choice under which the agent wrote a message, such as `reply.message`."""
        return self._parse(_stored_answer(message))

    def around_step(
        self, step: ModelStep, proceed: Callable[[ModelStep], Message], turn: TurnInfo
    ) -> Message:
        """Offer the model only the tools of the turn's intent, which is chosen at the turn's first step."""
        # A prompt's own messages have no id.
        conversation = [message for message in step.request.messages if message.id]
        latest = next((m for m in reversed(conversation) if m.role == "user" or _KEY in m.extra), None)
        if latest and latest.role != "user":
            answer = _stored_answer(latest)
        else:
            answer = self._chooser.chat(_transcript(conversation)).value
        # An intent that a new deployment has dropped keeps none of its tools.
        allowed = self._always.union(self._tools.get(answer["intent"], ()) if answer else ())
        self._warn_of_unknown(allowed, [tool.name for tool in step.request.tools])
        tools = tuple(tool for tool in step.request.tools if tool.name in allowed)
        reply = proceed(replace(step, request=replace(step.request, tools=tools)))
        return replace(reply, extra={**reply.extra, _KEY: {"format": _FORMAT, "choice": answer}})

    def _warn_of_unknown(self, allowed: frozenset[str], present: Sequence[str]) -> None:
        """Warn, once for each name, of an allowed tool that the agent does not have.

        It is no error, as an agent's tools may vary with the context or a handoff.
        """
        self._accounted_for.update(present)
        for name in sorted(allowed - self._accounted_for):
            self._accounted_for.add(name)
            near = get_close_matches(name, present, n=1)
            advice = f"Did you mean {near[0]!r}?" if near else "Add it to the agent's tools."
            logging.getLogger("agentcore").warning(
                "An intent allows the tool %r, which the agent does not have. %s", name, advice
            )

    def _checked(self, answer: Any) -> dict[str, Any] | None:
        """Validate the model's answer, and keep it as JSON for a message. A ValueError goes to the model."""
        if answer is None:
            return None
        ids = list(self._tools)  # A list, since what the model wrote may be unhashable.
        if not isinstance(answer, dict) or answer.get("intent") not in ids:
            raise ValueError(f'Answer null, or an object whose "intent" is one of {", ".join(ids)}.')
        checked = {"intent": answer["intent"], "slots": answer.get("slots") or {}}
        self._parse(checked)
        return checked

    def _parse(self, answer: dict[str, Any] | None) -> Choice | None:
        if answer is None:
            return None
        slots = self._slots.get(answer["intent"])
        return Choice(answer["intent"], slots.validate_json(json.dumps(answer["slots"])) if slots else None)


def _names(tools: Iterable[_ToolName]) -> frozenset[str]:
    if isinstance(tools, str) or callable(tools):
        raise SettingError(f"A single tool goes in a list: [{getattr(tools, '__name__', tools)!r}].")
    members = (each for given in tools for each in (given if isinstance(given, Toolset) else [given]))
    return frozenset(each if isinstance(each, str) else each.__name__ for each in members)


def _schema(intents: Sequence[Intent]) -> dict[str, Any]:
    """Build the JSON schema of the model's answer: one intent with its slots, or null."""
    answers: list[Any] = []
    for number, intent in enumerate(intents):
        fields: dict[str, Any] = {"intent": (Literal[intent.id], ...)}
        if intent.slots is not None:
            fields["slots"] = (intent.slots, ...)
        answers.append(create_model(f"Intent{number}", **fields))
    union: Any = Union[(*answers, None)]
    return TypeAdapter(union).json_schema()


def _transcript(conversation: str | Sequence[Message]) -> str:
    """Write the end of a conversation as JSON. Tools' results are left out, as they show no intent."""
    messages = [Message("user", conversation)] if isinstance(conversation, str) else conversation
    said = [m for m in messages if m.role == "user" or (m.role == "assistant" and m.text)]
    return json.dumps([{m.role: m.text} for m in said[-_RECENT_MESSAGES:]], ensure_ascii=False)


def _stored_answer(message: Message) -> dict[str, Any] | None:
    """Read the choice that is stored with one of the agent's messages, as JSON."""
    stored = message.extra.get(_KEY)
    if stored is None:
        return None
    if stored["format"] != _FORMAT:
        raise ValueError(f"That message's intent has format {stored['format']}. Upgrade agentcore-kits.")
    answer: dict[str, Any] | None = stored["choice"]
    return answer
