"""Build a graph of nodes over a shared state, compile it, and run it."""

from agentcore.constants import END, START
from agentcore.graph.message import MessagesState, add_messages
from agentcore.graph.state import CompiledStateGraph, StateGraph
from agentcore.runtime import Runtime as RuntimeContext
from agentcore.types import Command, Send

__all__ = [
    "END",
    "START",
    "Command",
    "CompiledStateGraph",
    "MessagesState",
    "RuntimeContext",
    "Send",
    "StateGraph",
    "add_messages",
]
