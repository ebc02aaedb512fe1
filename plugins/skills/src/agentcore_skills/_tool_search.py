"""A toolset whose tools the model finds by searching, instead of reading them all in each request."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from agentcore import Registry, Tool, ToolContext, ToolError, Toolset, default_registry

_RESULTS = 5


def tool_search(
    tools: Iterable[str | Tool | Toolset | Callable[..., Any]] | str,
    *,
    show: Sequence[str] = (),
    registry: Registry = default_registry,
) -> Toolset:
    """Defer these tools, and give the model `search_tools` to find them with.

    The search reads names, descriptions and parameters, and a context window keeps its latest result.
    Providers do not hold the model to a found tool's schema, but the arguments are still checked. A tool that
    middleware takes out of the request is neither found nor run.

    Example:
        agent = ChatAgent(model, tools=[tool_search(["mcp:https://crm.example/mcp", refund])])

    Args:
        tools: Typed functions, tools, toolsets and specs.
        show: The names of those that the model sees without a search.
        registry: Where specs are resolved.

    Raises:
        ToolDefinitionError: A tool cannot be made, two have one name, or `show` names none of them.
    """
    items = [tools] if isinstance(tools, (str, Toolset)) else tools
    given = Toolset(registry.tools.build(each) if isinstance(each, str) else each for each in items)
    searched = given.override(deferred=True)
    if show:
        searched = searched.override(*([show] if isinstance(show, str) else show), deferred=False)
    topics = ", ".join(searched.filter(lambda each: each.deferred).topics())
    instructions = (
        f"You have more tools than you can see. Find them with search_tools. Some topics: {topics}."
    )
    return Toolset([_SEARCH, searched], instructions=instructions if topics else ())


def _search(query: str, call: ToolContext[Any]) -> str:
    tools = Toolset(call.deferred_tools)
    found = tools.search(query, _RESULTS)
    if not found:
        advice = f" Try other words, such as: {', '.join(tools.topics())}." if tools else ""
        raise ToolError(f"None of the {len(tools)} tools matches.{advice}")
    call.keep_result("found tools")
    return "\n".join(["Call one of these with call_tool, or search again.", *map(_definition, found)])


def _definition(tool: Tool) -> str:
    described = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return json.dumps(described, ensure_ascii=False, separators=(",", ":"))


# One tool for all such toolsets, so that an agent may have several.
_SEARCH = Tool(
    _search,
    name="search_tools",
    description="Find more tools, with their parameters. Search before you say that you cannot help.",
    parameters={
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "A few keywords for one task, or the names of tools."}
        },
        "required": ["query"],
    },
    injected={"call": ToolContext},
    safe_to_repeat=True,
)
