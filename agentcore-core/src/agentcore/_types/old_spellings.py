"""Refuses the spellings that LangGraph has deprecated, with what to write and where they still work."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn

USE_THE_PLUGIN = (
    "To run a LangGraph program unchanged, use agentcore-langgraph: see docs/recipes/move-from-langgraph.md."
)

_KEYWORDS = {
    "config_schema": "context_schema",
    "input": "input_schema",
    "output": "output_schema",
    "retry": "retry_policy",
}
_NAMES = {
    "agentcore.constants.Interrupt": "Import it from agentcore.types.",
    "agentcore.constants.Send": "Import it from agentcore.types.",
    "agentcore.errors.NodeInterrupt": "Call agentcore.types.interrupt().",
    "agentcore.graph.MessageGraph": "Use StateGraph(MessagesState).",
}


def refuse_keywords(function: str, unknown: Mapping[str, object]) -> NoReturn:
    """Raise the TypeError for keywords that a function lacks."""
    keyword = next(iter(unknown))
    message = f"{function}() got an unexpected keyword argument {keyword!r}."
    if keyword in _KEYWORDS:
        message += f" Write {_KEYWORDS[keyword]}=. {USE_THE_PLUGIN}"
    raise TypeError(message)


def refuse_name(module: str, name: str) -> NoReturn:
    """Raise the error for a name that a module lacks. An import shows the text of an ImportError only."""
    if advice := _NAMES.get(f"{module}.{name}"):
        raise ImportError(f"{module} has no {name}. {advice} {USE_THE_PLUGIN}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
