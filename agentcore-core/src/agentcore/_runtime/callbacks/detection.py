"""Notices that a call has langchain-core callbacks to tell, without importing anything.

Every call of a graph asks, so this only looks where a handler or a tracer would be. `graph_trace.new_trace`
has the last word.
"""

from __future__ import annotations

import os
from sys import modules
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.settings import Config

_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


def may_be_traced(graph: Executable, config: Config | None) -> bool:
    """False if no callback can want to hear of this call."""
    is_switched_on = graph._is_tracing_switched_on
    if is_switched_on is None:  # Not when it is compiled: programs often load their `.env` after that.
        is_switched_on = graph._is_tracing_switched_on = any(os.getenv(name) == "true" for name in _SWITCHES)
    if not (is_switched_on or "langchain_core" in modules or "langsmith" in modules):
        return False
    if (config and _has_handlers(config)) or (graph.config and _has_handlers(graph.config)):
        return True
    if (running := running_config()) and _has_handlers(running):
        return True
    return graph._is_traced_unasked and (is_switched_on or _is_traced_by_context())


def running_config() -> dict[str, Any] | None:
    """The config of the node, tool or chain that the caller is in."""
    module = modules.get("langchain_core.runnables.config")
    variable = getattr(module, "var_child_runnable_config", None) if module else None
    return variable.get() if variable else None


def _has_handlers(config: Config) -> bool:
    """Whether its list or manager has a handler besides those that a run adds for itself."""
    callbacks = config.get("callbacks") if isinstance(config, dict) else None
    if callbacks is None or not (handlers := getattr(callbacks, "handlers", callbacks)):
        return False
    return not all(map(is_own, handlers))


def is_own(handler: object) -> bool:
    """Whether it is one of the handlers by which a run hears of its nodes' models and tools."""
    return type(handler).__module__.startswith("agentcore._runtime.")


def _is_traced_by_context() -> bool:
    """Whether a block such as `tracing_context` or `collect_runs`, or a global setting, has a handler.

    The public way to ask takes longer than a small graph's whole run.
    """
    try:
        if (langsmith := modules.get("langsmith._internal._context")) and (
            langsmith._TRACING_ENABLED.get()
            or langsmith._PARENT_RUN_TREE_REF.get()
            or langsmith._GLOBAL_TRACING_ENABLED
        ):
            return True
        if tracers := modules.get("langchain_core.tracers.context"):
            if tracers.tracing_v2_callback_var.get():
                return True
            for variable, _, _, switch in tracers._configure_hooks:
                if variable.get() is not None or (switch and switch in os.environ):
                    return True
        return bool((settings := modules.get("langchain_core.globals")) and settings._debug)
    except AttributeError:  # Another version, which keeps them elsewhere.
        return True
