"""`agentcore serve`: serves the agents and graphs that the command line names."""

from __future__ import annotations

import argparse
import gc
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import agentcore
from agentcore.commands import checkpointer_spec, key_value, load, printable

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from ._project import Project
    from ._served import Listing, Target

_TOKEN_VARIABLE = "AGENTCORE_SERVE_TOKEN"
_DEFAULT_DB = "agentcore-serve.db"
_YOUNG_OBJECTS = 20_000


def serve_command(arguments: Sequence[str]) -> int:
    """Serve agents and graphs to chat front ends and other clients."""
    from ._loading import load_targets
    from ._project import load_graphs, prepare_process
    from ._startup_loop import StartupLoop

    flags = _parser().parse_args(arguments)
    project = _find_project(flags.targets)
    if project:
        prepare_process(project)
    if project or flags.langgraph:
        install = agentcore.default_registry.kind("import_hooks").require("langgraph")
        install()
    with closing(StartupLoop()) as startup:
        listings = load_graphs(project, startup.run) if project else load_targets(flags.targets, startup.run)
        _serve(listings, project, flags, startup.loop)
    return 0


def _serve(
    listings: Mapping[str, Listing],
    project: Project | None,
    flags: argparse.Namespace,
    loop: AbstractEventLoop | None,
) -> None:
    from agentcore import asgi

    from ._app import create_app
    from ._project import open_store

    targets = {name: listing.target for name, listing in listings.items()}
    folder = project.folder if project else Path.cwd()
    agents = [each for each in targets.values() if isinstance(each, agentcore.ChatAgent)]
    db = checkpointer_spec(str(folder / _DEFAULT_DB) if flags.db is None else flags.db, may_create=True)

    def announce(address: str) -> None:
        _announce_database(db, targets)
        url = f"{address}/v1" if agents else address
        print(printable(f"Serving {', '.join(targets)} at {url}"), file=sys.stderr, flush=True)

    with ExitStack() as stack:
        for agent in agents:
            stack.enter_context(agent)
        app = create_app(
            listings,
            identify=load(flags.identify) if flags.identify else None,
            context_for=load(flags.context_for) if flags.context_for else None,
            token=asgi.find_token(_TOKEN_VARIABLE, flags.token_file),
            db=db,
            store=stack.enter_context(open_store(project, db)) if project else None,
            variables=dict(flags.var),
            trust_system=flags.trust_system,
            drain_seconds=flags.drain_seconds,
            max_runs_per_user=flags.max_runs_per_user,
            max_schedules_per_user=flags.max_schedules_per_user,
            max_streams_per_user=flags.max_streams_per_user,
            **asgi.guard_settings(flags),
        )
        stack.enter_context(_exiting_on_sigterm())
        _collect_garbage_less_often()
        asgi.run(app, flags.host, flags.port, ready=announce, drain=app.drain, loop=loop)


def _find_project(references: Sequence[str]) -> Project | None:
    """Read the langgraph.json that the command line means, if it means one."""
    from ._project import PROJECT_FILE, read_project

    if not references and not Path(PROJECT_FILE).is_file():
        raise agentcore.SettingError(f"Name what to serve, as in app:agent. There is no {PROJECT_FILE} here.")
    paths = [Path(reference).expanduser() for reference in references or [PROJECT_FILE]]
    files = [path for path in paths if path.suffix.lower() == ".json" or path.is_dir()]
    if not files:
        return None
    if len(paths) > 1:
        raise agentcore.SettingError('A project is served alone. List the others in its "graphs".')
    [path] = files
    return read_project(path / PROJECT_FILE if path.is_dir() else path)


def _announce_database(spec: str, targets: Mapping[str, Target]) -> None:
    from agentcore.network import hide_url_secrets

    from ._served import has_checkpointer

    is_file = spec.startswith("sqlite:")
    place = Path(spec.removeprefix("sqlite:")).absolute() if is_file else hide_url_secrets(spec)
    if names := [name for name, target in targets.items() if not has_checkpointer(target)]:
        print(printable(f"The threads of {', '.join(names)} are kept in {place}"), file=sys.stderr)
    elif any(each.store is None for each in targets.values() if not isinstance(each, agentcore.ChatAgent)):
        print(printable(f"The store is kept in {place}"), file=sys.stderr)


def _collect_garbage_less_often() -> None:
    """Python's default has the collector go over each turn's objects three times while they are in use."""
    gc.freeze()  # What has been loaded stays.
    gc.set_threshold(_YOUNG_OBJECTS)


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """uvicorn raises the signal again after its shutdown. That must not skip the closing of the agents."""
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _parser() -> argparse.ArgumentParser:
    from agentcore import asgi

    from ._app import DRAIN_SECONDS, MAX_BODY
    from ._limits import FOR_TOKEN, PER_USER

    parser = argparse.ArgumentParser(prog="agentcore serve", description=serve_command.__doc__)
    add = parser.add_argument
    what = "an agent or a graph, as in app:agent or app.py:graph, or a langgraph.json or its folder"
    add("targets", nargs="*", metavar="MODULE:ATTRIBUTE", help=f"{what} (default: the langgraph.json here)")
    add("--langgraph", action="store_true", help="make `import langgraph` give AgentCore, as a project does")
    where = f"a SQLite file or a PostgreSQL URL, for what has no checkpointer (default: {_DEFAULT_DB})"
    add("--db", help=where)
    add("--var", action="append", default=[], type=key_value, metavar="KEY=VALUE", help="for the prompt")
    add("--identify", metavar="MODULE:ATTRIBUTE", help="turns each request that has the token into a Caller")
    add("--context-for", metavar="MODULE:ATTRIBUTE", help="gives a graph's context for a user")
    add("--trust-system", action="store_true", help="let clients' system messages keep their role")
    grace = "how long runs may go on after SIGTERM (default: %(default)s)"
    add("--drain-seconds", type=float, default=DRAIN_SECONDS, metavar="SECONDS", help=grace)
    defaults = f"By default each is {PER_USER}, or {FOR_TOKEN:,} without --identify."
    limits = parser.add_argument_group("limits", defaults)
    for kind in ("runs", "schedules", "streams"):
        limits.add_argument(f"--max-{kind}-per-user", type=int, metavar="N")
    asgi.add_flags(parser, port=8000, token_variable=_TOKEN_VARIABLE, max_body=MAX_BODY)
    return parser
