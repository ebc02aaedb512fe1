"""A thread as a conversation."""

from __future__ import annotations

import secrets
from functools import partial

from agentcore import AgentCoreError
from agentcore_console._agents import Agents
from agentcore_console._waiting import standing_of
from agentcore_console._web.site import Site
from agentcore_console._web.values import conversation_in
from agentcore_console._web.views import Page, Redirect, Visit, address


def add_to(site: Site, agents: Agents) -> None:
    site.add_page(
        "/chat",
        partial(_show, agents),
        menu="Chat" if agents.chatting else None,
        version=lambda visit: agents.version_of(visit.query.get("id", "")),
    )


def _show(agents: Agents, visit: Visit) -> Page | Redirect:
    """Show a thread as a chat, or go to a new one if none is named."""
    if not agents.chatting:
        raise AgentCoreError("To chat, start the console with a ChatAgent: agentcore console app:agent")
    name = visit.query.get("id")
    if not name:
        return Redirect(address("/chat", id=f"chat-{secrets.token_hex(4)}"))
    waiting = standing_of(agents, name)
    messages = conversation_in(waiting.overview.values) if waiting.overview else []
    return Page("chat.html", {"thread": name, "waiting": waiting, "messages": messages})
