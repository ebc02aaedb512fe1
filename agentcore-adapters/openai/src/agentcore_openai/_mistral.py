"""Rewrites a Chat Completions request for Mistral, which refuses any field or order that it does not know."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

_ID_LENGTH = 9


def rewrite_for_mistral(body: dict[str, Any]) -> dict[str, Any]:
    body = {**body, "messages": list(_in_order(map(_message, body["messages"])))}
    del body["stream_options"]  # Its streams always end with the usage.
    if "seed" in body:
        body["random_seed"] = body.pop("seed")
    return body


def _in_order(messages: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Fill in the turns that Mistral misses: a reply after tools' results, and a last word to answer."""
    last_role = None
    for message in messages:
        if last_role == "tool" and message["role"] == "user":
            yield {"role": "assistant", "content": "OK."}
        yield message
        last_role = message["role"]
    if last_role == "assistant":
        yield {"role": "user", "content": "Continue."}


def _message(message: dict[str, Any]) -> dict[str, Any]:
    rewritten = {key: value for key, value in message.items() if key != "name"}
    if isinstance(message["content"], list):
        rewritten["content"] = list(map(_part, message["content"]))
    if "tool_call_id" in message:
        rewritten["tool_call_id"] = _call_id(message["tool_call_id"])
    if "tool_calls" in message:
        rewritten["tool_calls"] = [{**call, "id": _call_id(call["id"])} for call in message["tool_calls"]]
    return rewritten


def _part(part: dict[str, Any]) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": text}:  # Without another provider's hint for its cache.
            return {"type": "text", "text": text}
        case {"type": "file", "file": {"file_data": url, "filename": name}}:
            return {"type": "document_url", "document_url": url, "document_name": name}
        case {"type": "input_audio", "input_audio": {"data": data}}:
            return {"type": "input_audio", "input_audio": data}
    return part


def _call_id(given: object) -> str:
    """An id of nine letters and digits. Another provider's gets a stand-in, the same in every request."""
    id = str(given)
    if len(id) == _ID_LENGTH and id.isascii() and id.isalnum():
        return id
    return sha256(id.encode(errors="replace")).hexdigest()[:_ID_LENGTH]
