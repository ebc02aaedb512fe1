"""The options of `agentcore chat`, and how they combine."""

from __future__ import annotations

import argparse
import json
from typing import Any, NoReturn

from agentcore import AgentCoreError
from agentcore.commands import key_value
from agentcore_cli._input import DB_HELP, json_object, non_empty


class _JsonParser(argparse.ArgumentParser):
    """A parser that reports a usage error as a line of JSON, for `--json`."""

    def error(self, message: str) -> NoReturn:
        print(json.dumps({"type": "error", "error": "UsageError", "message": message}))
        self.exit(2)


def parse_options(arguments: list[str], description: str | None) -> argparse.Namespace:
    """Parse the options, check how they combine, and add `is_new`, `is_one_message` and `is_settling`."""
    parser = _parser(_JsonParser if "--json" in arguments else argparse.ArgumentParser)
    parser.description = description
    options = parser.parse_intermixed_args(arguments)
    options.is_new = not (options.db or options.thread or options.continues)
    # Each of these says what to do with a piped text, so its lines are not turns.
    instructions = (options.message, options.system_text, options.schema, options.schema_multi)
    options.is_one_message = any(each is not None for each in instructions)
    if options.system_text is not None:
        options.system = options.system_text.replace("{", "{{").replace("}", "}}")
    if options.no_save and not options.is_new:
        parser.error("--no-save starts a new chat, so it does not go with -c, --thread or --db")
    options.is_settling = any(
        [options.approve, options.reject, options.answer, options.pending, options.reconcile]
    )
    if options.is_settling:
        if options.is_new:
            parser.error("a new chat has no calls that wait: pass -c, or the chat's --thread or --db")
        if options.message is not None or options.attach:
            parser.error("--pending, --approve, --reject, --answer and --reconcile take no message")
    if options.args is not None and not options.approve:
        parser.error("--args goes with --approve")
    if options.reason and not options.reject:
        parser.error("--reason goes with --reject")
    return options


def _parser(kind: type[argparse.ArgumentParser]) -> argparse.ArgumentParser:
    parser = kind(prog="agentcore chat", allow_abbrev=False)
    add = parser.add_argument

    def add_repeatable(*flags: str, help: str, **details: Any) -> None:
        add(*flags, action="append", default=[], help=f"{help}; repeatable", **details)

    add(
        "message",
        nargs="?",
        metavar="MESSAGE",
        help="answer this, after any piped text, and exit. Without it, each line is a message",
    )
    add_repeatable(
        "-m",
        "--model",
        metavar="SPEC",
        help="such as openai:MODEL (default: the prompt's, AGENTCORE_MODEL, local:). More are fallbacks",
    )
    add_repeatable("--option", metavar="KEY=VALUE", type=key_value, help="a setting of the model")
    add(
        "--window",
        metavar="TOKENS",
        type=_token_count,
        help="drop the oldest messages past this size; 0: never",
    )
    prompt = parser.add_mutually_exclusive_group().add_argument
    prompt("-s", dest="system_text", metavar="TEXT", help="the system prompt, as plain text")
    prompt("--system", metavar="TEMPLATE", help="the system prompt, with {variables}")
    prompt("--prompt", metavar="FILE", type=non_empty, help="a prompt file, or the name of a plugin's prompt")
    add_repeatable("--var", metavar="KEY=VALUE", type=key_value, help="a variable of the prompt")
    add_repeatable("-t", "--tool", metavar="SPEC", help="such as sqlite:shop.db, FILE.py[:NAME] or .mcp.json")
    add_repeatable("--attach", metavar="FILE", help="a file or URL to send with the first message")
    output = parser.add_mutually_exclusive_group().add_argument
    output(
        "--schema",
        type=non_empty,
        help="answer in JSON that fits this: a JSON Schema, a file, or fields such as 'name, age int'",
    )
    output("--schema-multi", metavar="SCHEMA", type=non_empty, help="likewise, with a list of such items")
    thread = parser.add_mutually_exclusive_group().add_argument
    thread("-c", "--continue", dest="continues", action="store_true", help="continue your last chat")
    thread("--thread", metavar="NAME", type=non_empty, help="start or continue the chat of this name")
    add("-n", "--no-save", action="store_true", help="do not save this chat, as AGENTCORE_NO_SAVE=1 does")
    add(
        "--user", metavar="NAME", type=non_empty, help="whose chat it is (default: the thread's user, or you)"
    )
    add("--db", metavar="PATH", type=non_empty, help=DB_HELP)
    form = parser.add_mutually_exclusive_group().add_argument
    form("--plain", action="store_true", help="print Markdown as it is, also on a terminal")
    form("--json", action="store_true", help="print each event or error as a line of JSON")

    approvals = parser.add_argument_group("approvals and questions, for scripts")
    action = approvals.add_mutually_exclusive_group().add_argument
    action("--pending", action="store_true", help="list the thread's calls that wait, and exit")
    action("--approve", metavar="ID", type=non_empty, help="run this call, and finish the turn")
    action("--reject", metavar="ID", type=non_empty, help="refuse this call, and finish the turn")
    action("--answer", nargs=2, metavar=("ID", "ANSWER"), help="answer this question, in JSON or as a text")
    action("--reconcile", metavar="RESULT", type=non_empty, help="say what became of a call that was cut off")
    approvals.add_argument(
        "--args", metavar="JSON", type=_json_argument, help="with --approve: arguments to change"
    )
    approvals.add_argument("--reason", metavar="TEXT", default="", help="with --reject: why, for the model")
    return parser


def _token_count(argument: str) -> int:
    if not argument.isdecimal() or int(argument) == 1:
        raise argparse.ArgumentTypeError("give a number of tokens such as 8000, or 0 for no limit")
    return int(argument)


def _json_argument(argument: str) -> dict[str, Any]:
    try:
        return json_object(argument)
    except AgentCoreError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
