"""`agentcore console`: its flags, and finding the threads that they name."""

from __future__ import annotations

import argparse
from contextlib import ExitStack

from agentcore import default_registry
from agentcore.commands import checkpointer_spec, load

TOKEN_VARIABLE = "AGENTCORE_CONSOLE_TOKEN"


def console(arguments: list[str]) -> int:
    """Open a web page over threads, runs and approvals."""
    from agentcore import asgi

    parser = argparse.ArgumentParser(
        prog="agentcore console", description=console.__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("agents", nargs="*", metavar="MODULE:ATTRIBUTE", help="ChatAgents or graphs, to answer and to chat")
    add("--db", metavar="PATH", help="a SQLite file or a checkpointer's spec (default: the agent's or yours)")
    add(
        "--context-from", metavar="MODULE:ATTRIBUTE", help="the context= of runs on threads that have no user"
    )
    add("--pages", metavar="NAME:ARGUMENT", action="append", default=[], help="set up a plugin's pages")
    asgi.add_flags(parser, port=8400, token_variable=TOKEN_VARIABLE)
    flags = parser.parse_intermixed_args(arguments)

    # This imports Starlette and the runtime, which --help can spare.
    from agentcore_console._app import create_app

    agents = [load(each) for each in flags.agents]
    context = None if flags.context_from is None else load(flags.context_from)
    with ExitStack() as stack:
        saver = None
        if flags.db is not None or not agents:
            saver = stack.enter_context(default_registry.checkpointers.build(checkpointer_spec(flags.db)))
        token = asgi.find_token(TOKEN_VARIABLE, flags.token_file)
        settings = asgi.guard_settings(flags)
        app = create_app(
            agents, token=token, checkpointer=saver, context=context, pages=flags.pages, **settings
        )
        asgi.run(app, flags.host, flags.port)
    return 0
