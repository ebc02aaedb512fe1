"""One branch of a thread: its timeline, its path, and what it waits for."""

from __future__ import annotations

from functools import partial

from agentcore.errors import JournalError
from agentcore_console._agents import Agents
from agentcore_console._branch import Branch
from agentcore_console._calls import read_calls, tokens_of
from agentcore_console._path import draw_path
from agentcore_console._waiting import standing_of
from agentcore_console._web.site import Site
from agentcore_console._web.values import KNOWLEDGE, conversation_in
from agentcore_console._web.views import Page, Visit, problem_page


def add_to(site: Site, agents: Agents) -> None:
    site.add_page(
        "/thread", partial(_show, agents), version=lambda visit: agents.version_of(visit.query.get("id", ""))
    )


def _show(agents: Agents, visit: Visit) -> Page:
    saver = agents.saver
    name = visit.query.get("id", "")
    values = {"thread": name}
    info = saver.get_thread(name)
    if info is None:
        return problem_page(f"There is no thread {name!r}. It may have been deleted.", 404, "Not found")
    try:
        proof = saver.verify(name)
    except JournalError as error:
        return Page("damaged.html", {**values, "problem": str(error)})
    overview = saver.read_thread(name)
    checkpoints = saver.read_checkpoints(name)
    calls = read_calls(checkpoints, saver.read_effects(name), conversation_in(overview.values))
    branch = Branch(checkpoints, calls, visit.number("branch"))
    waiting = standing_of(agents, name)
    operator = waiting.operator
    page = min(visit.number("page") or 1, branch.pages)
    state = branch.head.read_values()
    shown = {
        "info": info,
        "overview": overview,
        "waiting": waiting,
        "operator": operator,
        "proof": proof,
        "branch": branch,
        "page": page,
        "steps": branch.page(page),
        "usage": tokens_of(branch.calls),
        "state": {key: value for key, value in state.items() if key != KNOWLEDGE},
        "knowledge": state.get(KNOWLEDGE),
        "drawing": draw_path(branch.steps, operator and operator.graph),
    }
    return Page("thread.html", {**values, **shown})
