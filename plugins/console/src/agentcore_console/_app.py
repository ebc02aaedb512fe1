"""The console as an ASGI app, to run or to mount."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from agentcore import Registry, SettingError, asgi, default_registry
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore_console._operator import Operator
from agentcore_console._plugin_pages import PluginPages
from agentcore_console._site import Site
from agentcore_console._views import Views

if TYPE_CHECKING:
    from typing_extensions import Unpack


def create_app(
    agent: Any = None,
    *,
    token: str,
    checkpointer: BaseCheckpointSaver | str | None = None,
    context: Any = None,
    pages: Sequence[str] = (),
    registry: Registry = default_registry,
    **guard: Unpack[asgi.GuardSettings],
) -> asgi.Guard:
    """The console over the threads of `checkpointer` or else the agent's, for those who have `token`.

    `agent` is a ChatAgent or a compiled graph. It runs with `context` on threads that have no user, and
    otherwise with what its `context_for` gives. `pages` are specs for the registry's `console_pages`.
    The other keywords are those of `agentcore.asgi.Guard`.
    """
    if isinstance(agent, BaseCheckpointSaver | str):
        raise SettingError("The first argument is a ChatAgent or a graph. Pass threads as checkpointer=.")
    saver = registry.checkpointers.build(checkpointer) if isinstance(checkpointer, str) else checkpointer
    operator = None if agent is None else Operator(agent, saver, context)
    if (saver := operator.saver if operator else saver) is None:
        raise SettingError("The console needs a checkpointer or an agent.")
    plugin_pages = PluginPages(registry, pages)
    menu = {"/": "Threads", "/inbox": "Inbox"}
    if operator and operator.can_chat:
        menu["/chat"] = "Chat"
    site = Site(token, menu | plugin_pages.menu)
    routes = [
        *site.routes(),
        *Views(saver, operator).routes(site),
        *plugin_pages.routes(site),
        Mount("/static", StaticFiles(packages=[("agentcore_console", "static")])),
    ]
    return asgi.Guard(Starlette(routes=routes), **guard)
