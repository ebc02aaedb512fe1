"""What Claude must get back of its reply, as `provider_data` stores it.

A reply is a list of blocks. The message already has the text and the calls, so a kept text block holds only
its length, and a kept call only its place. Thinking, and the work of the server's tools, are kept whole.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypeAlias

from agentcore import Message, ProviderData

Block: TypeAlias = dict[str, Any]

_KEY = "anthropic_messages"  # Stored threads have "anthropic" from the former preset, in another form.
_VERSION = 1  # Of what is stored under the key: conversations outlive releases.


@dataclass(frozen=True, slots=True)
class KeptReply:
    """One of Claude's replies, as it came."""

    blocks: Sequence[Block]
    """The blocks, with their text. Each `tool_use` block stands for the message's next call."""
    prefix: str
    """The digest of all that the request held before the reply."""


def keep(blocks: Sequence[Block], prefix: str, origin: str) -> ProviderData | None:
    """Return the data to store with a reply, or None if its text and its calls say it all."""
    stored = list(map(_stored, blocks))
    if all(block.keys() <= {"type", "length"} for block in stored):
        return None
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    data = {"version": _VERSION, "origin": origin, "prefix": prefix, "text": _digest(text), "blocks": stored}
    return ProviderData({_KEY: data})


def recall(message: Message, origin: str) -> KeptReply | None:
    """Return the reply as this server sent it, or None if it is another's or has been edited since."""
    data = message.provider_data.get(_KEY)
    if not isinstance(data, Mapping) or (data.get("version"), data.get("origin")) != (_VERSION, origin):
        return None
    text = message.text
    call_count = sum(block["type"] == "tool_use" for block in data["blocks"])
    if data["text"] != _digest(text) or call_count != len(message.tool_calls):
        return None
    blocks = [dict(block) for block in data["blocks"]]
    start = 0
    for block in blocks:
        if block["type"] == "text":
            end = start + block.pop("length")
            block["text"] = text[start:end]
            start = end
    return KeptReply(blocks, data["prefix"])


def _stored(block: Block) -> Block:
    if block["type"] == "text":
        citations = {"citations": block["citations"]} if block.get("citations") else {}
        return {"type": "text", "length": len(block["text"]), **citations}
    if block["type"] == "tool_use":
        is_direct = block.get("caller") in (None, {"type": "direct"})
        return {"type": "tool_use"} if is_direct else {"type": "tool_use", "caller": block["caller"]}
    return block


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]
