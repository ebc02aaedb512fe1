"""Turns a conversation, begun on any provider, into the turns that Claude accepts.

A message is encoded from itself and what precedes it, so that the next request starts with the same bytes.
The prompt cache depends on that, and so does thinking, which newer models bind to everything before it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from hashlib import sha256
from itertools import takewhile
from typing import Any

from agentcore import Attachment, Message, ToolCall, UnsupportedError

from ._kept import Block, KeptReply, recall
from ._parts import PartEncoder, text_block
from ._traits import Traits

THINKING_TYPES = ("thinking", "redacted_thinking")

_SERVER_CALL_TYPES = ("server_tool_use", "mcp_tool_use")
_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def split_system(messages: Sequence[Message]) -> tuple[list[Block], Sequence[Message]]:
    """Return the system prompt, which is the system messages at the start, and the other messages."""
    leading = list(takewhile(lambda message: message.role == "system", messages))
    system = [text_block(message.text) for message in leading if message.text.strip()]
    return system, messages[len(leading) :]


class Conversation:
    """The `messages` of a request, in which the user and Claude alternate, and the user has the last word."""

    def __init__(
        self, messages: Sequence[Message], head: object, parts: PartEncoder, traits: Traits, origin: str
    ) -> None:
        """Encode the messages.

        Args:
            messages: What follows the system prompt.
            head: The tools and the system prompt, which precede every message.
            parts: The encoder of the messages' content.
            traits: The model's rules.
            origin: The server's address. Only its own replies go back whole.
        """
        self.turns: list[dict[str, Any]] = []
        self._parts = parts
        self._traits = traits
        self._digest = sha256(json.dumps(head).encode())
        self._taken_ids: set[str] = set()
        self._open_calls: list[tuple[str, ToolCall]] = []
        """The last reply's calls, each with the id under which it was sent."""

        kept = [recall(message, origin) for message in messages]
        self._sendable_server_calls = _sendable_server_calls(messages, kept)
        between_replies: list[Message] = []
        for message, kept_reply in zip(messages, kept, strict=True):
            if message.role != "assistant":
                between_replies.append(message)
                continue
            if message.tool_calls or message.text.strip():
                self._add_user_turn(between_replies)
                self._add_reply(message, kept_reply)
                between_replies = []
            # Another model may have made images, which Claude takes only from the user.
            if made := [part for part in message.parts if isinstance(part, Attachment)]:
                between_replies.append(Message("user", ["The assistant's reply included:", *made]))
        self._add_user_turn(between_replies)

    @property
    def prefix(self) -> str:
        """The digest of all that has been encoded."""
        return self._digest.hexdigest()[:32]

    @property
    def continues_without_thinking(self) -> bool:
        """Whether Claude is amid calls of tools that did not begin with its thinking."""
        first_reply = None
        for turn in reversed(self.turns):
            if turn["role"] == "assistant":
                first_reply = turn
            elif turn["content"][0]["type"] != "tool_result":
                break
        return first_reply is not None and first_reply["content"][0]["type"] not in THINKING_TYPES

    def _add_turn(self, role: str, blocks: list[Block]) -> None:
        turn = {"role": role, "content": blocks}
        self.turns.append(turn)
        self._digest.update(json.dumps(turn).encode())

    def _add_user_turn(self, messages: list[Message]) -> None:
        """Add one turn: first a result for each open call, and then everything else."""
        results: list[Block] = []
        rest: list[Block] = []
        for id, call in self._open_calls:
            result, beside = self._result(id, _pop_result(messages, call))
            results.append(result)
            rest += beside
        for message in messages:
            rest += self._user_blocks(message)
        # A trimmed history may start with a reply, and another agent's last word may end one.
        filler = text_block("Continue." if self.turns else "Begin.")
        self._add_turn("user", [*results, *rest] or [filler])

    def _user_blocks(self, message: Message) -> list[Block]:
        if message.role == "system":  # Moving it to the system prompt would change every prefix.
            return [text_block(f"<system>\n{message.text}\n</system>")] if message.text.strip() else []
        blocks = list(self._parts.blocks(message))
        if message.role == "tool":  # Its call was trimmed away.
            return [text_block(f"The result of an earlier call of {message.name or 'a tool'}:"), *blocks]
        return blocks

    def _result(self, id: str, message: Message) -> tuple[Block, list[Block]]:
        """Return a call's result, and what must follow it. An error needs text, and can hold nothing else."""
        result: Block = {"type": "tool_result", "tool_use_id": id}
        blocks = list(self._parts.blocks(message))
        if message.status != "error":
            return ({**result, "content": blocks} if blocks else result), []
        texts = [block for block in blocks if block["type"] == "text"] or [text_block("The tool failed.")]
        others = [block for block in blocks if block["type"] != "text"]
        return {**result, "content": texts, "is_error": True}, others

    def _add_reply(self, message: Message, kept: KeptReply | None) -> None:
        self._open_calls = [(self._take_id(call), call) for call in message.tool_calls]
        calls = [
            {"type": "tool_use", "id": id, "name": call.name or "unknown", "input": call.args}
            for id, call in self._open_calls
        ]
        if kept is None:
            texts = [text_block(message.text)] if message.text.strip() else []
            self._add_turn("assistant", [*texts, *calls])
            return

        is_in_place = kept.prefix == self.prefix
        blocks = []
        for block in without_blank_text(kept.blocks):
            if block["type"] == "tool_use":
                blocks.append({**calls.pop(0), **block})
            elif block["type"] == "text":
                # A citation points at a document or a search result, which may be gone.
                blocks.append(block if is_in_place else text_block(block["text"]))
            elif self._may_send(block, is_in_place):
                blocks.append(block)
        while blocks[-1]["type"] in THINKING_TYPES:  # The token limit fell there, and no turn may end so.
            blocks.pop()
        self._add_turn("assistant", blocks)

    def _may_send(self, block: Block, is_in_place: bool) -> bool:
        """Whether Claude takes back a block of its thinking, or of the work of the server's tools."""
        if block["type"] in THINKING_TYPES:
            is_signed = bool(block.get("signature") or block.get("data"))
            return is_signed and (is_in_place or not self._traits.binds_thinking)
        id = block["id"] if block["type"] in _SERVER_CALL_TYPES else block.get("tool_use_id")
        return id is None or id in self._sendable_server_calls

    def _take_id(self, call: ToolCall) -> str:
        """Return the call's id, or a stand-in if Claude would refuse it or has seen it before."""
        id = str(call.id)
        while id in self._taken_ids or not _VALID_ID.fullmatch(id):
            seed = f"{len(self._taken_ids)} {id}"
            id = f"call_{sha256(seed.encode(errors='replace')).hexdigest()[:24]}"
        self._taken_ids.add(id)
        return id


