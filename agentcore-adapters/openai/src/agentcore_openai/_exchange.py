"""One request and its reply, without the I/O, so that blocking and async calls share it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentcore import AnsweredBy, Chunk, ModelRequest, SettingError, UnsupportedError, as_message

from ._chat import ChatDecoder, encode_chat
from ._conversation import with_one_system_message
from ._cut_prompts import ContextWatch, CutPromptDecoder, Decoder
from ._ownership import Owner
from ._preset import Preset
from ._responses_reply import ResponsesDecoder
from ._responses_request import encode_responses
from ._strict import StrictSchema
from ._traits import Traits

if TYPE_CHECKING:
    from ._failures import Failures

_NEUTRAL_TOOL_SETTINGS = {"tool_choice": "auto", "parallel_tool_calls": True}


class Exchange:
    """One encoded request, and the decoder of its reply.

    Post `body` to `path`, call `feed` with each event of the reply, and then call `finish`.
    """

    def __init__(
        self,
        model: str,
        request: ModelRequest,
        preset: Preset,
        traits: Traits,
        failures: Failures,
        context: ContextWatch,
    ) -> None:
        api = traits.api_for(request)
        request = _prepared(request, preset, traits)
        output = None if request.output_schema is None else StrictSchema(request.output_schema)
        self._output = output
        self._held_text: list[str] | None = [] if output and output.adds_nulls else None
        """The text so far, if it must be held back until the strict schema's nulls can be taken out."""
        maker, _, _ = model.rpartition("/")
        scope = model if preset._quirks.reasoning_is_per_model else maker
        owner = Owner(preset.name, f"{failures.endpoint.address}/{scope}".rstrip("/"))
        self._decoder: Decoder
        if api == "chat":
            self.path = "/chat/completions"
            body = encode_chat(request, output, preset, owner)
            self._decoder = ChatDecoder(failures.source, owner)
        else:
            self.path = "/responses"
            body = encode_responses(request, output, owner, may_reason=traits.may_reason)
            self._decoder = ResponsesDecoder(
                failures, owner, wants_json=output is not None, max_tokens=request.max_tokens
            )
        if preset._quirks.cuts_long_prompts:
            self._decoder = CutPromptDecoder(self._decoder, request, context, failures.source)
        self.body = _merged({"model": model, **body}, request.options or {})
        if not self.body.get("stream"):
            self.body.pop("stream_options", None)
        self.timeout = request.timeout
        self.feed: Callable[[Any], list[Chunk]] = self._feed_until_named

    def _feed_until_named(self, event: Any) -> list[Chunk]:
        """Look for the name of the model that answers, which may stand behind a deployment or a router."""
        feed = self._decoder.feed if self._held_text is None else self._feed_holding_text
        reply = event.get("response", event) if isinstance(event, dict) else None
        name = reply.get("model") if isinstance(reply, dict) else None
        if not (name and isinstance(name, str)):
            return feed(event)
        self.feed = feed
        return [AnsweredBy(name), *feed(event)]

    def finish(self) -> Iterator[Chunk]:
        for chunk in self._decoder.finish():
            if not self._hold_if_text(chunk):
                yield chunk
        if self._output and self._held_text:
            yield self._output.restore("".join(self._held_text))

    def _feed_holding_text(self, event: Any) -> list[Chunk]:
        return [chunk for chunk in self._decoder.feed(event) if not self._hold_if_text(chunk)]

    def _hold_if_text(self, chunk: Chunk) -> bool:
        """Keep a chunk for `finish` if it is text that must be held back, and return whether it was."""
        if self._held_text is None or not isinstance(chunk, str):
            return False
        self._held_text.append(chunk)
        return True


def _prepared(request: ModelRequest, preset: Preset, traits: Traits) -> ModelRequest:
    """Fit a request to the vendor, and refuse a setting that the vendor would ignore."""
    if request.timeout is not None and not request.timeout > 0:
        raise SettingError("timeout must be above 0 seconds.")
    messages = list(map(as_message, request.messages))
    if traits.takes_one_system_message:
        messages = with_one_system_message(messages)
    request = replace(request, messages=messages)
    request = preset.prepare(request) if preset.prepare else request
    for name in preset._quirks.ignores:
        is_moot = name in _NEUTRAL_TOOL_SETTINGS and not request.tools
        if not is_moot and getattr(request, name) not in (None, _NEUTRAL_TOOL_SETTINGS.get(name)):
            raise UnsupportedError(f"{preset.title} would ignore {name}. Leave it out, or use another model.")
    return request


def _merged(body: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the caller's options into a body. An option replaces a field, and None removes it.

    A dict adds to ours, so that {"reasoning": {...}} keeps the effort.
    """
    merged = dict(body)
    for key, value in options.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(body.get(key), Mapping):
            merged[key] = {name: each for name, each in {**body[key], **value}.items() if each is not None}
        else:
            merged[key] = value
    return merged
