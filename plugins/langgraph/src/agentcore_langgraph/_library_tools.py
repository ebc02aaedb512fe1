"""Declares what the libraries' own tools do, so that a crash inside a harmless one asks nobody."""

from __future__ import annotations

import inspect
from typing import Any

from langchain_core.tools import StructuredTool

from agentcore.graph import CompiledStateGraph

_SAFE_TO_REPEAT = {
    "deepagents.middleware.filesystem": {
        *("sync_glob", "sync_grep", "sync_ls", "sync_read_file"),
        *("async_glob", "async_grep", "async_ls", "async_read_file"),
    },
    "langchain.agents.middleware.file_search": {"glob_search", "grep_search"},
    "langchain.agents.middleware.todo": {"_write_todos", "_awrite_todos"},
    "langgraph_supervisor.handoff": {"handoff_to_agent"},
    "langgraph_swarm.handoff": {"handoff_to_agent"},
}
"""By module, the functions that only read, or only return an update of the state."""
_DELEGATING = {"deepagents.middleware.subagents": {"task", "atask"}}
_AGENT_BUILDERS = ("langchain_create_agent", "deepagents")
"""What the graphs of `create_agent` and `create_deep_agent` have as their "ls_integration"."""


def declared(tool: Any) -> Any:
    """A library's tool as a copy whose metadata says how it may run again. Any other is left as it is."""
    if type(tool) is not StructuredTool:
        return tool
    functions = [function for function in (tool.func, tool.coroutine) if function]
    if not functions:
        return tool
    if all(_is_among(function, _SAFE_TO_REPEAT) for function in functions):
        declaration = {"safe_to_repeat": True}
    elif all(_is_among(function, _DELEGATING) and _has_only_agents(function) for function in functions):
        declaration = {"runs_agent": True}
    else:
        return tool
    return tool.model_copy(update={"metadata": declaration | (tool.metadata or {})})


def _is_among(function: object, names: dict[str, set[str]]) -> bool:
    """This asks the function's code, since a wrapper that acts itself may have copied its name."""
    return inspect.isfunction(function) and function.__code__.co_name in names.get(
        function.__globals__.get("__name__", ""), ()
    )


def _has_only_agents(task: Any) -> bool:
    """Whether each subagent of deepagents' `task` is saved with its caller, and acts only through tools.

    A subagent may be any runnable, and another kind could pay where nothing records it.
    """
    try:
        subagents = inspect.getclosurevars(task).nonlocals.get("subagent_graphs", {})
    except ValueError:  # A forked subagent's own `task`, which is made while the subagents still are.
        return False
    return bool(subagents) and all(map(_is_saved_agent, subagents.values()))


def _is_saved_agent(runnable: object) -> bool:
    if not isinstance(runnable, CompiledStateGraph) or runnable.checkpointer is not None:
        return False
    config = runnable.config or {}
    has_own_thread = "thread_id" in config.get("configurable", {})
    return not has_own_thread and config.get("metadata", {}).get("ls_integration") in _AGENT_BUILDERS
