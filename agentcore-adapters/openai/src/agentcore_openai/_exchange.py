"""One request and its reply, without the I/O, so that blocking and async calls share it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentcore import Chunk, ModelRequest, SettingError, UnsupportedError, as_message

from ._chat import ChatDecoder, encode_chat
from ._ownership import Owner
from ._preset import Api, Preset
from ._responses_reply import ResponsesDecoder
from ._responses_request import encode_responses
from ._strict import StrictSchema

if TYPE_CHECKING:
    from ._failures import Failures

_ASKS_NOTHING = {"tool_choice": "auto", "parallel_tool_calls": True}


class Exchange:
    """Post `body` to `path`, `feed` it each event of the reply, and then call `finish`."""

    def __init__(
        self,
        model: str,
        request: ModelRequest,
        api: Api,
        preset: Preset,
        failures: Failures,
        may_reason: bool,
    ) -> None:
        request = _prepared(request, preset)
        self._output = output = None if request.output_schema is None else StrictSchema(request.output_schema)
        self._held: list[str] | None = [] if output and output.adds_nulls else None
        owner = Owner(preset.name, f"{failures.endpoint.address}/{model.rpartition('/')[0]}".rstrip("/"))
        self._decoder: ChatDecoder | ResponsesDecoder
        if api == "chat":
            self.path, body = "/chat/completions", encode_chat(request, output, preset, owner)
            self._decoder = ChatDecoder(failures.source, owner)
        else:
            self.path, body = "/responses", encode_responses(request, output, owner, may_reason=may_reason)
            self._decoder = ResponsesDecoder(
                failures, owner, wants_json=output is not None, max_tokens=request.max_tokens
            )
        self.body = _merged({"model": model, **body}, request.options or {})
        if not self.body.get("stream"):
            self.body.pop("stream_options", None)
        self.timeout = request.timeout
        self.feed = self._decoder.feed if self._held is None else self._feed_holding_text

    def finish(self) -> Iterator[Chunk]:
        for chunk in self._decoder.finish():
            if not self._holds(chunk):
                yield chunk
        if self._output and self._held:
            yield self._output.restore("".join(self._held))

    def _feed_holding_text(self, event: Any) -> list[Chunk]:
        return [chunk for chunk in self._decoder.feed(event) if not self._holds(chunk)]

    def _holds(self, chunk: Chunk) -> bool:
        if self._held is None or not isinstance(chunk, str):
            return False
        self._held.append(chunk)
        return True


def _prepared(request: ModelRequest, preset: Preset) -> ModelRequest:
    if request.timeout is not None and not request.timeout > 0:
        raise SettingError("timeout must be above 0 seconds.")
    request = replace(request, messages=list(map(as_message, request.messages)))
    request = preset.prepare(request) if preset.prepare else request
    for name in preset._quirks.ignores:
        is_moot = name in _ASKS_NOTHING and not request.tools
        if not is_moot and getattr(request, name) not in (None, _ASKS_NOTHING.get(name)):
            raise UnsupportedError(f"{preset.title} would ignore {name}. Leave it out, or use another model.")
    return request


def _merged(body: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Options win, and None removes. A dict adds to ours: {"reasoning": {...}} keeps the effort."""
    merged = dict(body)
    for key, value in options.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(ours := body.get(key), Mapping):
            merged[key] = {name: each for name, each in {**ours, **value}.items() if each is not None}
        else:
            merged[key] = value
    return merged
