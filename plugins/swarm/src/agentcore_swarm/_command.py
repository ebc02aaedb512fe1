"""`agentcore swarm`: runs a team on an objective, and steers runs."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import ConfigurationError, ValidationError

if TYPE_CHECKING:
    from ._results import RunResult
    from ._services import Korch, Swarm

_ACTIONS = {
    "run": 'run a team; short: agentcore swarm "OBJECTIVE"',
    "status": "show where a run stands",
    "pause": "ask a run to pause at its next barrier",
    "resume": "go on with a paused, failed or stopped run",
    "edit-resume": "change a paused run's context or trust, and go on",
    "cancel": "end a run",
}
_EXIT_STATUS = {"completed": 0, "paused": 3}
_SPEC = re.compile(r"(?!sqlite:)[\w-]{2,}:")  # One letter is a drive.


def swarm_command(arguments: Sequence[str]) -> int:
    """Run a team of agents on an objective, or pause, resume, edit or cancel a run."""
    is_named = not arguments or arguments[0] in (*_ACTIONS, "edit_resume", "-h", "--help")
    flags = _parser().parse_args(arguments if is_named else ["run", *arguments])

    from ._hooks import EVENTS
    from ._terminal import show_progress, show_result

    with _service(flags) as service:
        for event in EVENTS:
            service.on(event, show_progress)
        result = _act(service, flags)
    show_result(result, _options_to_repeat(flags))
    return 0 if flags.action in ("status", "pause", "cancel") else _EXIT_STATUS.get(result.status, 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentcore swarm", description=swarm_command.__doc__)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for action, summary in _ACTIONS.items():
        aliases = ["edit_resume"] if action == "edit-resume" else []
        each = actions.add_parser(
            action, aliases=aliases, help=summary, description=summary, allow_abbrev=False
        )
        each.set_defaults(action=action, model=[], tool=[])
        add = each.add_argument
        if action == "run":
            add("objective", nargs="?", help="what the team should achieve")
            add("--id", help="the run's id (default: a new one)")
            add("--max-supersteps", type=int, default=10, metavar="N", help="from 1 to 100 (default: 10)")
        else:
            add("id", metavar="RUN", help="the run's id")
        if action == "resume":
            decide = each.add_mutually_exclusive_group().add_argument
            decide("--approve", metavar="ID", help="let a waiting tool call run")
            decide("--reject", metavar="ID", help="refuse a waiting tool call")
            decide("--answer", type=_pair, metavar="ID=VALUE", help="answer an agent's question")
        if action == "edit-resume":
            add("--set", action="append", default=[], type=_pair, metavar="KEY=VALUE", help="in the context")
            add("--trust", type=float, default=0.0, metavar="DELTA", help="to add to the trust score")
        if action in ("run", "resume", "edit-resume"):
            add("-m", "--model", action="append", metavar="SPEC", help="a model; repeat it for fallbacks")
            add("-t", "--tool", action="append", metavar="SPEC", help="a connector, such as sqlite:shop.db")
        add(
            "--db", metavar="PATH", help="a SQLite file or a checkpointer's spec (default: one file per user)"
        )
        add("--app", metavar="MODULE:ATTRIBUTE", help="your own Korch or Swarm, with its own settings")
    return parser


def _options_to_repeat(flags: argparse.Namespace) -> str:
    """A spec may hold a password, so it is not printed."""
    if flags.app:
        return shlex.join(["--app", flags.app])
    db = ["--db", "SPEC" if _SPEC.match(flags.db) else flags.db] if flags.db else []
    return shlex.join([*db, *["-t", "SPEC"] * len(flags.tool)])


def _pair(text: str) -> tuple[str, Any]:
    """The value is JSON if it reads as that, and else text."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError("write a name, an = and a value")
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        return key, value


def _service(flags: argparse.Namespace) -> Korch | Swarm:
    from agentcore import commands

    from ._services import Korch, Swarm

    if flags.app is None:
        repository = _repository(flags.db, may_create=flags.action == "run")
        return Korch(model_gateway=flags.model, connectors=flags.tool, repository=repository)
    if flags.model or flags.tool or flags.db:
        raise ConfigurationError("--app has its own model, tools and repository. Leave out -m, -t and --db.")
    if not isinstance(service := commands.load(flags.app), (Korch, Swarm)):
        raise ConfigurationError(f"{flags.app} is a {type(service).__name__}. Name a Korch or a Swarm.")
    return service


def _repository(given: str | None, *, may_create: bool) -> str:
    """By default the file of `agentcore chat`, which the console opens too."""
    given = given or os.environ.get("KORCH_REPOSITORY", "").strip()
    if _SPEC.match(given) and not os.path.exists(given):
        return given
    if re.search(r"://|\b(host|dbname|password)\s*=", given) and not os.path.exists(given):
        raise ConfigurationError("Write a server's address as postgres://USER@HOST/DATABASE.")
    data = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/share"
    file = Path(os.path.expanduser(given.removeprefix("sqlite:") or f"{data}/agentcore/chats.db"))
    if not (may_create or file.is_file()):
        raise ConfigurationError(f"There are no runs at {file}. Check the path, or pass another with --db.")
    if not given:
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigurationError(
                f"Cannot make {file.parent}: {error.strerror}. Pass --db PATH."
            ) from None
    return f"sqlite:{file}"


def _act(service: Korch | Swarm, flags: argparse.Namespace) -> RunResult:
    from ._services import Swarm

    match flags.action:
        case "status":
            return service.result(flags.id)
        case "pause":
            return service.pause(flags.id)
        case "cancel":
            return service.cancel(flags.id)
        case "resume":
            return service.resume(flags.id, _answer(service.result(flags.id), flags))
        case "edit-resume":
            return service.edit_resume(flags.id, updates=dict(flags.set), trust_delta=flags.trust)
    if not isinstance(service, Swarm):
        return service.run(flags.objective or "", max_supersteps=flags.max_supersteps, run_id=flags.id)
    if flags.objective:
        raise ValidationError(f"{flags.app} is a Swarm, which has its own objective. Leave this one out.")
    return service.run(max_supersteps=flags.max_supersteps, run_id=flags.id)


def _answer(result: RunResult, flags: argparse.Namespace) -> object:
    if flags.answer:
        return dict([flags.answer])
    if not (id := flags.approve or flags.reject):
        if result.pending:
            raise ValidationError(
                f"{result.reason} Pass --approve or --reject with the id that status shows."
            )
        return None
    for approval in (each for each in result.pending if each.id == id):
        return approval.approved() if flags.approve else approval.rejected()
    raise ValidationError(
        f"No call waits under the id {id!r}. It may be settled: see agentcore swarm status."
    )
