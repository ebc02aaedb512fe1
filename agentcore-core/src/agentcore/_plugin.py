"""Registers the core's own specs, as any plugin would: "memory:", "sqlite:PATH", "mock:" and "log:"."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcore import Registry, SettingError, hookimpl

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from agentcore import Invocation, Model, ModelSettings, Observer
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore, IndexConfig, TTLConfig


def _memory_checkpointer(argument: str) -> BaseCheckpointSaver:
    from agentcore.checkpoint.memory import InMemorySaver

    return InMemorySaver()


def _sqlite_checkpointer(path: str) -> BaseCheckpointSaver:
    from agentcore.checkpoint.sqlite import SqliteSaver

    return SqliteSaver(_required_path(path))


def _memory_store(argument: str, *, index: IndexConfig | None = None) -> BaseStore:
    from agentcore.store.memory import InMemoryStore

    return InMemoryStore(index=index)


def _sqlite_store(path: str, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None) -> BaseStore:
    from agentcore.store.sqlite import SqliteStore

    return SqliteStore(_required_path(path), index=index, ttl=ttl)


def _required_path(path: str) -> str:
    if not path:
        raise SettingError("The spec 'sqlite:' needs a file, as in 'sqlite:chats.db'.")
    return path


def _mock_model(path: str, *, delay: float = 0.0, **settings: Unpack[ModelSettings]) -> Model:
    """Build the model of the spec "mock:", or of "mock:FILE" with its replies in a JSON file."""
    from agentcore.testing import MockModel

    if not path:
        return MockModel(delay=delay, **settings)
    from agentcore.testing._mock_files import read_replies

    return MockModel(read_replies(path), delay=delay, **settings)


def _log_observer() -> Observer:
    return _log_invocation


def _log_invocation(invocation: Invocation) -> None:
    """Log an invocation's name, ids and duration.

    Messages and the texts of errors are left out, since they may hold personal data or a key.
    """
    import logging

    ids = {"invocation_id": invocation.id, "parent_id": invocation.parent_id, "thread_id": invocation.thread}
    fields = {"stage": invocation.stage, **ids}
    outcome = invocation.status
    if invocation.error is not None:
        outcome += f" with {type(invocation.error).__name__}"
    if invocation.ended_ns is not None:
        outcome += f" after {(invocation.ended_ns - invocation.started_ns) / 1e6:.1f} ms"
    level = logging.WARNING if invocation.status == "failed" else logging.INFO
    shown = " ".join(f"{key}={value!r}" for key, value in fields.items())
    logging.getLogger("agentcore").log(level, "%r %s: %s", invocation.name, outcome, shown, extra=fields)


@hookimpl
def register(registry: Registry) -> None:
    """Add the core's checkpointers, stores, mock model and log observer."""
    registry.checkpointers.add("memory", _memory_checkpointer)
    registry.checkpointers.add("sqlite", _sqlite_checkpointer)
    registry.stores.add("memory", _memory_store)
    registry.stores.add("sqlite", _sqlite_store)
    registry.models.add("mock", _mock_model)
    registry.observers.add("log", _log_observer)
