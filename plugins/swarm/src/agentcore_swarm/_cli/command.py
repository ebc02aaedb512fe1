"""`agentcore swarm`: runs a team on an objective, and steers runs."""

from __future__ import annotations

import argparse
import json
import os
import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from agentcore.commands import checkpointer_spec, key_value, load

from .._errors import ConfigurationError, ValidationError

if TYPE_CHECKING:
    from .._korch import Korch
    from .._results import RunResult
    from .._swarm import Swarm

_ACTIONS = {
    "run": 'run a team; short: agentcore swarm "OBJECTIVE"',
    "status": "show where a run stands",
    "pause": "ask a run to pause at its next barrier",
    "resume": "go on with a paused, failed or stopped run",
    "edit-resume": "change a paused run's context or trust, and go on",
    "cancel": "end a run",
}
_EXIT_STATUS = {"completed": 0, "paused": 3}
_WORD = re.compile(r"[A-Za-z_-]+")


def swarm_command(arguments: Sequence[str]) -> int:
    """Run a team of agents on an objective, or pause, resume, edit or cancel a run."""
    flags = _parse(arguments)

    from .._events import EVENTS
    from .terminal import show_progress, show_result

    with _open_app(flags) as app:
        for event in EVENTS:
            app.on(event, partial(show_progress, flags))
        result = _act(app, flags)
    show_result(flags, result)
    if flags.action in ("status", "pause", "cancel"):
        return 0
    return _EXIT_STATUS.get(result.status, 1)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse the command line. The default action is `run`, but a lone word is a mistyped action."""
    parser = _parser()
    if not arguments or arguments[0] in (*_ACTIONS, "-h", "--help"):
        return parser.parse_args(arguments)
    word = arguments[0]
    if word.startswith("-"):
        word = parser.parse_known_args(["run", *arguments])[0].objective or ""
    if word in _ACTIONS:
        parser.error(f"put the action first, as in: agentcore swarm {word} ...")
    if _WORD.fullmatch(word):
        from difflib import get_close_matches

        if word.lower() in ("list", "ls"):
            parser.error("runs are threads: list them with agentcore threads list")
        matches = get_close_matches(word.lower(), _ACTIONS, 1)
        hint = f" Did you mean {matches[0]}?" if matches else ""
        parser.error(f"there is no action {word!r}.{hint} To run an objective, put all of it in quotes.")
    return parser.parse_args(["run", *arguments])


def _parser() -> argparse.ArgumentParser:
    """Build the parser, with a subcommand for each action."""
    parser = argparse.ArgumentParser(
        prog="agentcore swarm",
        description=swarm_command.__doc__,
        epilog="Exit status of run, resume and edit-resume: 0 completed, 3 paused, 1 anything else.",
    )
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for action, summary in _ACTIONS.items():
        subparser = actions.add_parser(action, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(action=action, model=[], tool=[])
        add = subparser.add_argument
        if action == "run":
            add("objective", nargs="?", help="what the team should achieve")
            add("--id", help="the run's id (default: a new one)")
            add("--max-supersteps", type=int, default=10, metavar="N", help="from 1 to 100 (default: 10)")
        else:
            add("id", metavar="RUN", help="the run's id")
        if action == "resume":
            decide = subparser.add_mutually_exclusive_group().add_argument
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


def _pair(text: str) -> tuple[str, Any]:
    """Split KEY=VALUE. The value is JSON if it reads as that, and else text."""
    key, value = key_value(text)
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        return key, value


def _open_app(flags: argparse.Namespace) -> Korch | Swarm:
    """Return the `Korch` or `Swarm` that `--app` names, or else a `Korch` made from the other flags."""
    from .._korch import Korch
    from .._swarm import Swarm

    if flags.app is None:
        db = flags.db
        if db is None:
            db = os.environ.get("KORCH_REPOSITORY", "").strip() or None
        repository = checkpointer_spec(db, may_create=flags.action == "run")
        return Korch(model_gateway=flags.model, connectors=flags.tool, repository=repository)
    if flags.model or flags.tool or flags.db:
        raise ConfigurationError("--app has its own model, tools and repository. Leave out -m, -t and --db.")
    app = load(flags.app)
    if not isinstance(app, (Korch, Swarm)):
        raise ConfigurationError(f"{flags.app} is a {type(app).__name__}. Name a Korch or a Swarm.")
    return app


def _act(app: Korch | Swarm, flags: argparse.Namespace) -> RunResult:
    """Carry out the action, and return where the run then stands."""
    from .._swarm import Swarm
    from .terminal import acknowledge

    match flags.action:
        case "status":
            return app.result(flags.id)
        case "pause" | "cancel":
            before = app.result(flags.id)
            after = app.pause(flags.id) if flags.action == "pause" else app.cancel(flags.id)
            acknowledge(flags.action, before, after)
            return after
        case "resume":
            return app.resume(flags.id, _answer(app.result(flags.id), flags))
        case "edit-resume":
            return app.edit_resume(flags.id, updates=dict(flags.set), trust_delta=flags.trust)
    if not isinstance(app, Swarm):
        return app.run(flags.objective or "", max_supersteps=flags.max_supersteps, run_id=flags.id)
    if flags.objective:
        raise ValidationError(f"{flags.app} is a Swarm, which has its own objective. Leave this one out.")
    return app.run(max_supersteps=flags.max_supersteps, run_id=flags.id)


def _answer(result: RunResult, flags: argparse.Namespace) -> object:
    """Return the answer that the flags of `resume` give. Raise if the run waits for one that they lack."""
    from .._graph.review import is_review

    if flags.answer:
        return dict([flags.answer])
    id = flags.approve or flags.reject
    if not id:
        if result.pending:
            raise ValidationError(
                f"{result.reason} Pass --approve or --reject with the id that status shows."
            )
        if result.interrupts and not any(map(is_review, result.interrupts)):
            raise ValidationError(f"{result.reason} Settle that first, as agentcore swarm status shows.")
        return None
    for approval in result.pending:
        if approval.id == id:
            return approval.approved() if flags.approve else approval.rejected()
    raise ValidationError(
        f"No call waits under the id {id!r}. It may be settled: see agentcore swarm status."
    )
