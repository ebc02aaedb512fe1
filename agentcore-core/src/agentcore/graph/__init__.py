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

_MODULE_OF = {
    "Command": "agentcore.types",
    "CompiledStateGraph": "agentcore.graph.state",
    "GraphModels": "agentcore.graph._extensions.handlers",
    "GraphTools": "agentcore.graph._extensions.handlers",
    "IntelligenceRouter": "agentcore._knowledge.rules",
    "IntelligenceRule": "agentcore._knowledge.rules",
    "IntelligenceSubscription": "agentcore._knowledge.rules",
    "KnowledgeSubscription": "agentcore._knowledge.rules",
    "MessagesState": "agentcore.graph.message",
    "RuntimeContext": "agentcore.runtime",
    "Send": "agentcore.types",
    "add_messages": "agentcore.graph.message",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import an export when it is first used, so that the builder alone loads quickly."""
        from importlib import import_module

        if name == "message":
            return import_module("agentcore.graph.message")
        if name not in _MODULE_OF:
            from agentcore._types.old_spellings import refuse_name

            refuse_name(__name__, name)
        module = import_module(_MODULE_OF[name])
        value = getattr(module, "Runtime" if name == "RuntimeContext" else name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
