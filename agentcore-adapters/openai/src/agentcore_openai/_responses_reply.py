"""Turns the events of a Responses reply into chunks."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from agentcore import (
    Attachment,
    Chunk,
    CutShortError,
    Incomplete,
    ProviderData,
    Reasoning,
    Source,
    ToolCall,
    Usage,
)

from ._ownership import Owner

if TYPE_CHECKING:
    from ._failures import Failures

IMAGE_CALL = "image_generation_call"

_MALFORMED = (AttributeError, LookupError, TypeError)


class ResponsesDecoder:
    """Decodes one reply, and does no I/O. Text comes out of `feed`, and the rest out of `finish`."""

    def __init__(self, failures: Failures, owner: Owner, *, wants_json: bool, max_tokens: int | None) -> None:
        self._max_tokens = max_tokens
        self._failures = failures
        self._owner = owner
        self._wants_json = wants_json
        self._items: list[Mapping[str, Any]] = []
        self._calls_begun: set[object] = set()
        self._in_aside = False
        self._has_text = False
        self._has_reasoning = False
        self._refusal: list[str] = []
        self._response: Mapping[str, Any] | None = None

    def feed(self, event: Any) -> list[Chunk]:
        if event == "[DONE]":
            return []
        try:
            if event.get("type") == "response.output_text.delta" and not self._in_aside:
                self._has_text = True
                return [event["delta"]]
            return self._read(event)
        except _MALFORMED as error:
            raise self._failures.unreadable() from error

    def finish(self) -> Iterator[Chunk]:
        if self._response is None:
            raise CutShortError(f"{self._failures.source} stopped before the end of its reply. Try again.")
        try:
            yield from self._conclude(self._response)
        except _MALFORMED as error:
            raise self._failures.unreadable() from error

    def _read(self, event: Mapping[str, Any]) -> list[Chunk]:
        """Handle any event but the reply's own text, and return the reasoning that it brings."""
        match event.get("type"):
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._has_reasoning = True
                return [Reasoning(event["delta"])]
            case "response.reasoning_summary_part.added" if self._has_reasoning:
                return [Reasoning("\n\n")]
            case "response.output_text.delta":
                return [Reasoning(event["delta"])]
            case "response.refusal.delta":
                self._refusal.append(event["delta"])
            case "response.output_item.added":
                item = event["item"]
                self._in_aside = self._is_aside(item)
                if item["type"] == "function_call":
                    self._calls_begun.add(item.get("call_id") or item.get("id") or event.get("output_index"))
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._response = {**event["response"], "status": kind.removeprefix("response.")}
            case "error":
                raise self._failures.reported(event)
            case None if "output" in event:  # Not streamed.
                self._response = event
            case None:
                raise self._failures.unreadable()
        return []

    def _is_aside(self, item: Mapping[str, Any]) -> bool:
        """Whether an item is commentary before a JSON reply. It would spoil the JSON, so it is reasoning."""
        return self._wants_json and item.get("phase") == "commentary"

    def _conclude(self, response: Mapping[str, Any]) -> Iterator[Chunk]:
        """Yield what the whole response holds and the stream has not yet given."""
        items = max(_without_repeats(self._items), _without_repeats(response.get("output") or []), key=len)
        messages = [item for item in items if item["type"] == "message" and not self._is_aside(item)]
        parts = [part for item in messages for part in item.get("content") or ()]
        calls = [item for item in items if item["type"] == "function_call"]
        if response.get("usage"):
            usage = _decode_usage(response["usage"])
            yield usage
            if usage.output_tokens == self._max_tokens and response.get("status") == "completed":
                response = {**response, "status": "incomplete"}  # llama.cpp calls even that completed.
        self._check_ending(response, parts, calls)
        if not self._has_reasoning and (thoughts := list(_thoughts(items))):
            yield Reasoning("\n\n".join(thoughts))
        if not self._has_text:
            yield "".join(map(_text, messages))
        yield from filter(None, map(generated_image, items))
        cited = (note for part in parts for note in part.get("annotations") or () if note.get("url"))
        yield from {note["url"]: Source(note["url"], note.get("title") or "") for note in cited}.values()
        if response.get("status") == "incomplete":
            yield Incomplete()
        yield from _decode_calls(calls)
        if outline := self._outline(items, is_stored=bool(response.get("store"))):
            yield ProviderData(self._owner.mark({"output": outline}))

    def _check_ending(
        self, response: Mapping[str, Any], parts: list[Mapping[str, Any]], calls: list[Mapping[str, Any]]
    ) -> None:
        """Raise if the reply failed, was refused, or stopped early other than at the limit of its text."""
        source = self._failures.source
        status = response.get("status") or "completed"
        reason = (response.get("incomplete_details") or {}).get("reason")
        if status == "failed":
            raise self._failures.reported(response.get("error") or {"code": "server_error"})
        refusal = "".join(self._refusal) or "".join(part.get("refusal") or "" for part in parts)
        if refusal or reason == "content_filter":
            raise self._failures.reported({"code": "content_filter", "message": refusal or "content filter"})
        if status != "completed" and (status != "incomplete" or reason not in (None, "max_output_tokens")):
            raise CutShortError(f"{source} stopped before the end of its reply ({reason or status!s:.40}).")
        is_cut = status == "incomplete" or any(call.get("status") == "incomplete" for call in calls)
        if len(self._calls_begun) > len(calls) or (calls and is_cut):
            raise CutShortError(f"{source} stopped inside a tool call, which did not run. Raise max_tokens.")

    def _outline(self, items: list[Mapping[str, Any]], *, is_stored: bool) -> list[dict[str, Any]]:
        """The items that must go back, without the text, arguments and images, which the message has."""
        if not is_stored and any(item["type"] == IMAGE_CALL for item in items):
            return []  # The provider looks an image up by its id, and would not find it.
        items = list(items)
        while items and items[-1]["type"] == "reasoning":  # It is refused without an item after it.
            items.pop()
        if all(item["type"] in ("message", "function_call") and not item.get("phase") for item in items):
            return []
        reasoning = (item for item in items if item["type"] == "reasoning")
        if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
            return []  # A mere reference to something that the provider did not store.
        outlined = map(self._outlined, items)
        return [{key: value for key, value in item.items() if value is not None} for item in outlined]

    def _outlined(self, item: Mapping[str, Any]) -> Mapping[str, Any]:
        if item["type"] == "function_call":
            return {key: item.get(key) for key in ("type", "id", "namespace")} | {"call_id": item["call_id"]}
        if item["type"] == IMAGE_CALL:
            return {"type": IMAGE_CALL, "id": item["id"]}
        if item["type"] == "message" and not self._is_aside(item):
            return {key: item.get(key) for key in ("type", "id", "phase")} | {"size": len(_text(item))}
        return item


