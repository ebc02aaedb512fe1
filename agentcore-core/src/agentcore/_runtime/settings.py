"""A run's config: the graph's defaults, its caller's and the call's own, merged."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentcore._journal.log.labels import ADDRESS_KEYS

Config = Mapping[str, Any]

TASK_KEY = "__task"
"""In a task's `configurable`. With it, a graph that is called on another OS thread finds its caller."""
_OWN_KEYS = (TASK_KEY, *ADDRESS_KEYS)

DEFAULTS: Config = {
    "tags": [],
    "metadata": {},
    "callbacks": None,
    "recursion_limit": 10_007,
    "configurable": {},
}
_STANDARD_KEYS = frozenset({*DEFAULTS, "max_concurrency", "run_id", "run_name"})
_IDENTIFIERS = (
    "thread_id",
    "checkpoint_id",
    "checkpoint_ns",
    "task_id",
    "run_id",
    "assistant_id",
    "graph_id",
)


def merge(base: Config, extra: Config | None) -> Config:
    """`extra` over `base`. A key that is not standard stays on top, and is put in `configurable` too."""
    if not extra:
        return base
    if not isinstance(extra, (dict, Mapping)):
        raise TypeError(
            f"A config is a dict, such as {{'configurable': {{'thread_id': '1'}}}}, not {extra!r}."
        )
    merged = {**base}
    for key, value in extra.items():
        if value is None:
            continue
        if key in ("configurable", "metadata"):
            merged[key] = {**merged.get(key, {}), **value}
        elif key == "tags":
            merged[key] = list(dict.fromkeys((*base.get(key, ()), *value)))
        elif key == "callbacks" and isinstance(value, list) and isinstance(base.get(key), list):
            merged[key] = [*base[key], *(handler for handler in value if handler not in base[key])]
        else:
            merged[key] = value
            if key not in _STANDARD_KEYS:
                merged["configurable"] = {**merged.get("configurable", {}), key: value}
    return merged


def without_address(settings: Config) -> Config:
    """The settings without the running task and any checkpoint. A subgraph has its own place."""
    configurable = settings["configurable"]
    if configurable.keys().isdisjoint(_OWN_KEYS):
        return settings
    kept = {key: value for key, value in configurable.items() if key not in _OWN_KEYS}
    return {**settings, "configurable": kept}


def inherited(around: Config) -> dict[str, Any]:
    """What a graph takes from the config of the langchain-core tool or chain that calls it."""
    return {key: around.get(key) for key in ("tags", "metadata", "configurable")}


def inherited_by_root(around: Config, config: Config | None) -> Config:
    """`inherited`, for a run of its own. It takes nothing of another run's, or of another thread's."""
    if TASK_KEY in around.get("configurable", {}):
        return {}
    names_thread = thread_id_of(merge(DEFAULTS, config)) is not None
    return {**inherited(around), "configurable": None} if names_thread else inherited(around)


def for_children(config: Config, callbacks: Any) -> dict[str, Any]:
    """The config for what runs inside a traced call: with its callbacks, and without its name and id."""
    kept = {key: value for key, value in config.items() if key not in ("run_id", "run_name")}
    return {**kept, "callbacks": callbacks}


def thread_id_of(settings: Config) -> str | None:
    thread_id = settings["configurable"].get("thread_id")
    return None if thread_id is None else str(thread_id)


def require_thread_id(settings: Config) -> str:
    if (thread_id := thread_id_of(settings)) is None:
        raise ValueError(
            "A graph with a checkpointer needs a thread: pass config={'configurable': {'thread_id': '1'}}."
        )
    return thread_id


def identifiers(settings: Config) -> dict[str, Any]:
    """The entries of `configurable` that tasks' metadata repeats, for logs and traces."""
    configurable = settings["configurable"]
    return {key: configurable[key] for key in _IDENTIFIERS if configurable.get(key)}