def require_content(system: Sequence[Block], messages: Sequence[Message]) -> None:
    """Raise UnsupportedError if there is nothing to ask."""
    if not (system or any(message.content or message.tool_calls for message in messages)):
        raise UnsupportedError("Claude cannot take an empty conversation. Give it a message with text.")


def _pop_result(messages: list[Message], call: ToolCall) -> Message:
    """Take a call's result out of `messages`. A missing one becomes an error, as each call needs one."""
    for index, message in enumerate(messages):
        if message.role == "tool" and message.tool_call_id == call.id:
            return messages.pop(index)
    return Message("tool", "No result came.", status="error")


def _sendable_server_calls(messages: Sequence[Message], kept: Sequence[KeptReply | None]) -> set[str]:
    """The ids of the calls of the server's tools that have a result, or are about to get one.

    When Claude calls such a tool together with one of ours, the result opens its next reply. A call without
    its result is refused anywhere else, and so is a result without its call.
    """
    called: set[str] = set()
    answered: set[str] = set()
    awaited: set[str] = set()
    for message, reply in zip(messages, kept, strict=True):
        blocks = reply.blocks if reply and (message.tool_calls or message.text.strip()) else ()
        ids = {block["id"] for block in blocks if block["type"] in _SERVER_CALL_TYPES}
        called |= ids
        answered |= {block["tool_use_id"] for block in blocks if "tool_use_id" in block}
        if message.role != "tool":
            awaited = ids if message.tool_calls else set()
    return (called & answered) | awaited


def without_blank_text(blocks: Sequence[Any]) -> list[Any]:
    """Return a reply's blocks without its blank texts, which Claude writes and then refuses.

    Whitespace that comes before thinking stays, since a thinking block must keep its place.
    """
    thinking = [index for index, block in enumerate(blocks) if block["type"] in THINKING_TYPES]
    last_thinking = max(thinking, default=-1)
    return [
        block
        for index, block in enumerate(blocks)
        if block["type"] != "text" or block["text"].strip() or (block["text"] and index < last_thinking)
    ]