def generated_image(item: Mapping[str, Any]) -> Attachment | None:
    """The image that an output item holds, if it holds one."""
    if item["type"] != IMAGE_CALL or not item.get("result"):
        return None
    return Attachment.from_url(f"data:image/{item.get('output_format') or 'png'};base64,{item['result']}")


def _text(message: Mapping[str, Any]) -> str:
    return "".join(part.get("text") or "" for part in message.get("content") or ())


def _thoughts(items: list[Mapping[str, Any]]) -> Iterator[str]:
    for item in items:
        if item["type"] == "reasoning":
            yield from (part["text"] for part in item.get("summary") or item.get("content") or ())


def _without_repeats(items: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Drop each call that a server sent a second time. One without `call_id` is known by its item's id."""
    kept: list[Mapping[str, Any]] = []
    for item in items:
        if item["type"] != "function_call" or not any(_is_same_call(item, earlier) for earlier in kept):
            kept.append(item)
    return kept


def _is_same_call(item: Mapping[str, Any], earlier: Mapping[str, Any]) -> bool:
    key = "call_id" if item.get("call_id") else "id"
    if earlier["type"] != "function_call" or not item.get(key) or item[key] != earlier.get(key):
        return False
    return _decode_call(item, "") == _decode_call(earlier, "")


def _decode_call(call: Mapping[str, Any], id: str) -> ToolCall:
    return ToolCall.from_json(call.get("arguments") or "", id=id, name=call["name"])


def _decode_calls(calls: list[Mapping[str, Any]]) -> Iterator[ToolCall]:
    taken = {"", None}
    for call in calls:  # A result finds its call by id, so each needs one of its own.
        id = f"call_{os.urandom(12).hex()}" if call.get("call_id") in taken else call["call_id"]
        taken.add(id)
        yield _decode_call(call, id)


def _decode_usage(usage: Mapping[str, Any]) -> Usage:
    prompt = usage.get("input_tokens") or 0
    total = usage.get("total_tokens")
    return Usage(
        input_tokens=prompt,
        output_tokens=total - prompt if total else usage.get("output_tokens") or 0,
        cached_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
        cache_write_tokens=(usage.get("input_tokens_details") or {}).get("cache_write_tokens") or 0,
    )
