"""Finds the agents and graphs that a command line names."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Sequence

from agentcore import ChatAgent, SettingError
from agentcore.commands import load
from agentcore.graph import CompiledStateGraph, StateGraph

from ._served import UNNAMED_GRAPH, Listing, Target
from ._startup_loop import RunToEnd


def load_targets(references: Sequence[str], run: RunToEnd) -> dict[str, Listing]:
    """Load each MODULE:ATTRIBUTE. One that has no name to itself goes by its attribute's."""
    targets = [_load_target(reference, run) for reference in references]
    uses = Counter(target.name for target in targets)
    named: dict[str, Listing] = {}
    for reference, target in zip(references, targets, strict=True):
        has_own_name = target.name != UNNAMED_GRAPH and uses[target.name] == 1
        name = target.name if has_own_name else reference.rpartition(":")[2]
        if name in named:
            raise SettingError(f"Two agents or graphs are called {name!r}. Give each a name= of its own.")
        named[name] = Listing(target)
    return named


def _load_target(reference: str, run: RunToEnd) -> Target:
    """Load an agent or a graph, or call the function that makes one."""
    found = load(reference)
    if inspect.isfunction(found):
        try:
            inspect.signature(found).bind()
        except TypeError:
            raise SettingError(
                f"{reference} takes arguments, and is called once, with none. Give them defaults, "
                "or list it in a langgraph.json, where it gets each run's config."
            ) from None
        found = run(found()) if inspect.iscoroutinefunction(found) else found()
    return as_target(found, reference)


def as_target(found: object, reference: str) -> Target:
    """Compile a builder, and refuse what is then neither an agent nor a graph."""
    if isinstance(found, StateGraph):
        found = found.compile()
    if isinstance(found, (ChatAgent, CompiledStateGraph)):
        return found
    kind = type(found)
    if kind.__module__.startswith("langgraph."):
        raise SettingError(f"{reference} is a {kind.__name__} of LangGraph's. Add the flag --langgraph.")
    raise SettingError(f"{reference} is a {kind.__name__}. Name a ChatAgent or a graph.")
