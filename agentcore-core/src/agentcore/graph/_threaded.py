"""Reading and editing a compiled graph's threads."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._concurrency.bridges import wait_for
from agentcore._runtime.blueprint import Executable
from agentcore._runtime.drivers import blocking
from agentcore._runtime.settings import Config

if TYPE_CHECKING:
    from agentcore._types.snapshots import Replay, StateSnapshot
    from agentcore.store.base import BaseStore


class Threaded(Executable):
    """The journal's code is imported when one of these first needs it."""

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """A thread as it stands, or at the checkpoint that `config` names. An unknown thread is empty."""
        from agentcore._runtime.threads import inspection

        return inspection.get_state(inspection.Address(self, config), subgraphs=subgraphs)

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Config | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """A thread's checkpoints on all of its branches, newest first. `filter` matches their metadata."""
        from agentcore._runtime.threads import inspection

        return inspection.get_history(inspection.Address(self, config), filter, before, limit)

    def update_state(self, config: Config, values: Any, as_node: str | None = None) -> dict[str, Any]:
        """Save a checkpoint as if `as_node` had returned `values`, and return its config.

        By default that is the node that ran last. Its edges and routers decide afresh what is next. Editing
        an older checkpoint forks the thread.
        """
        return self.bulk_update_state(config, [[(values, as_node)]])

    def bulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[Sequence[Any]]]
    ) -> dict[str, Any]:
        """`update_state` for several steps, each a list of `(values, as_node)` that commit together."""
        from agentcore._runtime.threads import editing

        for updates in editing.checked(supersteps):
            blocking.complete(run := editing.open_edit(self, config, updates))
            config = editing.config_after(run)
        return dict(config)

    def replay(self, config: Config, *, context: Any = None, store: BaseStore | None = None) -> Replay:
        """Run a thread's recorded steps again with today's code, up to the first that comes out differently.

        Effects give their recorded results, and nothing is saved. What nodes do outside effects does happen
        again, so they get no store unless one is passed.
        """
        return wait_for(self.areplay(config, context=context, store=store))

    async def areplay(self, config: Config, *, context: Any = None, store: BaseStore | None = None) -> Replay:
        """`replay` for asyncio."""
        from agentcore._runtime.threads import inspection, replaying

        return await replaying.replay(inspection.Address(self, config), context, store)

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """`get_state` for asyncio."""
        return self.get_state(config, subgraphs=subgraphs)

    async def aget_state_history(
        self,
        config: Config,
        *,
        filter: Config | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """`get_state_history` for asyncio."""
        for snapshot in self.get_state_history(config, filter=filter, before=before, limit=limit):
            yield snapshot

    async def aupdate_state(self, config: Config, values: Any, as_node: str | None = None) -> dict[str, Any]:
        """`update_state` for asyncio."""
        return await self.abulk_update_state(config, [[(values, as_node)]])

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[Sequence[Any]]]
    ) -> dict[str, Any]:
        """`bulk_update_state` for asyncio."""
        from agentcore._runtime.drivers import asynchronous
        from agentcore._runtime.threads import editing

        for updates in editing.checked(supersteps):
            await asynchronous.complete(run := editing.open_edit(self, config, updates))
            config = editing.config_after(run)
        return dict(config)
