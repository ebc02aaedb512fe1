"""Who may write a thread. It is checked under the thread's lock, before anything is stored."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcore._runtime.settings import HEAD_KEY
from agentcore.errors import ThreadBusyError

if TYPE_CHECKING:
    from agentcore._journal.history import Saved
    from agentcore._runtime.run import Run


def check_access(run: Run, head: Saved | None) -> None:
    """Refuse a root run whose caller has read an older state of the thread."""
    expected = run.settings["configurable"].get(HEAD_KEY)
    if expected is not None and expected != (head.id if head else ""):
        raise ThreadBusyError(f"Another run has just written thread {run.thread_id!r}. Try again.")
