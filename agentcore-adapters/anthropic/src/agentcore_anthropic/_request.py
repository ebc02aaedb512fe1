"""Puts the body of a request together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from agentcore import ModelRequest, Tool, UnsupportedError, as_message

from ._conversation import Conversation, require_content, split_system
from ._kept import Block
from ._output import Output
from ._parts import PartEncoder, text_block
from ._settings import sampling_fields, thinking_fields, tool_choice_fields
from ._traits import Traits

Cache: TypeAlias = bool | Literal["5m", "1h"]

_WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}  # Vertex AI has no later version.


@dataclass(frozen=True, slots=True)
class RequestEncoder:
    """Encodes the requests of one model."""

    traits: Traits
    origin: str
    """The server's address."""
    cache: Cache
    citations: bool

    def encode(self, request: ModelRequest, output: Output | None) -> tuple[dict[str, Any], str]:
        """Return the body, and the digest of all in it that precedes the reply."""
        traits = self.traits
        options = dict(request.options or {})
        tools = _tools(request, options.pop("tools", None) or ())
        system, messages = split_system(list(map(as_message, request.messages)))
        require_content(system, messages)
        is_enforced = bool(output and output.enforced)
        if output and not is_enforced:
            system.append(text_block(output.instruction))
        # Citations split the text into blocks, which a schema does not allow.
        parts = PartEncoder(cites_documents=self.citations and not is_enforced)
        conversation = Conversation(messages, [tools, system], parts, traits, self.origin)

        max_tokens = request.max_tokens or traits.default_max_tokens
        body: dict[str, Any] = {"model": traits.name, "max_tokens": max_tokens, "stream": True}
        if tools:
            body |= {"tools": tools, **tool_choice_fields(request, traits)}
        if system:
            body["system"] = system
        body["messages"] = conversation.turns
        body |= thinking_fields(
            request, traits, max_tokens, continues_without_thinking=conversation.continues_without_thinking
        )
        is_thinking = body.get("thinking", {}).get("type") in ("adaptive", "enabled")
        body |= sampling_fields(request, traits, is_thinking=is_thinking)
        if output and is_enforced:
            body.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": output.enforced,
            }
        if self.cache:
            self._mark_for_cache(body)
        return _merged(body, options), conversation.prefix

    def _mark_for_cache(self, body: dict[str, Any]) -> None:
        """Mark two ends: of the tools and the system prompt, which threads share, and of the messages."""
        mark = {"type": "ephemeral", "ttl": "1h"} if self.cache == "1h" else {"type": "ephemeral"}
        if head := body.get("system") or body.get("tools"):
            head[-1]["cache_control"] = mark
        if self.traits.places_cache_marks:
            body["cache_control"] = mark
        else:
            body["messages"][-1]["content"][-1]["cache_control"] = mark


def _tools(request: ModelRequest, native_tools: Sequence[Mapping[str, Any]]) -> list[Block]:
    """The request's tools, and then those in its options. One of those replaces ours of the same name."""
    tools = list(map(_function_tool, request.tools))
    if request.search:
        if any(tool["name"] == _WEB_SEARCH["name"] for tool in tools):
            raise UnsupportedError("Claude's own search is named web_search. Give your tool another name.")
        tools.append(dict(_WEB_SEARCH))
    replaced = {tool.get("name") for tool in native_tools}
    return [*(tool for tool in tools if tool["name"] not in replaced), *map(dict, native_tools)]


def _function_tool(tool: Tool) -> Block:
    description = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **description, "input_schema": tool.parameters}


def _merged(body: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the caller's options into a body. An option replaces a field, and None removes it.

    `output_config` adds to ours, which holds both the effort and the schema.
    """
    merged = {**body, **options}
    if options.get("output_config"):
        merged["output_config"] = {**body.get("output_config", {}), **options["output_config"]}
    return {name: value for name, value in merged.items() if value is not None}
