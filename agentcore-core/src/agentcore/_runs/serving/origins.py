"""RunOrigin: which runs a Runner with `origin=` does, of all that its agent has in the database."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentcore._contract.errors import SettingError
from agentcore._runs.inbox.entries import InboxAgenda
from agentcore._runs.records import Run


@dataclass(frozen=True, slots=True)
class RunOrigin:
    """The name with which a Runner marks its runs, so that it finds them again after a restart."""

    name: str
    restore_context: Callable[[Run], Any] | None = None

    def has_work_in(self, agenda: InboxAgenda, now: float) -> bool:
        """Whether one of its runs is running or due. Any other run there is then one that it waits behind."""
        return any(each.run.origin == self.name and each.run.due_at <= now for each in agenda.runs)

    def lost_context_of(self, run: Run) -> Any:
        """The context of one of its runs whose process has ended, or None."""
        return self.restore_context(run) if self.restore_context and run.origin == self.name else None


def as_origin(name: str | None, restore_context: Callable[[Run], Any] | None) -> RunOrigin | None:
    """The origin that a Runner's arguments describe, if any."""
    if name is None and restore_context:
        raise SettingError("restore_context= is for the runs of an origin. Give the Runner origin= too.")
    if name is not None and not (isinstance(name, str) and name.split() == [name]):
        raise SettingError(f'origin= takes one word, such as "console", not {name!r}.')
    return None if name is None else RunOrigin(name, restore_context)
