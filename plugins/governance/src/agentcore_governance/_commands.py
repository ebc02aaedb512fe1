"""`agentcore governance`: a command for each method of the client, and those of whoever runs the servers."""

from __future__ import annotations

import argparse
import json
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from pydantic_core import to_jsonable_python

from agentcore import OutcomeUnknownError, asgi, default_registry
from agentcore.commands import load

from ._client import PLACE_VARIABLE, PROCEDURES, TENANT_VARIABLE, TOKEN_FILE_VARIABLE, Client, setting
from ._errors import LATE_REPLAY, GovernanceError
from ._files import new_private_file, read_text
from ._plane import ControlPlane
from ._procedures.procedure import Procedure
from ._records import PENDING, Receipt
from ._storage.database import open_existing
from ._worker import ToolLike, Worker

# The exit statuses.
OK = 0
FAILED = 1
WAITING = 3
NEEDS_REVIEW = 4

_WORKERS_ONLY = ("claim", "confirm", "finish")
_LISTS = ("roles", "targets")
_JSON = ("action", "operations", "when")

_Handler = Callable[[argparse.Namespace], int | None]
"""Runs one command, and returns its exit status, or None for success."""


def run_governance(arguments: Sequence[str]) -> int:
    """Run the command that the arguments name, and return its exit status."""
    flags = _parser().parse_args(arguments)
    try:
        return flags.run(flags) or OK
    except (GovernanceError, OutcomeUnknownError) as error:
        code = getattr(error, "code", "RESPONSE_LOST")
        escaped = json.dumps(f"{code}: {error}")[1:-1]  # So that no record's text steers the terminal.
        print(f"error: {escaped}", file=sys.stderr)
        return NEEDS_REVIEW if code in (LATE_REPLAY, "RESPONSE_LOST") else FAILED


def _parser() -> argparse.ArgumentParser:
    """Build the parser. The help of a command that is no procedure is its handler's docstring."""
    parser = argparse.ArgumentParser(
        prog="agentcore governance",
        description="Govern the actions that agents propose. Records are printed as JSON, one a line.",
        epilog="Exit status: 1 refused or failed, 3 still pending, 4 the outcome needs review.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        name: str, run: _Handler, summary: str | None = None, *, owns_database: bool = False
    ) -> argparse.ArgumentParser:
        summary = summary or run.__doc__
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        where = "a SQLite file or postgresql:// URL" + ("" if owns_database else ", or the service's URL")
        sub.add_argument("--at", metavar="PLACE", help=f"{where} (default: ${PLACE_VARIABLE})")
        if not owns_database:
            sub.add_argument("--tenant", help=f"default: ${TENANT_VARIABLE}")
            sub.add_argument("--token-file", metavar="PATH", help=f"default: ${TOKEN_FILE_VARIABLE}")
        return sub

    init = command("init", _init, owns_database=True)
    init.add_argument("tenant")
    init.add_argument("--output", required=True, metavar="PATH", help="a new file for the token")
    asgi.add_flags(command("serve", _serve, owns_database=True), port=8710)
    command("backup", _backup, owns_database=True).add_argument("file")
    command("restore", _restore, owns_database=True).add_argument("file")
    worker = command("worker", _work)
    worker.add_argument("tools", nargs="+", help="a spec such as sqlite:shop.db, or MODULE:ATTRIBUTE")
    worker.add_argument("--capability", action="append", metavar="ID", help="serve only those named so")
    worker.add_argument("--concurrency", type=int, default=4, metavar="N", help="how many run at once (4)")
    invoke = command("invoke", _invoke)
    _add_parameters(invoke, PROCEDURES["submit"])
    invoke.add_argument("--wait", type=float, default=90, metavar="SECONDS", help="default: %(default)s")
    for name, procedure in PROCEDURES.items():
        if name in _WORKERS_ONLY:
            continue
        run: _Handler = _issue if name == "issue_token" else _call
        sub = command(name.replace("_", "-"), run, procedure.summary)
        _add_parameters(sub, procedure)
        if run is _issue:
            sub.add_argument("--output", required=True, metavar="PATH", help="a new file for the token")
    return parser


def _add_parameters(parser: argparse.ArgumentParser, procedure: Procedure[Any, Any]) -> None:
    """Give a command an argument for each required parameter, and a flag for each optional one."""
    parser.set_defaults(procedure=procedure)
    for name, parameter in procedure.signature.parameters.items():
        parser.add_argument(
            name if parameter.default is parameter.empty else f"--{name}",
            nargs="*" if name in _LISTS else None,
            help="JSON, or @FILE" if name in _JSON else None,
        )


