"""Tools' results that a model was shown only the start of.

Each is one record in a namespace of its own. So no turn reads it, and one short scan finds it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentcore._journal.log import entries
from agentcore._journal.log.records import check
from agentcore._journal.log.shapes import well_formed
from agentcore._journal.log.writer import Draft
from agentcore._journal.values.codec import decode, encode

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

_PREFIX = "result::"  # No subgraph's namespace has two colons in a row.


def result_draft(fields: Sequence[str], checkpoint: int) -> Draft:
    """The record of a result's id and text, in the step after the root's `checkpoint`."""
    id, text = fields
    return _PREFIX + id, checkpoint, entries.WHOLE_RESULT, encode([text])


def read_result(storage: Storage, thread: str, id: str) -> str | None:
    """The text of the thread's result with that id, if it has one."""
    for record in storage.scan_records(thread, _PREFIX + id):
        [text] = well_formed(decode(check(record, thread).body), record, thread)
        return str(text)
    return None


def is_named_in(namespace: str, drafts: Sequence[Draft]) -> bool:
    """Whether any of these records has the id of the result in that namespace, as a cut message does."""
    id = namespace.removeprefix(_PREFIX).encode()
    return any(id in body for *_, body in drafts)
