"""Registers the checkpointer specs "memory:" and "sqlite:PATH", as any plugin would."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcore import Registry, SettingError, hookimpl

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver


def _memory(argument: str) -> BaseCheckpointSaver:
    from agentcore.checkpoint.memory import InMemorySaver

    return InMemorySaver()


def _sqlite(path: str) -> BaseCheckpointSaver:
    from agentcore.checkpoint.sqlite import SqliteSaver

    if not path:
        raise SettingError("The sqlite checkpointer needs a file, as in 'sqlite:chats.db'.")
    return SqliteSaver(path)


@hookimpl
def register(registry: Registry) -> None:
    registry.checkpointers.add("memory", _memory)
    registry.checkpointers.add("sqlite", _sqlite)
