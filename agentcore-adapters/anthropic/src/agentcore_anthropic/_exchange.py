"""One request and its reply, without the I/O, so that blocking and async calls share it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from operator import sub
from typing import TYPE_CHECKING, Any

from agentcore import (
    Chunk,
    ContextTooLongError,
    CutShortError,
    Incomplete,
    ModelError,
    ModelRequest,
    OutputMismatchError,
    RefusedError,
    Source,
    ToolCall,
    Usage,
)

from ._conversation import without_blank_text
from ._kept import Block, keep
from ._output import Output, without_code_fence
from ._request import RequestEncoder
from ._response import Response
from ._settings import check_timeout

if TYPE_CHECKING:
    from ._failures import Failures

_MOST_RESPONSES = 10
_LIMITS = ("max_tokens", "model_context_window_exceeded", "pause_turn")
"""The stop reasons of a reply that had more to say."""
_LONGEST_EXPLANATION = 300


class Exchange:
    """One encoded request, and the decoder of its reply.

    Post `body`, call `feed` with each event, and then `end_response`. Repeat that until `body` is None: the
    server pauses a long run of its own tools, and goes on when it gets the reply so far.
    """

    def __init__(self, request: ModelRequest, encoder: RequestEncoder, failures: Failures) -> None:
        check_timeout(request)
        schema = request.output_schema
        output = None if schema is None else Output(schema, may_enforce=encoder.traits.enforces_schemas)
        self._first_body, self._prefix = encoder.encode(request, output)
        self.body: dict[str, Any] | None = self._first_body
        self._output = output
        self._holds_text = output is not None and output.enforced is None
        """Whether the text waits for the end, as an answer that no schema enforces may be in a code fence."""
        self._origin = encoder.origin
        self._failures = failures
        self._response = Response()
        self._reported = Usage()
        """What the caller has been told of the current response's tokens."""
        self._response_count = 0
        self._blocks: list[Block] = []
        self._calls: list[ToolCall] = []
        self._sources: set[Source] = set()
        self._tokens_left: int = self._first_body["max_tokens"]

    def feed(self, event: Any) -> list[Chunk]:
        try:
            chunks = list(self._response.feed(event))
            if event["type"] == "message_start":  # The input is billed even if the stream breaks off.
                chunks += self._new_usage(replace(self._response.usage(), output_tokens=0))
        except (AttributeError, LookupError, TypeError):
            raise self._failures.unreadable() from None
        return [chunk for chunk in chunks if self._passes(chunk)]

    def end_response(self) -> Iterator[Chunk]:
        """Yield what the end of a response completes, and set `body` to the next request, if any."""
        response = self._response
        try:
            usage = response.usage()
            self._blocks += response.blocks()
            self._calls += response.calls()
        except (AttributeError, LookupError, TypeError):
            raise self._failures.unreadable() from None
        if response.stop_reason is None:  # It broke off, so the count of its output is that of its start.
            usage = replace(usage, output_tokens=0)
        yield from self._new_usage(usage)  # A reply that fails is billed too.
        self._reported = Usage()
        self._response_count += 1
        self._tokens_left -= usage.output_tokens
        if response.stop_reason == "pause_turn" and self._may_continue():
            self.body = self._continuation()
            self._response = Response()
        else:
            self.body = None
            yield from self._finish()

    def _new_usage(self, usage: Usage) -> list[Usage]:
        """What the response has used since that was last reported, if anything."""
        more = Usage(*map(sub, usage.counts(), self._reported.counts()))
        self._reported = usage
        return [more] if any(more.counts()) else []

    def _passes(self, chunk: Chunk) -> bool:
        """Whether the caller gets this chunk now. Many passages may cite one source."""
        if isinstance(chunk, Source):
            is_new = chunk not in self._sources
            self._sources.add(chunk)
            return is_new
        return not (self._holds_text and isinstance(chunk, str))

    def _may_continue(self) -> bool:
        thinking_budget: int = self._first_body.get("thinking", {}).get("budget_tokens", 0)
        return self._response_count < _MOST_RESPONSES and self._tokens_left > thinking_budget

    def _continuation(self) -> dict[str, Any]:
        blocks = without_blank_text(self._blocks)
        messages = [*self._first_body["messages"], {"role": "assistant", "content": blocks}]
        body = {**self._first_body, "messages": messages, "max_tokens": self._tokens_left}
        if self._response.container:
            body["container"] = self._response.container
        return body

    def _finish(self) -> Iterator[Chunk]:
        """Yield the rest of the reply. Its calls come only now, so that none of a failed reply can run."""
        text = "".join(block["text"] for block in self._blocks if block["type"] == "text")
        if failure := self._failure(has_text=bool(text.strip())):
            raise failure
        if self._holds_text:
            text = text if self._calls else without_code_fence(text)
            yield text
        yield from self._calls
        if kept := keep(self._blocks, self._prefix, self._origin):
            yield kept
        if self._response.stop_reason in _LIMITS:
            yield Incomplete()
        elif self._output and not self._calls and (problem := self._output.problem(text)):
            raise OutputMismatchError(f"Claude's answer does not fit output_schema: {problem}. Ask again.")

    def _failure(self, *, has_text: bool) -> ModelError | None:
        """The error for a reply that has stopped where it cannot be used, or None."""
        source = self._failures.source
        match self._response.stop_reason:
            case None:
                return CutShortError(
                    f"{source} hung up before the end of its reply. Try again.", retryable=True
                )
            case "refusal":
                return RefusedError(f"Claude declined to answer{self._refusal_cause()}.")
            case "model_context_window_exceeded" if self._calls or not has_text:
                return ContextTooLongError(
                    "Claude's context is full, with no room for its reply. "
                    "Shorten the conversation, or start a new one."
                )
            case reason if reason in _LIMITS and self._calls:
                return CutShortError("Claude met its token limit while it called tools. Raise max_tokens.")
            case "schema_enforcement_failed":
                return ModelError(
                    f"{source} could not hold the reply to its schema. Try again.", retryable=True
                )
        return None

    def _refusal_cause(self) -> str:
        details = self._response.stop_details
        said = ": ".join(str(details[key]) for key in ("category", "explanation") if details.get(key))
        line = "".join(filter(str.isprintable, " ".join(said.split())))[:_LONGEST_EXPLANATION]
        return f" ({line})" if line else ""
