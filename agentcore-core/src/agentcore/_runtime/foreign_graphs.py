"""Refuses a graph that LangGraph itself has built as a part of a checkpointed one.

Our journal gets none of its steps, so after a pause or a crash it would start again, and its own pauses would
reach nobody. LangGraph is never imported for this: a program that has such a graph has done that already.
"""

from __future__ import annotations

import sys
from typing import Any

from agentcore._runtime.executable import Executable


def foreign_graph_type() -> type[Any] | None:
    """The base class of LangGraph's graphs, if the program has imported it."""
    found = getattr(sys.modules.get("langgraph.pregel"), "Pregel", None)
    # The name may lead to our own class, in a program that has aliased the package.
    return found if isinstance(found, type) and not issubclass(found, Executable) else None


def refusal(node: str) -> TypeError:
    return TypeError(
        f"Node {node!r} runs a graph that was built with LangGraph, whose steps this checkpointer cannot "
        "save: after a pause or a crash it would repeat its work, and its own pauses would be lost. Build it "
        "with agentcore.graph. Or call it inside an effect, and handle its pauses yourself: "
        f"runtime.effect({node!r}, lambda: graph.invoke(state))."
    )
