"""Build a graph of nodes over a shared state, compile it, and run it."""

from typing import TYPE_CHECKING

from agentcore.constants import END, START
from agentcore.graph.message import MessagesState, add_messages
from agentcore.graph.state import CompiledStateGraph, StateGraph
from agentcore.runtime import Runtime as RuntimeContext
from agentcore.types import Command, Send

if TYPE_CHECKING:
    from agentcore._knowledge.rules import (
        IntelligenceRouter,
        IntelligenceRule,
        IntelligenceSubscription,
        KnowledgeSubscription,
    )

__all__ = [
    "END",
    "START",
    "Command",
    "CompiledStateGraph",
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

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Rules and subscriptions are imported when first used."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from agentcore._knowledge import rules

        return getattr(rules, name)
