"""A thread as a conversation."""

from __future__ import annotations

import secrets
from collections.abc import Hashable
from functools import partial

from agentcore import AgentCoreError
from agentcore.errors import JournalError
from agentcore_console._chat.pages import TranscriptPage, read_page
from agentcore_console._pages import timeline
from agentcore_console._running.agents import Agents
from agentcore_console._running.standing import standing_of
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Redirect, Visit, address


def add_to(site: Site, agents: Agents) -> None:
    def version(visit: Visit) -> Hashable:
        return agents.version_of(visit.query.get("id", ""))

    site.add_page("/thread", partial(_show_thread, agents), version=version)
    site.add_page(
        "/chat", partial(_show_chat, agents), menu="Chat" if agents.chatting else None, version=version
    )


def _show_thread(agents: Agents, visit: Visit) -> Page:
    """Show a chat as its transcript, and any other thread as its timeline."""
    try:
        page = read_page(agents.saver, visit)
    except JournalError:  # The thread is missing or damaged, and the timeline says which.
        return timeline.show(agents, visit)
    return _transcript(agents, visit, page) if page.is_chat else timeline.show(agents, visit)


def _show_chat(agents: Agents, visit: Visit) -> Page | Redirect:
    """Show a chat, which may be still to begin, or go to a new one if none is named."""
    if not agents.chatting:
        raise AgentCoreError("To chat, start the console with a ChatAgent: agentcore console app:agent")
    thread = visit.query.get("id")
    if not thread:
        return Redirect(address("/chat", id=f"chat-{secrets.token_hex(4)}"))
    has_begun = agents.saver.last_record(thread) is not None
    return _transcript(agents, visit, read_page(agents.saver, visit) if has_begun else None)


def _transcript(agents: Agents, visit: Visit, page: TranscriptPage | None) -> Page:
    thread = visit.query.get("id", "")
    waiting = standing_of(agents, thread)
    values = {
        "thread": thread,
        "page": page,
        "branch": page.branch if page else None,
        "wanted": visit.query.get("at"),
        "has_place": visit.query.keys() != {"id"},
        "waiting": waiting,
        "can_try": bool(waiting.operator and waiting.operator.can_chat),
    }
    return Page("chat.html", values)
