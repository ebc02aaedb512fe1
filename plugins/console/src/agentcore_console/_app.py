"""The console as an ASGI app, to run or to mount."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from agentcore import Registry, SettingError, asgi, default_registry
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore_console._pages import (
    attachments,
    cost,
    decisions,
    exports,
    inbox,
    model_call,
    plugins,
    threads,
    timeline,
    transcript,
    try_again,
    work,
)
from agentcore_console._running.agents import Agents
from agentcore_console._running.lifetime import Lifetime
from agentcore_console._web.site import Site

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
    """Make the console, as an ASGI app to run or to mount. Serve it from one process.

    Example:
        app = create_app(agent, token=os.environ["AGENTCORE_CONSOLE_TOKEN"])

    Args:
        agent: A `ChatAgent` or a compiled graph, with which the console answers and continues threads,
            or a list of those with different names. Each thread is run by its own agent only.
        token: What a person must enter to sign in.
        checkpointer: The threads to show, as an object or a spec. By default they are the agent's.
        context: The context of runs on threads that have no user. On a thread that has one, a run gets
            what the agent's `context_for` gives.
        pages: Specs that set up plugins' pages, from the registry's `console_pages`.
        registry: Where the specs are looked up.
        **guard: The settings of `agentcore.asgi.Guard`, such as `hosts`, `origins` and `max_body`.

    Raises:
        SettingError: There is neither an agent nor a checkpointer, an agent is of another kind, two have
            the same name or different checkpointers, or the token is empty.
    """
    if isinstance(agent, BaseCheckpointSaver | str):
        raise SettingError("The first argument is a ChatAgent or a graph. Pass threads as checkpointer=.")
    saver = registry.checkpointers.build(checkpointer) if isinstance(checkpointer, str) else checkpointer
    given = agent if isinstance(agent, list | tuple) else [] if agent is None else [agent]
    agents = Agents(given, saver, context)
    site = Site(token)
    threads.add_to(site, agents.index)
    inbox.add_to(site, agents, agents.index)
    work.add_to(site, agents)
    transcript.add_to(site, agents)
    model_call.add_to(site, agents)
    try_again.add_to(site, agents)
    attachments.add_to(site, agents.saver)
    exports.add_to(site, agents.saver, registry)
    timeline.add_to(site, agents)
    cost.add_to(site, agents.index)
    decisions.add_to(site, agents)
    plugins.PluginPages(registry, pages).add_to(site)
    static = Mount("/static", StaticFiles(packages=[("agentcore_console", "static")]))
    app = Starlette(routes=[*site.routes, static], exception_handlers={404: site.not_found})
    app.add_middleware(Lifetime, agents)
    return asgi.Guard(app, **guard)
