"""The base of every checkpointer."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from agentcore._journal import descriptions
from agentcore._journal.entries import Outcome
from agentcore._journal.history import Saved, Trail
from agentcore._journal.log import Log
from agentcore._journal.records import FORMAT_VERSION, Record, Scalar, ThreadInfo
from agentcore._journal.storage import Storage

__all__ = ["BaseCheckpointSaver", "CheckpointTuple", "Record", "Scalar", "ThreadInfo"]

Config = Mapping[str, Any]


class CheckpointTuple(NamedTuple):
    """A checkpoint as it is stored, read without its graph."""

    config: dict[str, Any]
    checkpoint: dict[str, Any]
    """`v`, `id`, `ts`, and `channel_values`: each key that has been written."""
    metadata: dict[str, Any]
    parent_config: dict[str, Any] | None = None
    pending_writes: builtins.list[tuple[str, str, Any]] | None = None
    """The node, key and value of each write that the next step's finished tasks made."""


class BaseCheckpointSaver(Storage):
    """Keeps threads' journals, for sync and async graphs alike.

    A subclass implements the methods that store and fetch records, and gets the reading ones below.
    """

    def get_tuple(self, config: Config) -> CheckpointTuple | None:
        """The checkpoint that `config` names, or its thread's newest."""
        place = {"checkpoint_ns": "", **config["configurable"]}
        return next(self.list({"configurable": place}, limit=1), None)

    def get(self, config: Config) -> dict[str, Any] | None:
        """The `checkpoint` of `get_tuple`."""
        found = self.get_tuple(config)
        return found.checkpoint if found else None

    def list(
        self,
        config: Config | None,
        *,
        filter: Config | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Checkpoints, newest first in each namespace: of one thread, or with None of all."""
        place = config["configurable"] if config else {}
        threads = (
            [str(place["thread_id"])] if "thread_id" in place else [info.id for info in self.find_threads()]
        )
        checkpoints = (
            saved
            for thread in threads
            for namespace in self._namespaces(thread, place.get("checkpoint_ns"))
            for saved in Trail(self, thread, namespace)
        )
        return map(_as_tuple, descriptions.select(checkpoints, config, filter, before, limit))

    def delete_thread(self, thread_id: str) -> None:
        """Forget a thread, with its subgraphs. Raises ThreadBusyError while a run writes it."""
        log = Log(self, str(thread_id), reads_head=False)
        try:
            self.replace_records(log.thread, ())
            self._images.clear()
        finally:
            log.close()

    async def aget_tuple(self, config: Config) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aget(self, config: Config) -> dict[str, Any] | None:
        return self.get(config)

    async def alist(self, config: Config | None, **query: Any) -> AsyncIterator[CheckpointTuple]:
        for found in self.list(config, **query):
            yield found

    async def adelete_thread(self, thread_id: str) -> None:
        self.delete_thread(thread_id)

    def put(self, *arguments: object, **keywords: object) -> NoReturn:
        """LangGraph's write protocol, which a journal does not have."""
        raise NotImplementedError(
            "Only a graph writes to a journal: use graph.update_state. To write a checkpointer, implement "
            "append_records and the other abstract methods of BaseCheckpointSaver."
        )

    put_writes = aput = aput_writes = get_next_version = put

    def _namespaces(self, thread: str, only: str | None) -> builtins.list[str]:
        return (
            [only] if only is not None else [*{record.namespace: 0 for record in self.read_records(thread)}]
        )


def _as_tuple(saved: Saved) -> CheckpointTuple:
    done = (task for task in saved.settled_tasks().values() if task.status == "done")
    return CheckpointTuple(
        descriptions.config_of(saved),
        {
            "v": FORMAT_VERSION,
            "id": saved.id,
            "ts": descriptions.time_of(saved),
            "channel_values": saved.image().values(),
        },
        descriptions.metadata_of(saved),
        descriptions.parent_config_of(saved),
        [(task.node, key, value) for task in done for key, value in Outcome(*task.detail).writes],
    )
