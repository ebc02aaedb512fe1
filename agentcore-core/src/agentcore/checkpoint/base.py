"""The base of every checkpointer."""

from __future__ import annotations

import builtins
import os
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from agentcore._journal.log import descriptions, usage_logs
from agentcore._journal.log.async_writer import lock_log
from agentcore._journal.log.entries import Outcome
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.inboxes import delete_inbox, thread_of_inbox
from agentcore._journal.log.labels import USER_LABEL
from agentcore._journal.log.queues import iterate_off_loop, off_loop
from agentcore._journal.log.records import FORMAT_VERSION, Record, Scalar, ThreadInfo, is_usage_log
from agentcore._journal.log.storage import Commit, Head, Storage, relay_of
from agentcore._journal.log.writer import Log, check_not_dispatched, wait_for_releases
from agentcore._journal.verifying import Verification, check_head, read_verified
from agentcore._toolkit.closing import Closing
from agentcore._types.controls import Reconciled, UnknownEffect
from agentcore.checkpoint import _overview, _side_records, _usage
from agentcore.checkpoint._checkpoints import RecordedCheckpoint, RecordedTask, read_checkpoints
from agentcore.checkpoint._effects import RecordedEffect, read_effects
from agentcore.checkpoint._overview import ThreadOverview
from agentcore.checkpoint._usage import RecordedModelCall, UsageTotal
from agentcore.errors import JournalError

if TYPE_CHECKING:
    from agentcore.checkpoint.index import IndexTables
    from agentcore.checkpoint.steps import StepPage

__all__ = [
    "FORMAT_VERSION",
    "USER_LABEL",
    "BaseCheckpointSaver",
    "CheckpointTuple",
    "Commit",
    "Head",
    "Record",
    "RecordedCheckpoint",
    "RecordedEffect",
    "RecordedModelCall",
    "RecordedTask",
    "Scalar",
    "ThreadInfo",
    "ThreadOverview",
    "UsageTotal",
    "Verification",
]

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


