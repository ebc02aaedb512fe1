"""The running config, with the private entries through which libraries reach the run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import config as runnable_config

from agentcore import config as core
from agentcore.runtime import Runtime, get_runtime
from agentcore.store.base import BaseStore

CONF = "configurable"
CONFIG_KEY_READ = "__pregel_read"
CONFIG_KEY_RUNTIME = "__pregel_runtime"
CONFIG_KEY_SEND = "__pregel_send"
TAG_HIDDEN = "langsmith:hidden"


def get_config() -> dict[str, Any]:
    """The config of the running node, tool or other runnable. Raises RuntimeError outside of one."""
    config = cast("dict[str, Any]", runnable_config.var_child_runnable_config.get()) or core.get_config()
    return _with_run_entries(config)


def get_store() -> BaseStore | None:
    """The store of the running graph, or that of the Runtime which a library has put in the config."""
    runtime: Runtime[Any] | None = running_runtime() or get_config().get(CONF, {}).get(CONFIG_KEY_RUNTIME)
    if runtime is None:
        raise KeyError(CONFIG_KEY_RUNTIME)  # What langmem takes for "not in a graph".
    return runtime.store


def ensure_config(*configs: Mapping[str, Any] | None) -> dict[str, Any]:
    """The running config with these over it, and with every standard key."""
    given = [cast("runnable_config.RunnableConfig", config) for config in configs if config]
    merged = runnable_config.merge_configs(runnable_config.ensure_config(), *given)
    return _with_run_entries(dict(runnable_config.ensure_config(merged)))


def patch_configurable(config: Mapping[str, Any] | None, patch: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the config with more entries in its `configurable`."""
    config = config or {}
    return {**config, CONF: {**config.get(CONF, {}), **patch}}


def running_runtime() -> Runtime[Any] | None:
    """The running node's Runtime, or None outside a graph."""
    try:
        return get_runtime()
    except RuntimeError:
        return None


def runtime_for(config: Mapping[str, Any] | None) -> Runtime[Any]:
    """The running node's Runtime. Outside a graph it is the one in the config, or else an empty one."""
    return running_runtime() or (config or {}).get(CONF, {}).get(CONFIG_KEY_RUNTIME) or Runtime()


def _with_run_entries(config: dict[str, Any]) -> dict[str, Any]:
    if (runtime := running_runtime()) is None:
        return config
    entries = {CONFIG_KEY_READ: _read, CONFIG_KEY_RUNTIME: runtime, CONFIG_KEY_SEND: _send}
    return patch_configurable(config, entries)


def _read(key: str, fresh: bool = False) -> Any:
    """One key of the state, with the task's own writes."""
    if not (isinstance(key, str) and fresh):
        raise NotImplementedError("AgentCore reads one key with fresh=True. Take the rest from the state.")
    return get_runtime().read(key)


def _send(writes: Sequence[tuple[str, Any]]) -> None:
    runtime: Runtime[Any] = get_runtime()
    for key, value in writes:
        runtime.write({key: value})