def _arguments(flags: argparse.Namespace) -> dict[str, Any]:
    """Return the procedure's arguments, as far as the command line gave them."""
    given = {name: getattr(flags, name) for name in flags.procedure.signature.parameters}
    return {
        name: _json(name, text) if name in _JSON else text for name, text in given.items() if text is not None
    }


def _json(name: str, text: str) -> Any:
    try:
        return json.loads(read_text(text[1:]) if text.startswith("@") else text)
    except (ValueError, RecursionError) as error:
        raise GovernanceError(f"The argument {name} is not JSON: {error}. Give JSON, or @FILE.") from None


def _client(flags: argparse.Namespace) -> Client:
    return Client.from_env(place=flags.at, tenant=flags.tenant, token_file=flags.token_file)


def _existing_plane(flags: argparse.Namespace) -> ControlPlane:
    """Open the control plane that the flags name, and refuse to make a new one."""
    place = setting(flags.at, PLACE_VARIABLE)
    open_existing(place).close()
    return ControlPlane(place)


def _show(result: object) -> None:
    """Print a record, or each record of a list, as one line of JSON."""
    if result is None:
        return
    records = result if isinstance(result, list) else [result]
    for record in records:
        print(json.dumps(to_jsonable_python(record)))  # In ASCII, so no record's text steers a terminal.


def _exit_status(receipt: Receipt) -> int:
    if receipt.status in ("unknown", "expired"):
        return NEEDS_REVIEW
    if receipt.status in PENDING:
        return WAITING
    return OK if receipt.status == "succeeded" else FAILED


def _call(flags: argparse.Namespace) -> int:
    """Call the procedure that the command stands for, and print its result."""
    with _client(flags) as client:
        result = getattr(client, flags.procedure.name)(**_arguments(flags))
        _show(result)
    return _exit_status(result) if flags.procedure.name in ("submit", "receipt") else OK


def _invoke(flags: argparse.Namespace) -> int:
    """Ask for an action, and wait for its receipt."""
    with _client(flags) as client:
        receipt = client.invoke(**_arguments(flags), wait=flags.wait)
        _show(receipt)
    return _exit_status(receipt)


def _issue(flags: argparse.Namespace) -> None:
    """Issue a token, and write its secret to a private file instead of printing it."""
    with _client(flags) as client, new_private_file(flags.output) as file:
        token = client.issue_token(**_arguments(flags))
        print(token.secret, file=file)
    _show(token.model_dump(exclude={"secret"}))


def _init(flags: argparse.Namespace) -> None:
    """Make the database and the tenant if they are new, and write a token for the identity admin."""
    with new_private_file(flags.output) as file, ControlPlane(setting(flags.at, PLACE_VARIABLE)) as plane:
        print(plane.admin_token(flags.tenant), file=file)


def _serve(flags: argparse.Namespace) -> None:
    """Serve the control plane over HTTP."""
    with _existing_plane(flags) as plane:
        asgi.run(plane.create_app(**asgi.guard_settings(flags)), flags.host, flags.port)


def _backup(flags: argparse.Namespace) -> None:
    """Write every tenant's records to a new private file."""
    with _existing_plane(flags) as plane:
        plane.backup(flags.file)


def _restore(flags: argparse.Namespace) -> None:
    """Fill a new database from a backup."""
    with ControlPlane(setting(flags.at, PLACE_VARIABLE)) as plane:
        plane.restore(flags.file)


def _work(flags: argparse.Namespace) -> int:
    """Run queued workloads with these tools, until Ctrl-C or SIGTERM."""
    tools = [tool for source in flags.tools for tool in _load(source)]
    with ExitStack() as opened:
        stop_at_sigterm(opened)
        client = opened.enter_context(_client(flags))
        worker = Worker(client, tools, capabilities=flags.capability, concurrency=flags.concurrency)
        opened.enter_context(worker)
        print("The worker is ready.", file=sys.stderr, flush=True)
        worker.join()
    return FAILED  # A worker stops by itself only when it loses its token or its role.


def _load(source: str) -> list[ToolLike]:
    """Return the tools that MODULE:ATTRIBUTE names. A spec is passed on for the worker to build."""
    is_python = re.fullmatch(r"(.+\.py|[\w.]+):[\w.]+", source)
    if not is_python or default_registry.tools.get(source.partition(":")[0]):
        return [source]
    found = load(source)
    return list(found) if isinstance(found, list | tuple) else [found]


def stop_at_sigterm(opened: ExitStack) -> None:
    """Make SIGTERM unwind the `with` blocks as Ctrl-C does, until `opened` closes."""
    earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    opened.callback(signal.signal, signal.SIGTERM, earlier)
