"""One model call: who answered, what it cost, and what it was sent."""

from __future__ import annotations

from functools import partial

from agentcore.chat_state import rebuild_request
from agentcore_console._chat.step_facts import with_inner_agents
from agentcore_console._running.agents import Agents
from agentcore_console._timeline.places import step_at
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit, problem_page

_MOST_MESSAGES = 200


def add_to(site: Site, agents: Agents) -> None:
    site.add_page("/model-call", partial(_show, agents))


def _show(agents: Agents, visit: Visit) -> Page:
    thread = visit.query.get("id", "")
    step = step_at(agents.saver, visit)
    calls = (call for _, facts in with_inner_agents(step) for call in facts.model_calls)
    call = next((each for each in calls if each.key == visit.query.get("call")), None)
    info = agents.saver.get_thread(thread)
    if call is None or info is None:
        return problem_page("That step has no such model call.", 404, "Not found")
    operator = agents.operator_of(info)
    agent = operator.agent if operator else None
    context = operator.context_on(thread) if operator else None
    request = rebuild_request(call.record, call.step, agent, user=info.user, context=context)
    messages = request.messages or ()
    end = min(visit.number("end") or len(messages), len(messages))
    start = max(end - _MOST_MESSAGES, 0)
    values = {
        "thread": thread,
        "cursor": step.cursor,
        "call": call,
        "request": request,
        "has_agent": agent is not None,
        "messages": messages[start:end],
        "skipped": start,
    }
    return Page("model_call.html", values)