class BaseCheckpointSaver(Storage, Closing):
    """Keeps threads' journals, for sync and async graphs alike.

    A subclass implements the methods that store and fetch records, and gets those below.

    Those methods are `append_records`, `replace_records`, `last_record`, `scan_records` and `read_records`
    for the records; `put_thread`, `get_thread` and `find_threads` for the index; and `try_lock` and `unlock`.
    Check the result with `agentcore.testing`'s `CheckpointerSuite`.

    Async runs call them on OS threads, up to 32 at a time. To serve many runs with one query, also implement
    `read_heads`, `lock_heads`, `commit_together`, `unlock_all` and `scan_together`. Raise LockLostError from
    a write if the lock was lost with a connection, and DatabaseLockedError when a wait for another program's
    lock has run out.
    """

    _keeps_usage = True
    """Whether it keeps the model calls that no thread holds. One that nobody can read would only grow."""

    def __class_getitem__(cls, arguments: object) -> Any:
        """Take LangGraph's type argument, as in `BaseCheckpointSaver[str]`."""
        return cls

    def close(self) -> None:
        """Wait for the writes that cancelled async runs have left queued. Call it first, if you extend it.

        Those writes may say that a payment was made, so it waits up to a minute for a locked database.
        """
        wait_for_releases(self)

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
            [str(place["thread_id"])] if "thread_id" in place else [info.id for info in self.list_threads()]
        )
        checkpoints = (
            saved
            for thread in threads
            for namespace in self._namespaces(thread, place.get("checkpoint_ns"))
            for saved in descriptions.reader_before(CheckpointReader(self, thread, namespace), before)
        )
        return map(_as_tuple, descriptions.select(checkpoints, config, filter, before, limit))

    def list_threads(
        self, *, status: str | None = None, metadata: Mapping[str, Scalar] | None = None
    ) -> Iterator[ThreadInfo]:
        """`find_threads` without inboxes or usage logs. A "running" one that no run holds is "crashed".

        A chat's metadata has its user under "agentcore.user", and its agent under "agentcore.agent". On
        Windows, or without `is_locked`, a crashed thread stays "running".
        """
        found = self.find_threads(status="running" if status == "crashed" else status, metadata=metadata)
        threads = (each for each in found if not (thread_of_inbox(each.id) or is_usage_log(each.id)))
        infos = (_overview.with_true_status(self, info) for info in threads)
        return (info for info in infos if status in (None, info.status))

    def read_thread(self, thread_id: str, *, with_values: bool = True) -> ThreadOverview:
        """Where a thread stands, read without its graph or its classes.

        With `with_values=False` its `values` are left empty, which spares rebuilding a long state.
        """
        return _overview.read_thread(self, str(thread_id), with_values=with_values)

    def read_checkpoints(self, thread_id: str) -> builtins.list[RecordedCheckpoint]:
        """A thread's checkpoints, also of subgraphs and forks, oldest first. It needs no graph or class."""
        thread = str(thread_id)
        return read_checkpoints(self, thread, self._namespaces(thread, None))

    def read_steps(
        self,
        thread_id: str,
        *,
        before: str | None = None,
        after: str | None = None,
        at: str | None = None,
        branch: str | None = None,
        limit: int = 50,
    ) -> StepPage:
        """A page of a thread's steps, by default the latest. It needs no graph or class, and takes no lock.

        Its cost does not grow with the thread, so it checks only the records that it reads. `verify` checks
        them all.

        Example:
            page = saver.read_steps("order-17")
            while page.has_earlier:
                page = saver.read_steps("order-17", before=page.steps[0].cursor)

        Args:
            thread_id: The thread.
            before: A step's `cursor`. The page ends just before that step.
            after: Likewise, the page starts just after it. "0" is the thread's start.
            at: Likewise, the page has that step in its middle.
            branch: One of a page's `branches`. By default it is the latest branch that has the named step.
            limit: The most steps that the page has.

        Raises:
            JournalError: There is no such thread, or a record that the page needs is damaged.
            ValueError: A cursor is not one that a step could have.
        """
        from agentcore.checkpoint.steps._pages import read_steps

        return read_steps(self, str(thread_id), before=before, after=after, at=at, branch=branch, limit=limit)

    def read_effects(self, thread_id: str) -> builtins.list[RecordedEffect]:
        """Verify a thread, and list its effects, also of subgraphs and forks, in the order first recorded.

        One that is safe to repeat is recorded only when it ends. While a run holds the thread, every effect
        without an end is "running", and not "unknown".
        """
        return read_effects(self, str(thread_id))

    def read_model_calls(self, thread_id: str) -> builtins.list[RecordedModelCall]:
        """A thread's model calls, also those that failed and those of inner agents, oldest first."""
        return _usage.read_model_calls(self, str(thread_id))

    def read_usage(
        self,
        *,
        by: str | Sequence[str] = (),
        user: str | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> builtins.list[UsageTotal]:
        """Sum up the tokens and the cost of the model calls on all threads, and of those without one.

        A langchain-core model that a node or a tool calls counts only if its reply reports its tokens. A call
        on an OS thread that a tool starts counts only if that thread has a copy of the tool's `contextvars`.
        A chat that a tool holds on another thread is a turn of its own, so pass it the `user`.

        Example:
            for total in saver.read_usage(by="user", since=date(2027, 1, 1)):
                print(total.group, total.usage.total_tokens, total.cost)

        Args:
            by: What to group by, alone or in a list: "user", "model", "agent", "thread", "day" or a key of
                the threads' metadata. Without it, the one total is that of all calls.
            user: Counts only this user's calls.
            since: Counts only the calls from this date or datetime on. Without a time zone, it is in UTC.
            until: Likewise, only those before it.

        Returns:
            The groups, by day if that is the first key, and otherwise the dearest first.
        """
        return _usage.read_usage(self, [by] if isinstance(by, str) else by, user, since, until)

    def delete_usage(self, user: str) -> None:
        """Forget the model calls of a user that no thread holds, which may have the user's name with them."""
        self.replace_records(usage_logs.usage_log_of(user), ())
        self._erase_deleted_soon()

    def open_index(self) -> IndexTables | None:
        """The tables in its database for a `ThreadIndex`. With None, the default, that is kept in memory.

        A checkpointer that has such tables erases a thread from them whenever it replaces its records.
        """
        return None

    def drop_index(self) -> None:
        """Remove the tables of `open_index`. No thread is lost, and the next search builds them again."""

    def reconcile(
        self,
        thread_id: str,
        effect: UnknownEffect | str,
        *,
        done: bool,
        result: Any = None,
        by: str | None = None,
    ) -> UnknownEffect:
        """Say what became of an unknown effect, given as itself or by its key or idempotency key.

        Nothing runs. When the thread is continued with None, the effect gives `result` if it was `done`, and
        otherwise runs again. Raises ResumeError if it is not unknown, and ThreadBusyError during a run.

        It reaches the effects of the unfinished step. For a call that a chat has moved past, use
        `ChatAgent.reconcile`. `by` is who found out, for the journal.
        """
        if not done and result is not None:
            raise ValueError("An effect that was not done has no result. Leave it out, or pass done=True.")
        return _overview.reconcile(self, str(thread_id), effect, Reconciled(done, result, by=by))

    def verify(self, thread_id: str, head: str | None = None) -> Verification:
        """Check a thread's every record, and raise a JournalError that names the first one that is wrong.

        `head` is that of an earlier Verification, which must still be in the chain.
        """
        _, records, verification = read_verified(self, str(thread_id))
        if head is not None:
            check_head(str(thread_id), records, head)
        return verification

    def export_thread(
        self, thread_id: str, path: str | os.PathLike[str], *, overwrite: bool = False
    ) -> Verification:
        """Verify a thread, and write all of it to a file that only its owner can read."""
        from agentcore._journal.transfer import export_thread

        return export_thread(self, str(thread_id), os.path.expanduser(path), overwrite=overwrite)

    def import_thread(self, path: str | os.PathLike[str]) -> Verification:
        """Verify an exported thread, and add it under its own id: all of it, or nothing.

        An earlier copy of the thread gets the records that it lacks. One with another history is refused.
        """
        from agentcore._journal.transfer import import_thread

        return import_thread(self, os.path.expanduser(path))

    def import_langgraph(
        self,
        path: str | os.PathLike[str],
        *,
        threads: Iterable[str] | None = None,
        metadata: Iterable[str] = (),
    ) -> dict[str, str | None]:
        """Take the latest state of finished threads, by default all, from LangGraph's SQLite file.

        Returns, by thread id, None if it was taken and otherwise why not. Import the states' classes first.
        `metadata` names the entries to keep, besides those of `configurable` that a run would save.

        The file is only read, nothing is unpickled, and LangGraph need not be installed. A thread that is
        here already is never overwritten. Pickled or encrypted values, a `DeltaChannel` and pydantic 1 models
        cannot be taken: read such a thread with LangGraph's `get_state`, and write it with `update_state`.
        LangGraph stores tuples as lists, and they stay lists.
        """
        from agentcore.checkpoint._langgraph import import_langgraph

        threads = [threads] if isinstance(threads, str) else threads
        kept_keys = {metadata} if isinstance(metadata, str) else set(metadata)
        return import_langgraph(self, os.path.expanduser(path), threads, kept_keys)

    def prune_thread(self, thread_id: str) -> int:
        """Drop a thread's history, and return how many records went. It can go on, and no effect repeats.

        It keeps the newest checkpoint with its step, unfinished and persistent subgraphs, the results of
        `once_per` actions, and the sums of the model calls. Heads older than the last can no longer be
        verified. If the newest checkpoint is an edit, continue with None before you answer a question. A
        state of 900 MB or more cannot be pruned. Reconcile a chat's unknown outcomes first, since
        `cut_off_effects` finds their idempotency keys in the history.
        """
        from agentcore._journal.pruning import prune

        self.verify(thread_id)  # The new chain would hide damage to the old one.
        return prune(self, str(thread_id))

    def reclaim_thread(self, thread_id: str) -> None:
        """Stop a "dispatched" thread whose runtime is gone. Workers that still run it record nothing more."""
        from agentcore._journal.dispatch import reclaim

        reclaim(self, str(thread_id))

    def delete_thread(self, thread_id: str) -> None:
        """Forget a thread, with its subgraphs and its inbox. Raises ThreadBusyError while a run writes it.

        Only the sums of its model calls stay, for `read_usage` and for its user's budget.
        """
        self._forget_thread(str(thread_id), keeps_labels=False)

    def discard_thread(self, thread_id: str) -> None:
        """`delete_thread` for a temporary thread. Cheaper, as its text may stay on the disk a moment.

        The sums of its model calls keep its user's name and its metadata.
        """
        self._forget_thread(str(thread_id), keeps_labels=True)

    def discard_history(self, thread_id: str) -> None:
        """`prune_thread` for a temporary thread. Cheaper, as its text may stay on the disk a moment."""
        self.prune_thread(thread_id)

    def label_thread(self, thread_id: str, metadata: Mapping[str, Scalar]) -> None:
        """Add to the metadata of a thread, if it exists. Raises ThreadBusyError while a run writes it."""
        with closing(Log(self, str(thread_id), reads_head=False)) as log:
            check_not_dispatched(info := self.get_thread(log.thread))
            if info is not None:
                now = time.time_ns() // 1000
                self.put_thread(info._replace(metadata={**info.metadata, **metadata}, microseconds=now))

    def ensure_thread(self, thread_id: str, metadata: Mapping[str, Scalar]) -> ThreadInfo:
        """List a thread before its first run, give it the keys of `metadata` that it lacks, and return it.

        Of two callers that give one key, the first wins. Raises ThreadBusyError while a run writes it.
        """
        with closing(Log(self, str(thread_id), reads_head=False)) as log:
            check_not_dispatched(info := self.get_thread(log.thread))
            if info is None or not metadata.keys() <= info.metadata.keys():
                info = info or ThreadInfo(log.thread, "finished", {}, microseconds=0, sequence=0)
                now = time.time_ns() // 1000
                info = info._replace(metadata={**metadata, **info.metadata}, microseconds=now)
                self.put_thread(info)
            return info

    def add_side_record(self, thread_id: str, key: str, body: bytes) -> bool:
        """Keep a small value beside a thread, durably, even while a run writes the thread.

        Returns False, and changes nothing, if the thread has one under this key. A key has the form
        PACKAGE/VERSION/NAME, as in "shop/1/stop", and any other raises ValueError.

        The record is no part of the journal, so a node should read it inside an effect. Exporting, pruning
        and deleting the thread all leave it out, so keep nothing personal in it.
        """
        return _side_records.add(self, str(thread_id), key, body)

    def get_side_record(self, thread_id: str, key: str) -> bytes | None:
        """The body that `add_side_record` was given in any process, or None."""
        return _side_records.get(self, str(thread_id), key)

    def delete_side_record(self, thread_id: str, key: str) -> None:
        """Forget a side record, if there is one. Deleting its thread does not."""
        _side_records.delete(self, str(thread_id), key)

    async def aget_tuple(self, config: Config) -> CheckpointTuple | None:
        """`get_tuple` for asyncio."""
        return await off_loop(self, self.get_tuple, config)

    async def aget(self, config: Config) -> dict[str, Any] | None:
        """`get` for asyncio."""
        return await off_loop(self, self.get, config)

    async def alist(self, config: Config | None, **query: Any) -> AsyncIterator[CheckpointTuple]:
        """`list` for asyncio."""
        async for found in iterate_off_loop(self, lambda: self.list(config, **query)):
            yield found

    async def adelete_thread(self, thread_id: str) -> None:
        """`delete_thread` for asyncio."""
        await off_loop(self, self.delete_thread, thread_id)

    async def aget_thread(self, thread: str) -> ThreadInfo | None:
        """`get_thread` for asyncio."""
        return await off_loop(self, self.get_thread, thread)

    async def alabel_thread(self, thread_id: str, metadata: Mapping[str, Scalar]) -> None:
        """`label_thread` for asyncio. It shares its commit with those of other threads."""
        with closing(await lock_log(self, str(thread_id))) as log:
            log.label(metadata)
        await log.aflush()

    @asynccontextmanager
    async def alock(self, name: str) -> AsyncIterator[None]:
        """Hold a lock among all who use these threads, in any process. It dies with its process.

        A thread's id names the lock that its runs take. Raises ThreadBusyError if another has it.
        """
        with closing(await lock_log(self, name)):
            yield

    def put(self, *arguments: object, **keywords: object) -> NoReturn:
        """LangGraph's write protocol, which a journal does not have."""
        raise NotImplementedError(
            "Only a graph writes to a journal: use graph.update_state. To write a checkpointer, implement "
            "append_records and the other abstract methods of BaseCheckpointSaver."
        )

    put_writes = aput = aput_writes = get_next_version = put

    def _forget_thread(self, thread: str, *, keeps_labels: bool) -> None:
        """Drop a thread, and move the sums of its model calls to its user's usage log."""
        info = None
        totals = []
        with closing(Log(self, thread, reads_head=False)):
            with suppress(JournalError):  # A damaged thread can be deleted too.
                check_not_dispatched(info := self.get_thread(thread))
                if self.last_record(relay_of(thread)):
                    self.replace_records(relay_of(thread), ())
                if info and self._keeps_usage:
                    totals = usage_logs.read_totals(self, info, keeps_labels=keeps_labels)
            delete_inbox(self, thread)
            self.replace_records(thread, ())
            self._images.forget(thread)
        if info and totals:  # Last, so that a second try after a failure cannot count them twice.
            usage_logs.keep(self, info.user, totals)

    def _namespaces(self, thread: str, only: str | None) -> builtins.list[str]:
        if only is not None:
            return [only]
        return builtins.list(dict.fromkeys(record.namespace for record in self.read_records(thread)))


def _as_tuple(saved: StoredCheckpoint) -> CheckpointTuple:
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
