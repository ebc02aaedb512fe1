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

__all__ = ["create_app"]


def create_app(
    saver: BaseCheckpointSaver | None = None,
    *,
    token: str,
    agent: Any = None,
    context: Any = None,
    pages: Sequence[str] = (),
    registry: Registry = default_registry,
    **guard: Unpack[asgi.GuardSettings],
) -> asgi.Guard:
    """The console over `saver`'s threads, by default the agent's, for those who sign in with `token`.

    `agent` is a ChatAgent or a compiled graph, which runs with `context`. `pages` are specs for the
    registry's `console_pages`. The other keywords are those of `agentcore.asgi.Guard`.
    """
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
