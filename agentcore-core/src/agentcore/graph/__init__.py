"""Build a graph of nodes over a shared state, compile it, and run it."""

from typing import TYPE_CHECKING

from agentcore.constants import END, START
from agentcore.graph.state import StateGraph

if TYPE_CHECKING:
    from agentcore._knowledge.rules import (
        IntelligenceRouter,
        IntelligenceRule,
        IntelligenceSubscription,
        KnowledgeSubscription,
    )
    from agentcore.graph._extensions.handlers import GraphModels, GraphTools
    from agentcore.graph.message import MessagesState, add_messages
    from agentcore.graph.state import CompiledStateGraph
    from agentcore.runtime import Runtime as RuntimeContext
    from agentcore.types import Command, Send

__all__ = [
    "END",
    "START",
    "Command",
    "CompiledStateGraph",
    "GraphModels",
    "GraphTools",
    "IntelligenceRouter",
    "IntelligenceRule",
    "IntelligenceSubscription",
    "KnowledgeSubscription",
    "MessagesState",
    "RuntimeContext",
    "Send",
    "StateGraph",
    "add_messages",
]

_HOMES = {
    "Command": "agentcore.types",
    "Send": "agentcore.types",
    "CompiledStateGraph": "agentcore.graph.state",
    "GraphModels": "agentcore.graph._extensions.handlers",
    "GraphTools": "agentcore.graph._extensions.handlers",
    "MessagesState": "agentcore.graph.message",
    "add_messages": "agentcore.graph.message",
    "RuntimeContext": "agentcore.runtime",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """All but the builder is imported when first used."""
        from importlib import import_module

        if name == "message":
            return import_module("agentcore.graph.message")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = import_module(_HOMES.get(name, "agentcore._knowledge.rules"))
        value = globals()[name] = getattr(home, "Runtime" if name == "RuntimeContext" else name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
