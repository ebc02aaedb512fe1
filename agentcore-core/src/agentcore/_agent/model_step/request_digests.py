"""Digests of the parts of a model's request. A replay compares them, and says which part has changed."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from agentcore._contract.attachments import Attachment
from agentcore._contract.fallbacks import members_of
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import Message
from agentcore._contract.model_calls import with_defaults
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore._contract.tools import Tool
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._runtime.tasks.ids import derive_id
from agentcore.errors import NotRecorded

_LENGTH = 12
# `tool_choice` may follow from who continued the turn, and the last two may differ between machines.
_NOT_SETTINGS = ("messages", "tools", "tool_choice", "timeout", "options")
_SETTINGS = [field.name for field in fields(ModelRequest) if field.name not in _NOT_SETTINGS]
_settings_of = attrgetter(*_SETTINGS)

_tool_digests: WeakKeyDictionary[Tool, str] = WeakKeyDictionary()


class RequestDigests(NamedTuple):
    """The digests of one request. Records have them in this order."""

    instructions: str
    tools: str
    messages: str
    """Of all that the request has in place of the thread's own messages, or in front of them."""
    model: str
    settings: str


class RequestDigester:
    """Digests an agent's requests. Most differ from the last only in the conversation, and need no work."""

    _last: tuple[object, RequestDigests] | None = None

    def digest(
        self, model: Model, request: ModelRequest, history: Sequence[Message], client_tools: Sequence[Tool]
    ) -> RequestDigests:
        """The digests of a request, without the tools that a client has declared, which no replay knows."""
        messages = request.messages
        own = own_messages(messages, history)
        if own is messages:
            return _digests_of(model, request, messages, client_tools)
        parts = (model, own, request.tools, client_tools, _settings_of(request))
        last = self._last
        if last is None or last[0] != parts:
            last = self._last = (parts, _digests_of(model, request, own, client_tools))
        return last[1]


def own_messages(messages: Sequence[Message], history: Sequence[Message]) -> Sequence[Message]:
    """A request's messages in front of the conversation, or all of them if it does not end with that."""
    start = len(messages) - len(history)
    return messages if start < 0 or list(messages[start:]) != list(history) else messages[:start]


def instructions_digest(own: Sequence[Message]) -> str:
    return _digest([message.text for message in own if message.role == "system"])


def messages_digest(own: Sequence[Message]) -> str:
    return _digest([_gist(message) for message in own if message.role != "system"])


def tools_digest(tools: Iterable[Tool]) -> str:
    return _digest(sorted(map(_tool_digest, tools)))


def _digests_of(
    model: Model, request: ModelRequest, own: Sequence[Message], client_tools: Sequence[Tool]
) -> RequestDigests:
    """The digests of a request whose messages, beside the thread's, are `own`."""
    given = with_defaults(model, request)
    settings = {name: value for name in _SETTINGS if (value := getattr(given, name)) is not None}
    return RequestDigests(
        instructions=instructions_digest(own),
        tools=tools_digest(tool for tool in request.tools if tool not in client_tools),
        messages=messages_digest(own),
        model=_digest([_spec_of(member) for member in members_of(model)]),
        settings=_digest([_as_json(settings)] if settings else []),
    )


def check_as_recorded(now: RequestDigests, model: Model, recorded: ModelCallEntry) -> None:
    """Raise NotRecorded, with each part that has changed, unless a replayed request is as it was."""
    then = RequestDigests(*recorded.digests[: len(RequestDigests._fields)])
    asked = ", ".join(map(_spec_of, members_of(model)))
    sentences = RequestDigests(
        instructions="The prompt has changed.",
        tools="The set of tools has changed, or a tool's description or parameters have.",
        messages="The messages have changed, as by a template's examples or by middleware.",
        model=f"The model has changed: it is {asked} now, and {recorded.spec} answered.",
        settings="The model's settings or the output's schema have changed.",
    )
    if changes := [sentence for sentence, new, old in zip(sentences, now, then, strict=True) if new != old]:
        raise NotRecorded(" ".join(changes))


def _gist(message: Message) -> str:
    attached = [part.media_type for part in message.parts if isinstance(part, Attachment)]
    calls = [(call.name, call.args) for call in message.tool_calls]
    return f"{message.role}: {message.text}{_as_json([attached, calls]) if attached or calls else ''}"


def _tool_digest(tool: Tool) -> str:
    if (digest := _tool_digests.get(tool)) is None:
        digest = _tool_digests[tool] = _digest([tool.name, tool.description, _as_json(tool.parameters)])
    return digest


def _spec_of(model: Model) -> str:
    return f"{model.provider}:{model.name or type(model).__name__}".removeprefix(":")


def _as_json(value: object) -> str:
    return json.dumps(thaw(value), default=lambda each: type(each).__name__, skipkeys=True)


def _digest(parts: list[str]) -> str:
    return derive_id(*parts)[:_LENGTH] if parts else ""
