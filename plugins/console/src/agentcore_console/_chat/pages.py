"""Cuts a conversation into pages of whole turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.steps import RecordedStep, StepPage
from agentcore_console._chat.conversation import Conversation
from agentcore_console._chat.entries import Entry
from agentcore_console._timeline.calls import CallReader
from agentcore_console._timeline.places import place_in, steps_at
from agentcore_console._web.values import conversation_in
from agentcore_console._web.views import Visit

_STEPS = 100
_MOST_ENTRIES = 200
"""One step can add any number of messages, as that of a pruned or imported thread does."""


@dataclass(frozen=True, kw_only=True)
class TranscriptPage:
    """A part of a conversation, and the queries of the pages beside it."""

    entries: Sequence[Entry]
    is_chat: bool
    earlier: dict[str, Any] | None
    later: dict[str, Any] | None
    branch: str | None
    """Its branch, unless that is the latest."""
    cursor: str | None
    """The step at which the timeline shows the same part."""


def read_page(saver: BaseCheckpointSaver, visit: Visit) -> TranscriptPage:
    """Read the page that an address names, which is by default the latest."""
    thread = visit.query.get("id", "")
    place = place_in(visit)
    page = steps_at(saver, visit, _STEPS)
    steps = _whole_turns(page, place)
    entries = Conversation.read(steps, CallReader(saver, thread, page.branch)).entries

    branch = None if page.branch == page.branches[-1] else page.branch
    earlier: dict[str, Any] | None = None
    later: dict[str, Any] | None = None
    if steps and page.has_earlier:
        earlier = {"before": steps[0].cursor, "branch": branch}
    if steps and page.has_later:
        later = {"after": steps[-1].cursor, "branch": branch}

    last_start = max(len(entries) - _MOST_ENTRIES, 0)
    start = visit.number("skip")
    if start is None:
        named = (
            at for at, entry in enumerate(entries) if entry.place and entry.place.cursor == place.get("at")
        )
        start = 0 if "after" in place else min(next(named, last_start), last_start)
    if start:
        earlier = {**place, "skip": max(start - _MOST_ENTRIES, 0)}
    if start < last_start:
        later = {**place, "skip": min(start + _MOST_ENTRIES, last_start)}
    return TranscriptPage(
        entries=entries[start : start + _MOST_ENTRIES],
        is_chat=any(entry.message for entry in entries) or _has_messages(steps),
        earlier=earlier,
        later=later,
        branch=branch,
        cursor=place.get("at") or (steps[-1].cursor if steps and page.has_later else None),
    )


def _whole_turns(page: StepPage, place: dict[str, str]) -> Sequence[RecordedStep]:
    """The page's steps, without a turn that an edge has cut, unless the address names a step of that turn."""
    steps = page.steps
    inputs = [at for at, step in enumerate(steps) if step.kind == "input"]
    start = inputs[0] if inputs and page.has_earlier and "after" not in place else 0
    end = inputs[-1] if inputs and page.has_later and "before" not in place else len(steps)
    named = next((at for at, step in enumerate(steps) if step.cursor == place.get("at")), start)
    return steps[start:end] if start <= named < end else steps


def _has_messages(steps: Sequence[RecordedStep]) -> bool:
    return bool(steps and conversation_in(steps[-1].read_values()))
