"""A page of a thread's steps, with their path; the state after any step; and the check of a whole thread."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from agentcore import AgentCoreError, Usage
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.steps import RecordedStep
from agentcore.errors import JournalError
from agentcore_console._running.agents import Agents
from agentcore_console._running.standing import standing_of
from agentcore_console._timeline.calls import CallReader
from agentcore_console._timeline.changes import is_bookkeeping
from agentcore_console._timeline.path import draw_path, routes_taken
from agentcore_console._timeline.places import steps_at
from agentcore_console._timeline.rows import failures_in, read_rows, statuses_in
from agentcore_console._web.site import Site
from agentcore_console._web.values import KNOWLEDGE
from agentcore_console._web.views import Page, Visit, problem_page

_STEPS_A_PAGE = 50
_STEPS_AHEAD = 3
"""How far past a page to look for an edit that has cancelled its last routes."""
_MAX_STATE_ITEMS = 500


def add_to(site: Site, agents: Agents) -> None:
    def version(visit: Visit) -> Hashable:
        return agents.version_of(visit.query.get("id", ""))

    site.add_page("/timeline", partial(show, agents), version=version)
    site.add_page("/state", partial(_show_state, agents.saver), version=version)
    site.add_form("/verify", partial(_verify, agents.saver))


def show(agents: Agents, visit: Visit) -> Page:
    """Show the steps that an address names, which are by default the latest."""
    thread = visit.query.get("id", "")
    if agents.saver.get_thread(thread) is None or agents.saver.last_record(thread) is None:
        return _missing(thread)
    try:
        return Page("thread.html", _read(agents, thread, visit))
    except JournalError as error:
        return Page("damaged.html", {"thread": thread, "problem": str(error)})


def _read(agents: Agents, thread: str, visit: Visit) -> dict[str, Any]:
    saver = agents.saver
    waiting = standing_of(agents, thread)
    page = steps_at(saver, visit, _STEPS_A_PAGE)
    steps = page.steps
    beside = partial(saver.read_steps, thread, branch=page.branch)
    earlier = beside(before=steps[0].cursor, limit=1).steps if steps and page.has_earlier else ()
    later = beside(after=steps[-1].cursor, limit=_STEPS_AHEAD).steps if steps and page.has_later else ()
    at = visit.query.get("at")
    calls = CallReader(saver, thread, page.branch)
    calls.note_messages(message for step in earlier for message in step.messages)
    rows = read_rows(steps, calls)
    graph = waiting.operator.graph if waiting.operator else None
    return {
        "thread": thread,
        "waiting": waiting,
        "status": waiting.status,
        "page": page,
        "branch": None if page.branch == page.branches[-1] else page.branch,
        "rows": rows,
        "is_chat": any(step.messages for step in steps),
        "cursor": at or (steps[-1].cursor if steps and page.has_later else None),
        "earlier": earlier,
        # The cursor of an open step goes on naming it, although it has another once it has committed.
        "aliases": {
            step.cursor: at for step in (beside(at=at, limit=1).steps if at else ()) if step.cursor != at
        },
        "failures": list(failures_in(rows)),
        "usage": sum((row.usage for row in rows if row.usage), Usage()),
        "drawing": draw_path(routes_taken(steps, later), statuses_in(rows), graph),
        "is_path_whole": _has_all_routes(steps),
    }


def _show_state(saver: BaseCheckpointSaver, visit: Visit) -> Page:
    thread = visit.query.get("id", "")
    if saver.last_record(thread) is None:
        return _missing(thread)
    page = steps_at(saver, visit, 1)
    if not page.steps:
        raise AgentCoreError("The thread has no such step. It may have been pruned.")
    [step] = page.steps
    state = step.read_values()
    knowledge = state.pop(KNOWLEDGE, None)
    cut = {
        key: len(value)
        for key, value in state.items()
        if type(value) is list and len(value) > _MAX_STATE_ITEMS
    }
    state |= {key: state[key][-_MAX_STATE_ITEMS:] for key in cut}
    shown = {
        "thread": thread,
        "step": step,
        "branch": None if page.branch == page.branches[-1] else page.branch,
        "state": {key: value for key, value in state.items() if not is_bookkeeping(key)},
        "bookkeeping": {key: value for key, value in state.items() if is_bookkeeping(key)},
        "knowledge": knowledge,
        "cut": cut,
    }
    return Page("state.html", shown)


def _verify(saver: BaseCheckpointSaver, visit: Visit) -> str:
    sound = saver.verify(visit.form.get("thread", ""))
    return f"{sound.records:,} records were intact. The proof was {sound.proof}, and the head {sound.head}."


def _has_all_routes(steps: Sequence[RecordedStep]) -> bool:
    tasks = (task for step in steps if step.kind != "open" for task in (*step.tasks, *step.edits))
    return not any(step.unsaved for step in steps) and all(task.targets is not None for task in tasks)


def _missing(thread: str) -> Page:
    return problem_page(f"There is no thread {thread!r}. It may have been deleted.", 404, "Not found")
