"""What the journal knows of a thread's inbox, whose records are a Runner's: its name, and who serves it."""

from __future__ import annotations

from contextlib import closing
from typing import Final

from agentcore._journal.log.labels import LABEL_PREFIX
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Log, wait_for_log
from agentcore.errors import ThreadBusyError

OPEN: Final = "inbox open"
"""The status, in the index, of an inbox that has runs or schedules."""
SERVER_LABEL: Final = f"{LABEL_PREFIX}server"
"""The key of the server that has an open inbox's running run, or of "" if none has."""

_INBOX = "\x1finbox"


def inbox_of(thread: str) -> str:
    """The name of the log that has a thread's waiting runs and its schedules."""
    return f"{thread}{_INBOX}"


def thread_of_inbox(name: str) -> str | None:
    """The thread whose inbox has that name, or None if it is no inbox's."""
    return name.removesuffix(_INBOX) if name.endswith(_INBOX) else None


def feed_of(thread: str) -> str:
    """The name of the log in which a background run passes its tokens to other processes, while it lasts."""
    return f"{thread}\x1ffeed"


def lock_of_server(server: str) -> str:
    """The name of the lock that a server holds for its life."""
    return f"\x1fserver/{server}"


def is_alive(storage: Storage, server: str) -> bool:
    try:
        Log(storage, lock_of_server(server), reads_head=False).close()
    except ThreadBusyError:
        return True
    return False


def delete_inbox(storage: Storage, thread: str) -> None:
    """Forget a thread's runs and schedules. Raises ThreadBusyError while one is running."""
    if storage.last_record(inbox_of(thread)) is None:
        return
    with closing(wait_for_log(storage, inbox_of(thread), reads_head=False)) as log:
        info = storage.get_thread(log.thread)
        server = info.metadata.get(SERVER_LABEL) if info and info.status == OPEN else None
        # A run that has been taken may not hold its thread yet, and would bring it back.
        if server and is_alive(storage, str(server)):
            raise ThreadBusyError(f"Thread {thread!r} has a run under way. Stop it, and wait for its end.")
        storage.replace_records(log.thread, ())
    if storage.last_record(feed_of(thread)):
        storage.replace_records(feed_of(thread), ())
