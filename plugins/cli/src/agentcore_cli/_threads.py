"""`agentcore threads`: the options of each action."""

from __future__ import annotations

import argparse
import json
from typing import Any

from agentcore.commands import key_value
from agentcore_cli._input import DB_HELP, checked, non_empty

STATUSES = ("running", "dispatched", "crashed", "paused", "failed", "stopped", "finished")


def threads(arguments: list[str]) -> int:
    """List, inspect, repair, move and erase saved threads."""
    options = _parser().parse_args(arguments)
    from agentcore_cli._thread_actions import run  # It imports the runtime, which --help can spare.

    return run(options)


def _parser() -> argparse.ArgumentParser:
    # These go before the action or after it, so neither place has a default to overwrite the other with.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("--db", metavar="PATH", type=non_empty, help=DB_HELP)
    shared.add_argument("--json", action="store_true", help="print a JSON object for each thread, one a line")
    parser = argparse.ArgumentParser(
        prog="agentcore threads", description=threads.__doc__, parents=[shared], allow_abbrev=False
    )
    actions = parser.add_subparsers(title="actions", dest="action", metavar="ACTION", required=True)

    def action(name: str, about: str, *, takes_thread: bool = True) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=about, description=about, parents=[shared], allow_abbrev=False)
        if takes_thread:
            added.add_argument("thread", metavar="THREAD", type=checked)
        return added

    add = action("list", "list threads, latest change first", takes_thread=False).add_argument
    add("--status", type=str.lower, choices=STATUSES)
    add("--unknown", action="store_true", help="only those with an unknown outcome; this reads each thread")
    add("--metadata", metavar="KEY=VALUE", type=key_value, action="append", default=[], help="repeatable")

    action("show", "show a thread's state, and what it waits for")

    add = action("verify", "check every record of a thread, or of all", takes_thread=False).add_argument
    add("thread", metavar="THREAD", nargs="?", type=checked)
    add("--head", metavar="DIGEST", help="a head that verify gave earlier, which must still be in the chain")

    add = action("replay", "run a thread's recorded steps again, and compare the results").add_argument
    add(
        "graph",
        metavar="MODULE:ATTRIBUTE",
        help="a graph or a ChatAgent; its checkpointer is the default --db",
    )

    reconcile = action("reconcile", "say what became of an effect whose outcome is unknown")
    reconcile.add_argument("effect", metavar="EFFECT", help="its key or idempotency key, as show gives them")
    reconcile.add_argument("--by", metavar="NAME", help="who found out, for the journal (default: you)")
    add = reconcile.add_mutually_exclusive_group(required=True).add_argument
    add("--done", metavar="JSON", type=_result, help="it happened, with this result")
    add("--not-done", action="store_true", help="it did not happen, and may run again")

    add = action("export", "write a thread to a file").add_argument
    add("file", metavar="FILE", type=non_empty)
    add("--overwrite", action="store_true", help="replace the file if it exists")

    add = action("import", "add an exported thread, or LangGraph's threads", takes_thread=False).add_argument
    add("file", metavar="FILE", type=non_empty)
    add("--langgraph", action="store_true", help="FILE is LangGraph's SQLite file: take its finished threads")
    add("--metadata", action="append", default=[], metavar="KEY", help="keep this metadata entry; repeatable")
    add("--module", action="append", default=[], help="import this first, for its classes; repeatable")

    action("prune", "drop a thread's history, and keep what it needs to go on")

    erase = action("erase", "forget a thread, apart from the sums of its tokens and cost", takes_thread=False)
    add = erase.add_mutually_exclusive_group(required=True).add_argument
    add("thread", metavar="THREAD", nargs="?", type=checked)
    add("--all-chats", action="store_true", help="every thread on which you have used agentcore chat")
    return parser


def _result(argument: str) -> list[Any]:
    """Parse the JSON of `--done` into a list of one, since argparse would take null for a missing option."""
    try:
        return [json.loads(checked(argument))]
    except (ValueError, RecursionError):
        raise argparse.ArgumentTypeError(
            """write it as JSON, such as null, '"R-1"' or '{"id": 7}'"""
        ) from None
