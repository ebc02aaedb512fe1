"""The running node's config, stream writer and store, for code that is not handed them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agentcore._runtime.callbacks.detection import running_config
from agentcore._runtime.settings import for_children
from agentcore._runtime.tasks.scope import running_task
from agentcore.runtime import Runtime

if TYPE_CHECKING:
    from agentcore.store.base import BaseStore

__all__ = ["get_config", "get_store", "get_stream_writer"]


def get_config() -> dict[str, Any]:
    """What a node's `config` parameter would get."""
    task = running_task("get_config()")
    config = task.run.machine.config_of(task)
    if task.run.terms.node_runs and (running := running_config()):
        return for_children(config, running.get("callbacks"))
    return config


def get_stream_writer() -> Callable[[Any], None]:
    """A function that sends a chunk to the `custom` stream."""
    return Runtime._of(running_task("get_stream_writer()")).stream_writer


def get_store() -> BaseStore | None:
    """The store that the graph was compiled with."""
    return running_task("get_store()").run.place.store
