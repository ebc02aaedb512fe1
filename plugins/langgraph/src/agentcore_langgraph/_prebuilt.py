"""The core's prebuilt parts, with the private names that langgraph-supervisor and its kin use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from agentcore import Toolset, prebuilt
from agentcore.graph import CompiledStateGraph, add_messages
from agentcore.managed import RemainingSteps
from agentcore.prebuilt.chat_agent_executor import AgentState
from agentcore.runtime import Runtime
from agentcore_langgraph._builders import respelled
from agentcore_langgraph._config import runtime_for
from agentcore_langgraph._library_tools import declared


class ToolNode(prebuilt.ToolNode):
    """The core's `ToolNode`, but of two tools with one name the later is kept.

    That is how a program replaces a middleware's tool. Nodes of `create_react_agent` are instances too.
    """

    def __init__(self, tools: Any, **keywords: Any) -> None:
        if not isinstance(tools, Toolset):
            tools = {_name_of(tool): declared(tool) for tool in tools}.values()
        super().__init__(tools, **keywords)
        self._handle_tool_errors = keywords.get("handle_tool_errors", prebuilt.tool_node.ToolInvocationError)

    def invoke(self, input: Any, config: Any = None, *, runtime: Runtime[Any] | None = None) -> Any:
        """Run the calls. Outside a graph, the config may bring the runtime."""
        return super().invoke(input, config, runtime=runtime or runtime_for(config))

    async def ainvoke(self, input: Any, config: Any = None, *, runtime: Runtime[Any] | None = None) -> Any:
        """`invoke` for asyncio."""
        return await super().ainvoke(input, config, runtime=runtime or runtime_for(config))

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return True if cls is ToolNode and other is prebuilt.ToolNode else NotImplemented


def _name_of(tool: Any) -> object:
    """A tool's name, or for a toolset or a spec something that no other entry has."""
    name = getattr(tool, "name", None) or getattr(tool, "__name__", None)
    return id(tool) if name is None or isinstance(tool, Toolset) else name


class AgentStateWithStructuredResponse(AgentState):
    """The state of an agent that has a `response_format`."""

    structured_response: Any


class AgentStatePydantic(BaseModel):
    """`AgentState` as a pydantic model."""

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: RemainingSteps = 25


class AgentStateWithStructuredResponsePydantic(AgentStatePydantic):
    """`AgentStateWithStructuredResponse` as a pydantic model."""

    structured_response: Any = None


def create_react_agent(*arguments: Any, **keywords: Any) -> CompiledStateGraph:
    """The core's `create_react_agent`. `config_schema=` works too, and langchain resolves a model's name."""
    keywords = dict(zip(("model", "tools"), arguments, strict=False), **keywords)
    if isinstance(name := keywords.get("model"), str):
        from langchain.chat_models import init_chat_model

        keywords["model"] = init_chat_model(name)
    return prebuilt.create_react_agent(**respelled(keywords, config_schema="context_schema"))


def _should_bind_tools(model: Any, tools: Sequence[Any], num_builtin: int = 0) -> bool:
    """Whether a model, or a chain with one, has no tools yet. `create_react_agent` checks those it has."""
    steps = getattr(model, "steps", [model])
    return not any("tools" in getattr(step, "kwargs", {}) for step in steps)
