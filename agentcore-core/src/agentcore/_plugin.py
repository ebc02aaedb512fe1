"""Registers the specs "memory:" and "sqlite:PATH" of checkpointers and stores, as any plugin would."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcore import Registry, SettingError, hookimpl

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore


def _memory(argument: str) -> BaseCheckpointSaver:
    from agentcore.checkpoint.memory import InMemorySaver

    return InMemorySaver()


def _sqlite(path: str) -> BaseCheckpointSaver:
    from agentcore.checkpoint.sqlite import SqliteSaver

    return SqliteSaver(_required(path))


def _memory_store(argument: str) -> BaseStore:
    from agentcore.store.memory import InMemoryStore

    return InMemoryStore()


def _sqlite_store(path: str) -> BaseStore:
    from agentcore.store.sqlite import SqliteStore

    return SqliteStore(_required(path))


def _required(path: str) -> str:
    if not path:
        raise SettingError("The spec 'sqlite:' needs a file, as in 'sqlite:chats.db'.")
    return path


@hookimpl
def register(registry: Registry) -> None:
    registry.checkpointers.add("memory", _memory)
    registry.checkpointers.add("sqlite", _sqlite)
    registry.stores.add("memory", _memory_store)
    registry.stores.add("sqlite", _sqlite_store)
