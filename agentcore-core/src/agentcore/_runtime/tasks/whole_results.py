"""Keeps a tool's whole result for the later calls of its thread, or of its run if that has no thread."""

from __future__ import annotations

import re
from hashlib import sha256

from agentcore._journal.log import entries
from agentcore._kernel import Task

MAX_CHARACTERS = 50_000_000
"""Of one result. Even at four bytes each, they fit in a record."""
_ID = re.compile(r"[0-9a-f]{16}")


def keep_whole(task: Task, text: str) -> str:
    """Keep the text, and return its id. That is a digest, so a retry and a replay give the same."""
    id = sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]
    root = task.run.root
    if root.journal.log and root.is_open:
        root.journal.note(task, [(entries.WHOLE_RESULT, [id, text])])
    else:
        root.ledger.add_whole_result(id, text)
    return id


def read_whole(task: Task, id: str) -> str | None:
    """The text that was kept under that id, if any. This may wait for the checkpointer."""
    root = task.run.root
    journal = root.journal
    if id in root.ledger.unsaved_results or journal.saver is None or not _ID.fullmatch(id):
        return root.ledger.unsaved_results.get(id)
    from agentcore._journal.log.whole_results import read_result

    if journal.log:
        journal.log.flush()
    return read_result(journal.saver, root.place.thread_id, id)
