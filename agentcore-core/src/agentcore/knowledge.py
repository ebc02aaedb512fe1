"""Memory with structure, in a graph's state: rules and subscriptions over it, and tools for an agent."""

from __future__ import annotations

import re
from typing import Any

from agentcore._contract.errors import ToolError
from agentcore._contract.tools import tool
from agentcore._contract.toolsets import Toolset
from agentcore._knowledge.intelligence import Intelligence
from agentcore._knowledge.rules import (
    IntelligenceRouter,
    IntelligenceRule,
    IntelligenceSubscription,
    KnowledgeSubscription,
)
from agentcore._knowledge.triples import KnowledgeGraph
from agentcore.runtime import get_runtime

__all__ = [
    "Intelligence",
    "IntelligenceRouter",
    "IntelligenceRule",
    "IntelligenceSubscription",
    "KnowledgeGraph",
    "KnowledgeSubscription",
    "memory_tools",
]


def memory_tools(*, scope: str = "agent", limit: int = 10) -> Toolset:
    """The tools `remember` and `recall`, with which an agent keeps facts among its thread's memories.

    `recall` gives first the facts that share the most words with its query, and then the most important. An
    agent without a thread, or one that runs as a node or a tool, keeps them only for that call.

    Args:
        scope: The scope of the memories that the tools write and read.
        limit: The most facts that `recall` gives.
    """
    prefix = f"{scope}:"  # So that the model cannot overwrite a memory of the application's.

    def remember(name: str, fact: str, importance: float = 0.5) -> str:
        """Keep a fact for later in this conversation.

        Args:
            name: A short name for the fact. Using a name again replaces its fact.
            fact: What to remember.
            importance: From 0 to 1.
        """
        try:
            get_runtime().intelligence.remember(
                prefix + name, layer="semantic", scope=scope, content=fact, importance=importance
            )
        except ValueError as error:
            raise ToolError(str(error)) from None
        return f"Remembered {name}."

    def recall(about: str = "") -> dict[str, Any]:
        """Look up remembered facts, the most relevant first.

        Args:
            about: Words to look for. Leave it empty for the most important facts.
        """
        words = _words(about)
        found = get_runtime().intelligence.recall(scope=scope, limit=None if words else limit)["memories"]
        facts = [(memory["key"].removeprefix(prefix), memory["content"]) for memory in found]

        def relevance(fact: tuple[str, Any]) -> int:
            name, content = fact
            return len(words & _words(f"{name} {content}"))

        facts.sort(key=relevance, reverse=True)
        return dict(facts[:limit])

    return Toolset(tool(each, safe_to_repeat=True) for each in (remember, recall))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))
