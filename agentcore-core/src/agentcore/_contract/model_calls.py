"""One call to a model: the request as the model gets it, and the reply as its caller does."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from agentcore._contract.chunks import AnsweredBy, Chunk, Incomplete, Reasoning, join_chunks
from agentcore._contract.cleaning import cleaned
from agentcore._contract.deferred_tools import sent_tools, unwrapped_call, with_calls_wrapped
from agentcore._contract.errors import ContextTooLongError, ModelError, SettingError, UnsupportedError
from agentcore._contract.listening import Listener
from agentcore._contract.messages import Message, ToolCall, Usage, as_message
from agentcore._contract.metering import Meter, open_meter
from agentcore._contract.observing import Span, current_span
from agentcore._contract.requests import ModelRequest, missing_capability
from agentcore._contract.retrying import retry_wait
from agentcore._contract.shown_tools import SchemaRefusals, shown_tools
from agentcore._contract.thinking import ThinkingSplitter, without_unopened_thinking
from agentcore._contract.toolsets import Toolset

if TYPE_CHECKING:
    from agentcore._contract.models import Model

Prompt: TypeAlias = Any
"""A ModelRequest, a rendered prompt, one message, or a list of what `as_message` reads."""


class ModelCall:
    """One call to a model, across its retries: the request, the chunks so far, and who is told of them.

    It does no waiting, so that blocking and async calls share it. It is entered for as long as the call
    lasts.
    """

    def __init__(self, model: Model, request: ModelRequest, listener: Listener | None) -> None:
        self.model = model
        self.began = time.monotonic_ns()
        self._listener = listener
        self._retries = 0
        self._span: Span | None = None
        self.meter: Meter | None = None
        self._chunks: list[Chunk] = []
        self.answered_by = ""
        self.usage: Usage | None = None
        """What the provider has reported so far, over all of the tries."""
        self._thinking = ThinkingSplitter()
        self._refusals: SchemaRefusals | None = None
        sent = sent_tools(request)
        self._has_deferred_tools = sent is not request.tools
        if self._has_deferred_tools:
            request = with_calls_wrapped(request, sent)
        self._given = with_defaults(model, request)
        self._asked = self._cleaned(self._given)
        _check_request(model, self._asked)
        self.request = self._asked
        """What `generate` gets."""
        if request.tools and (tools := shown_tools(request.tools, model)) is not request.tools:
            self.request = replace(self._asked, tools=tools)

    def _cleaned(self, request: ModelRequest) -> ModelRequest:
        return cleaned(request, self.model)

    def __enter__(self) -> None:
        model = self.model
        if not model._is_observed:
            return
        self.meter = open_meter(self)
        if parent := current_span.get():
            self._span = parent.open("model", model.name or type(model).__name__, model, self._asked)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if meter := self.meter:
            self.meter = None  # It refers back to the call, which would make a cycle.
            meter.close(error)
        if isinstance(error, ModelError) and self._chunks:
            error.partial = replace(self.reply(), status="incomplete")
        if self._span:
            try:
                reply = None if error else self.reply()
            except TypeError as unknown_chunk:
                error = unknown_chunk
                reply = None
            self._span.close(error, reply)

    @property
    def has_delivered(self) -> bool:
        """Whether the caller has seen something that another try would repeat."""
        return any(type(chunk) is not Usage for chunk in self._chunks)

    def count_delivered_tokens(self) -> int:
        """An estimate of the reply's tokens so far, with its reasoning."""
        chunks = list(self._chunks)  # Another OS thread may still be adding to them.
        texts = [chunk.text if isinstance(chunk, Reasoning) else chunk for chunk in chunks]
        text = "".join(each for each in texts if isinstance(each, str))
        calls = [chunk for chunk in chunks if isinstance(chunk, ToolCall)]
        return self.model.count_tokens(Message("assistant", text, tool_calls=calls))

    def receive(self, chunk: Chunk) -> list[Chunk]:
        """Take a chunk from the model, and return those that the caller gets for it."""
        if self._has_deferred_tools and type(chunk) is ToolCall:
            chunk = unwrapped_call(chunk)
        if type(chunk) is AnsweredBy:
            self.answered_by = chunk.model
            return []
        if type(chunk) is Usage:  # Before a listener can end the call.
            self.usage = chunk if self.usage is None else self.usage + chunk
        thinking = self._thinking
        if thinking.in_answer:
            return [chunk] if self._accept(chunk) else []
        if chunk and isinstance(chunk, str):
            chunks = thinking.feed(chunk) or [""]
        elif isinstance(chunk, (ToolCall, Incomplete)):
            chunks = [*thinking.flush(), chunk]
        else:
            chunks = [chunk]
        return list(filter(self._accept, chunks))

    def finish(self) -> list[Chunk]:
        """Return the chunks that the caller is still to get, now that the model has finished."""
        if self._refusals:
            self._refusals.remember()
        return list(filter(self._accept, self._thinking.flush()))

    def _accept(self, chunk: Chunk) -> bool:
        """Add a chunk to the reply, and return whether the caller should get it."""
        if type(chunk) is ToolCall and self._has_delivered_call(chunk):
            return False
        if self._listener:
            self._listener.hear(chunk)  # Even empty text, which gives it the chance to cancel.
        if not chunk:
            return False
        self._chunks.append(chunk)
        return True

    def _has_delivered_call(self, call: ToolCall) -> bool:
        """Whether the reply has this tool call already. One that is listed twice must not run twice."""
        return bool(call.id) and any(
            type(earlier) is ToolCall
            and (earlier.id, earlier.name, earlier.args) == (call.id, call.name, call.args)
            for earlier in self._chunks
        )

    def wait_after(self, error: ModelError) -> float:
        """Return the seconds until the next try, or raise the error if there is to be none."""
        if self.has_delivered:
            raise error
        self._thinking = ThinkingSplitter()
        self._refusals = self._refusals or SchemaRefusals(self._asked.tools, self.model)
        if tools := self._refusals.tools_after(error):
            self.request = replace(self._asked, tools=tools)
            return 0
        wait = retry_wait(error, self._retries, self.model.max_retries)
        if wait is None:
            raise error
        self._retries += 1
        # The failure may have shown the model what it cannot read.
        self._asked = self._cleaned(self._given)
        self.request = replace(self._asked, tools=self.request.tools)
        return wait

    def reply(self) -> Message:
        """Return the message that the chunks so far add up to."""
        reply = join_chunks(self._chunks, id=self._listener.reply_id if self._listener else None)
        return without_unopened_thinking(reply)


