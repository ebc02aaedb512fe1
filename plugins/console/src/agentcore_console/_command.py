"""`agentcore console`: its flags, and finding the threads that they name."""

from __future__ import annotations

import argparse
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from agentcore import SettingError, default_registry

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver

TOKEN_VARIABLE = "AGENTCORE_CONSOLE_TOKEN"

_SPEC = re.compile(r"(?!sqlite:)[\w-]{2,}:")  # One letter is a drive.


def console(arguments: list[str]) -> int:
    """Open a web page over threads, runs and approvals."""
    from agentcore import asgi

    parser = argparse.ArgumentParser(
        prog="agentcore console", description=console.__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("agent", nargs="?", metavar="MODULE:ATTRIBUTE", help="a ChatAgent or a graph, to answer and to chat")
    add("--db", metavar="PATH", help="a SQLite file or a checkpointer's spec (default: the agent's or yours)")
    add("--context", metavar="MODULE:ATTRIBUTE", help="the context= of every run that the console starts")
    add("--pages", metavar="NAME:ARGUMENT", action="append", default=[], help="set up a plugin's pages")
    asgi.add_flags(parser, port=8400, token_variable=TOKEN_VARIABLE)
    flags = parser.parse_args(arguments)

    # These import Starlette and the runtime, which --help can spare.
    from agentcore_console._operator import wait_for_runs
    from agentcore_console.app import create_app

    agent = None if flags.agent is None else asgi.load(flags.agent)
    context = None if flags.context is None else asgi.load(flags.context)
    with ExitStack() as stack:
        saver = stack.enter_context(_open(flags.db)) if flags.db is not None or agent is None else None
        token = asgi.find_token(TOKEN_VARIABLE, flags.token_file)
        settings = asgi.guard_settings(flags)
        app = create_app(saver, token=token, agent=agent, context=context, pages=flags.pages, **settings)
        stack.callback(wait_for_runs)
        asgi.run(app, flags.host, flags.port)
    return 0


def _open(given: str | None) -> BaseCheckpointSaver:
    """A mistyped path must not become a new, empty database."""
    if given is None:  # Where `agentcore chat` keeps its threads.
        data = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/share"
        given = os.path.join(data, "agentcore", "chats.db")
    if os.path.exists(given) or not _SPEC.match(given):
        file = Path(os.path.expanduser(given.removeprefix("sqlite:")))
        if not (os.path.isfile(file) and file.stat().st_size):
            place = "that address" if re.search("[=@]", given) else file  # It may hold a password.
            raise SettingError(f"There are no threads at {place}. Check it, or pass another with --db.")
        given = f"sqlite:{file}"
    saver: BaseCheckpointSaver = default_registry.checkpointers.build(given)
    return saver
