"""Tools that a front end runs itself. A call to one pauses the turn, and the answer is its result."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentcore._contract.errors import ToolDefinitionError, ToolError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import ToolCall
from agentcore._contract.tools import Tool
from agentcore.errors import ResumeError
from agentcore.types import interrupt

MAX_TOOLS = 64
MAX_CHARACTERS = 100_000
"""For all of a turn's declarations together."""
MAX_DEPTH = 32

_CONTEXT = "agentcore.call"
"""The keyword of the hidden parameter. No schema is likely to name it."""
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


@dataclass(frozen=True, slots=True)
class ClientCall:
    """A call that the client is to run. It is the value of an `Interrupt` in `reply.interrupts`.

    Answer with `Command(resume={interrupt.id: result})`. The result is text, JSON data or a `ToolError`.
    """

    call: ToolCall


class _AskClient:
    """The function of a client's tool."""

    may_ask = True
    """handoffs.py reads this from the function of a tool."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, /, **arguments: Any) -> object:
        context: ToolContext[Any] = arguments.pop(_CONTEXT)
        result = interrupt(ClientCall(ToolCall(id=context.call_id, name=self._name, args=arguments)))
        if isinstance(result, Exception):
            raise ToolError(str(result))
        try:
            json.dumps(result)  # Anything else, such as a Message, could say more than a result may.
        except (TypeError, ValueError, RecursionError):
            raise ResumeError(
                f"The call to {self._name} still waits. Its result is text, JSON data or a ToolError."
            ) from None
        return result


def client_tool(name: str, description: str = "", parameters: Mapping[str, Any] | None = None) -> Tool:
    """Make a tool that the client runs. A call to it pauses the turn with a `ClientCall`.

    Example:
        ChatAgent(model, tools=[client_tool("get_location", "Ask the browser where the user is.")])

    Args:
        name: What the model calls it.
        description: What the model is told of it.
        parameters: The JSON Schema of the arguments, which each call is checked against.
    """
    return Tool(
        _AskClient(name),
        name=name,
        description=description,
        parameters=parameters or {"type": "object", "properties": {}},
        safe_to_repeat=True,  # Here it only asks.
        injected={_CONTEXT: ToolContext},
    )


def unchecked_client_tool(name: str) -> Tool:
    """The tool for a call to what a client has declared. Its schema is not run: a pattern may never end."""
    return client_tool(name, parameters={"type": "object"})


def tools_declared(declarations: object) -> tuple[Tool, ...]:
    """The tools for the `client_tools` option. Raises ValueError for what a client must not declare."""
    if not isinstance(declarations, (list, tuple)):
        raise ValueError('client_tools= takes a list of {"name", "description", "parameters"} dicts.')
    if len(declarations) > MAX_TOOLS:
        raise ValueError(f"A client may declare {MAX_TOOLS} tools, and this one has {len(declarations)}.")
    _check_data(declarations)
    tools: dict[str, Tool] = {}
    for tool in map(_tool_declared, declarations):
        if tools.setdefault(tool.name, tool) is not tool:
            raise ValueError(f"Two of the client's tools are named {tool.name!r}. Give each its own name.")
    return tuple(tools.values())


def name_taken_error(tool: Tool) -> ValueError:
    """The error for a client's tool that is named like one of the agent's."""
    return ValueError(f"The agent has a tool named {tool.name!r}. Give the client's another name.")


def declaration_of(tool: Tool) -> dict[str, Any]:
    """The declaration that `tools_declared` makes this tool from."""
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _tool_declared(declaration: object) -> Tool:
    if not (isinstance(declaration, Mapping) and isinstance(name := declaration.get("name"), str)):
        raise ValueError('Each of the client\'s tools is a dict with a "name".')
    description = declaration.get("description") or ""
    parameters = declaration.get("parameters") or {"properties": {}}
    is_object = isinstance(parameters, Mapping) and parameters.get("type", "object") == "object"
    if not (isinstance(description, str) and is_object):
        raise ValueError(
            f"The client's tool {name[:64]!r} needs a text as its description, "
            "and the JSON Schema of an object as its parameters."
        )
    try:
        return client_tool(name, description, {"type": "object", **parameters})
    except ToolDefinitionError as error:
        raise ValueError(str(error)) from None


def _check_data(declarations: Sequence[object]) -> None:
    """Raise ValueError unless the declarations are JSON within the limits, and refer only to themselves."""
    size = 0
    unvisited: list[tuple[object, int]] = [(each, 0) for each in declarations]
    while unvisited:
        value, depth = unvisited.pop()
        size += 1 + (len(value) if isinstance(value, (str, Mapping, list, tuple)) else 0)
        if size > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise ValueError(
                f"A client's tools may take {MAX_CHARACTERS:,} characters in all, and nest {MAX_DEPTH} deep."
            )
        if isinstance(value, Mapping):
            references = (value.get(keyword) for keyword in _REFERENCES)
            if any(isinstance(each, str) and not each.startswith("#") for each in references):
                raise ValueError('A client\'s schema may refer only to its own parts, as in "#/$defs/City".')
            unvisited += ((each, depth + 1) for pair in value.items() for each in pair)
        elif isinstance(value, (list, tuple)):
            unvisited += ((each, depth + 1) for each in value)
        elif not isinstance(value, (str, int, float, type(None))):
            raise ValueError(f"A client's tools are declared in JSON, which has no {type(value).__name__}.")
