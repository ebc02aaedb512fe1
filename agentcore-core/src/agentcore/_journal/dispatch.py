"""Takes a thread back from the workers that it was handed to."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing

from agentcore._journal.log import entries
from agentcore._journal.log.records import DISPATCHED, Record, digest_of, link
from agentcore._journal.log.storage import Storage, relay_of
from agentcore._journal.log.writer import FLUSH, Log
from agentcore._journal.values.codec import encode


def reclaim(storage: Storage, thread: str, *, unless: Callable[[], bool] = lambda: False) -> None:
    """Stop a dispatched thread, unless `unless` says otherwise under its lock.

    Raises ThreadBusyError while a caller waits for the job.
    """
    with closing(Log(storage, thread, reads_head=False)):
        if (info := storage.get_thread(thread)) and info.status == DISPATCHED and not unless():
            storage.replace_records(relay_of(thread), ())  # A worker looks there before it claims a task.
            end_dispatch(storage, thread, "stopped", fences=True)


def end_dispatch(storage: Storage, thread: str, status: str, *, fences: bool) -> None:
    """Give a dispatched thread its last status, durably.

    With `fences`, a claim on every task comes first, so that those still running record nothing more.
    """
    needs_flush = not (fences or storage.put_thread_flushes)
    while needs_flush and (last := storage.last_record(thread)):
        flush = link(last.sequence, last.digest, [FLUSH])
        needs_flush = not storage.append_records(thread, flush, durable=True)
    while (last := storage.last_record(thread)) and fences:
        checkpoint = next(storage.scan_records(thread, "")).checkpoint
        fields = (last.sequence + 1, "", checkpoint, entries.CLAIM, encode([]), last.digest)
        fences = not storage.append_records(thread, [Record(*fields, digest_of(*fields))], durable=True)
    if last and (info := storage.get_thread(thread)):
        now = time.time_ns() // 1000
        storage.put_thread(info._replace(status=status, microseconds=now, sequence=last.sequence))
