"""Gets a reply from the engine: as free text, as calls that it must make, or as a call or else JSON.

The engine constrains a call once the model starts one, and any reply to one schema. It neither forces a
call nor lets one past a schema, so those are built here. All ways share a prompt, and so its cache.
"""

import json
import secrets
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, TypeAlias

from agentcore import Chunk, CutShortError, Incomplete, ToolCall

from ._schemas import for_grammar

Body: TypeAlias = dict[str, Any]
Send: TypeAlias = Callable[[Body], Generator[Chunk, None, None]]

_MAX_FORCED_CALLS = 8  # A small model, once it lists calls, may never stop.
_MAX_PREAMBLE = 200  # Characters of "Let me look that up", past which no call is expected.


def constrained_reply(body: Body, send: Send, name: str) -> Iterator[Chunk]:
    """The reply to a Chat Completions request, which keeps to its tool choice and its schemas."""
    choice = body.pop("tool_choice", "auto")
    if choice == "none":
        body.pop("tools", None)  # A model that saw them would write its call out as text.
    tools = [tool["function"] for tool in body.get("tools", ())]
    for tool, parameters in zip(tools, for_grammar([tool["parameters"] for tool in tools]), strict=True):
        tool["parameters"] = parameters
        tool.pop("strict", None)  # It would only lengthen the prompt.
    if output := body.pop("response_format", None):
        schema = output["json_schema"]["schema"]
        body["messages"] = _with_instruction(body["messages"], schema, has_tools=bool(tools))
        output = _response_format(*for_grammar([schema]))

    if tools and choice != "auto":
        allowed = [
            tool for tool in tools if choice == "required" or tool["name"] == choice["function"]["name"]
        ]
        calls = _calls_schema(allowed, _MAX_FORCED_CALLS if body.get("parallel_tool_calls") else 1)
        return _as_calls(send({**body, "response_format": _response_format(calls)}), name)
    if tools and output:
        return _calls_or_else(send(body), lambda: send({**body, "response_format": output}))
    return send({**body, "response_format": output} if output else body)


def _response_format(schema: Body) -> Body:
    return {"type": "json_schema", "json_schema": {"schema": schema}}


def _with_instruction(messages: list[Body], schema: Body, *, has_tools: bool) -> list[Body]:
    """Add the schema to the system message. A grammar shapes a reply, but only a prompt can explain it."""
    lead = "Unless you call a tool, answer" if has_tools else "Answer"
    text = f"{lead} with JSON that fits this schema: {json.dumps(schema, ensure_ascii=False)}"
    if messages and messages[0]["role"] == "system" and isinstance(messages[0]["content"], str):
        system, *messages = messages
        text = f"{system['content']}\n\n{text}"
    return [{"role": "system", "content": text}, *messages]


def _calls_schema(tools: list[Body], max_calls: int) -> Body:
    """The schema of a JSON list of calls to these tools."""
    calls = [
        {
            "type": "object",
            "properties": {
                "name": {"const": tool["name"]},
                "arguments": {"type": "object", **tool["parameters"]},
            },
            "required": ["name", "arguments"],
        }
        for tool in tools
    ]
    definitions = {
        name: schema for tool in tools for name, schema in tool["parameters"].get("$defs", {}).items()
    }
    return {
        "type": "array",
        "items": {"anyOf": calls},
        "minItems": 1,
        "maxItems": max_calls,
        "$defs": definitions,
    }


def _as_calls(chunks: Generator[Chunk, None, None], name: str) -> Iterator[Chunk]:
    """Read a reply's text as the list that `_calls_schema` describes, and yield its calls."""
    text = []
    with closing(chunks):
        for chunk in chunks:
            if isinstance(chunk, str):
                text.append(chunk)
                yield ""
            elif not isinstance(chunk, Incomplete):  # The list's own end shows whether it is whole.
                yield chunk
    try:
        calls = [(call["name"], json.dumps(call["arguments"])) for call in json.loads("".join(text))]
    except (KeyError, TypeError, ValueError):
        raise CutShortError(
            f"{name} met its token limit or a stop text inside a tool call, which did not run. "
            "Raise max_tokens, or give the tool's strings and lists a maximum length."
        ) from None
    for tool, arguments in calls:
        yield ToolCall.from_json(arguments, id=f"call_{secrets.token_hex(12)}", name=tool)


def _calls_or_else(
    chunks: Generator[Chunk, None, None], answer: Callable[[], Iterator[Chunk]]
) -> Iterator[Chunk]:
    """Let the model call tools in its own way. If it starts to answer, start again under the schema."""
    preamble = ""
    has_called = False
    with closing(chunks):
        for chunk in chunks:
            if isinstance(chunk, str):
                preamble += chunk
                if len(preamble) > _MAX_PREAMBLE or preamble.lstrip().startswith(("{", "[", "```")):
                    break
                yield ""
            elif not isinstance(chunk, Incomplete):
                if isinstance(chunk, ToolCall) and not has_called:
                    has_called = True
                    yield preamble
                yield chunk
    if not has_called:
        yield from answer()
