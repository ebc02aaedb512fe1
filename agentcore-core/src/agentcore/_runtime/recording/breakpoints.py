"""Decides which breakpoints a resumed run passes: only those that a caller has been told of.

A checkpoint is saved before its run finds that it must stop there, and a caller is told only when the thread
is marked "paused". So being at a breakpoint proves nothing. The call that continues a paused thread records
that it passes the breakpoints so far, and any other stops at them again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentcore._journal.log import entries
from agentcore._journal.log.entries import Agenda
from agentcore._journal.log.history import StoredCheckpoint
from agentcore._journal.log.resumptions import BREAKPOINTS_KEY, STOPS_KEY, resumptions_of

if TYPE_CHECKING:
    from agentcore._kernel import Machine
    from agentcore._runtime.terms import NodeNames, Terms


def passed_before(head: StoredCheckpoint) -> int:
    """The sequence number before which earlier calls have passed all breakpoints, or 0."""
    for saved in head.versions():
        for sequence, resumption in resumptions_of(saved).items():
            if resumption.passes_breakpoints:
                return sequence
    return 0


def hold_unreported(machine: Machine, saved: StoredCheckpoint, passed_before: int) -> None:
    """Have a restored machine stop at its checkpoint, if that has a breakpoint that is not yet passed."""
    if saved.notes.at_breakpoint and saved.note_records[-1].sequence >= passed_before:
        machine.rearm(True)
        return
    stops = False
    for version in saved.versions():
        if version.record.sequence < passed_before or _has_begun(version):
            if not stops and _next_nodes(saved) <= _next_nodes(version):
                return
            break  # An edit has led on to other nodes.
        stops |= STOPS_KEY in (version.header.metadata or ())
    machine.rearm(stops)


def as_stored(terms: Terms) -> list[NodeNames]:
    """A call's breakpoints, before and after, as its records keep them."""
    breakpoints = (terms.stop_before, terms.stop_after)
    return [names if names is None or isinstance(names, str) else list(names) for names in breakpoints]


def of_latest_call(head: StoredCheckpoint) -> Sequence[NodeNames]:
    """The breakpoints, before and after, of the last call that worked on the head."""
    for saved in head.versions():
        if resumptions := resumptions_of(saved):
            return resumptions[max(resumptions)].breakpoints
        if stored := (saved.header.metadata or {}).get(BREAKPOINTS_KEY):
            before, after = stored
            return before, after
    return None, None


def _has_begun(saved: StoredCheckpoint) -> bool:
    """Whether a task of its step has run. Those that an edit carried over ran in an earlier one."""
    return any(not task.is_given for task in saved.notes.tasks.values()) or any(
        record.kind == entries.EFFECT for record in saved.note_records
    )


def _next_nodes(saved: StoredCheckpoint) -> set[str]:
    agenda = Agenda(*saved.header.agenda)
    return {*agenda.triggered, *agenda.released, *(send.node for send, *_ in saved.agenda.sends)}