def as_request(prompt: Prompt, settings: dict[str, Any]) -> ModelRequest:
    """Make a request of the arguments of `Model.invoke`."""
    if not settings and isinstance(prompt, ModelRequest):
        return prompt
    if "tools" in settings:
        settings["tools"] = tuple(Toolset(settings["tools"]))
    if isinstance(settings.get("stop"), str):
        settings["stop"] = [settings["stop"]]
    if isinstance(prompt, ModelRequest):
        return replace(prompt, **settings)
    if hasattr(prompt, "to_model_input"):  # A rendered prompt.
        prompt = prompt.as_messages() if hasattr(prompt, "as_messages") else prompt.text
    is_pair = isinstance(prompt, tuple) and len(prompt) == 2 and isinstance(prompt[0], str)
    if isinstance(prompt, Sequence) and not isinstance(prompt, str) and not is_pair:
        messages = tuple(map(as_message, prompt))
    else:
        messages = (as_message(prompt),)
    return ModelRequest(messages, **settings)


def prepared(model: Model, request: ModelRequest) -> ModelRequest:
    """Return the request with the model's defaults, and checked against it. Nothing in it is mended."""
    request = with_defaults(model, request)
    _check_request(model, request)
    return request


def _check_request(model: Model, request: ModelRequest) -> None:
    """Check that the model can serve the request, before anything is sent.

    Raises:
        SettingError: `tool_choice` names no tool of the request, or `output_schema` is not a dict.
        UnsupportedError: The request needs a capability that the model lacks.
        ContextTooLongError: The conversation is far longer than the model's context.
    """
    if request.output_schema is not None and not isinstance(request.output_schema, Mapping):
        raise SettingError(
            "output_schema is a JSON Schema, as a dict. Of a pydantic class, give .model_json_schema(). "
            "To get an instance back, use ChatAgent(model, output=THE_CLASS)."
        )
    capabilities = model.capabilities
    choice = request.tool_choice
    needs_tool = choice not in (None, "auto", "none")
    if needs_tool and not any(choice in ("required", tool.name) for tool in request.tools):
        raise SettingError(f"tool_choice={choice!r} needs such a tool among the request's tools.")
    if missing := missing_capability(capabilities, request):
        raise UnsupportedError(
            f"{model.name or type(model).__name__} cannot take {missing}. Use another model, or list one "
            "after it as a fallback. If it can, say so in its capabilities."
        )
    # The count is an estimate, so a request near the limit is left to the provider.
    size = capabilities.context_size
    if size and sum(map(model.count_tokens, request.messages)) > 2 * size:
        raise ContextTooLongError(
            f"The conversation is far longer than the {size} tokens that "
            f"{model.name or type(model).__name__} can take. Shorten it, or start a new one."
        )


def with_defaults(model: Model, request: ModelRequest) -> ModelRequest:
    """Fill the fields that the request leaves at None. Options are merged, and the request's win."""
    defaults = model._request_defaults
    if not defaults:
        return request
    changes = {key: value for key, value in defaults.items() if getattr(request, key) is None}
    if request.options and "options" in defaults:
        changes["options"] = {**defaults["options"], **request.options}
    return as_request(request, changes)
