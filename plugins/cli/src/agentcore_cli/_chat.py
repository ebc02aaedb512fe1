"""`agentcore chat`: its options, and which kind of chat they ask for."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import closing
from typing import TYPE_CHECKING, Any, NoReturn

from agentcore import AgentCoreError
from agentcore.commands import key_value
from agentcore_cli._input import DB_HELP, checked, has_terminal, json_object, non_empty, piped_lines
from agentcore_cli._output import Status, can_draw_on, notify

if TYPE_CHECKING:
    from agentcore_cli._views import View

DEFAULT_THREAD = "default"


def chat(arguments: list[str]) -> int:
    """Chat with a model, or ask it one thing."""
    options = _parse(arguments)
    view = _view(options)
    try:
        return _run(options, view)
    except BrokenPipeError:
        raise
    except Exception as error:
        view.fail(error)
        return Status.FAILED


def _run(options: argparse.Namespace, view: View) -> Status:
    """Do what the options ask: settle a call, answer one message, or chat on a terminal or a pipe."""
    # These import the runtime, which --help can spare.
    from agentcore_cli._assembly import Assembly
    from agentcore_cli._conversation import Conversation
    from agentcore_cli._terminal.answering import Answerer
    from agentcore_cli._terminal.editing import Editor
    from agentcore_cli._terminal.reviewing import Reviewer
    from agentcore_cli._terminal.session import TerminalChat

    message = _only_message(options.message)
    is_attended = has_terminal() and not options.json
    editor = Editor()
    with closing(Assembly(options)) as assembly:
        reviewer = Reviewer(editor, assembly.agent.tools) if is_attended else None
        answerer = Answerer(editor) if is_attended else None
        conversation = Conversation(
            assembly, options.thread or DEFAULT_THREAD, dict(options.var), view, reviewer, answerer
        )
        if options.pending:
            return conversation.list_pending()
        if options.reconcile:
            return conversation.reconcile(checked(options.reconcile))
        # Mistakes show now, and not after a download.
        decision = conversation.decision_from(options) if options.approve or options.reject else None
        answer = conversation.answer_from(*options.answer) if options.answer else None
        conversation.check_variables()
        for source in options.attach:
            conversation.attach(source)
        notify(assembly.banner)
        assembly.load()
        if given := decision or answer:
            return conversation.take_turn(given)
        if message is not None:
            return conversation.answer([message])
        if is_attended:
            return TerminalChat(conversation, editor).run()
        return conversation.answer(filter(None, map(str.strip, piped_lines())))


def _view(options: argparse.Namespace) -> View:
    """Choose how replies are shown: as JSON, as plain text, or drawn on the terminal."""
    from agentcore_cli._views import JsonView, View

    if options.json:
        return JsonView()
    if options.plain or not (can_draw_on(sys.stdout) and can_draw_on(sys.stderr)):
        return View()
    from agentcore_cli._terminal.screen import ScreenView  # It imports rich.

    return ScreenView()


class _JsonParser(argparse.ArgumentParser):
    """A parser that reports a usage error as a line of JSON, for `--json`."""

    def error(self, message: str) -> NoReturn:
        print(json.dumps({"type": "error", "error": "UsageError", "message": message}))
        self.exit(2)


def _parse(arguments: list[str]) -> argparse.Namespace:
    """Parse the options, check how they combine, and add `is_saved` and `is_settling` to them."""
    parser = _parser(_JsonParser if "--json" in arguments else argparse.ArgumentParser)
    options = parser.parse_intermixed_args(arguments)
    options.is_saved = bool(options.db or options.thread)
    options.is_settling = any(
        [options.approve, options.reject, options.answer, options.pending, options.reconcile]
    )
    if options.is_settling:
        if not options.is_saved:
            parser.error("only a saved chat has calls that wait: pass its --thread or --db")
        if options.message is not None or options.attach:
            parser.error("--pending, --approve, --reject, --answer and --reconcile take no message")
    if options.args is not None and not options.approve:
        parser.error("--args goes with --approve")
    if options.reason and not options.reject:
        parser.error("--reason goes with --reject")
    return options


def _parser(kind: type[argparse.ArgumentParser]) -> argparse.ArgumentParser:
    parser = kind(prog="agentcore chat", description=chat.__doc__, allow_abbrev=False)
    add = parser.add_argument

    def add_repeatable(*flags: str, help: str, **details: Any) -> None:
        add(*flags, action="append", default=[], help=f"{help}; repeatable", **details)

    add(
        "message",
        nargs="?",
        metavar="MESSAGE",
        help="answer this and exit; '-' reads it from standard input. Without it, each line is a message",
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
    prompt("--system", metavar="TEXT", help="the system prompt, which may have {variables}")
    prompt("--prompt", metavar="FILE", type=non_empty, help="a prompt file, or the name of a plugin's prompt")
    add_repeatable("--var", metavar="KEY=VALUE", type=key_value, help="a variable of the prompt")
    add_repeatable("-t", "--tool", metavar="SPEC", help="such as sqlite:shop.db, FILE.py[:NAME] or .mcp.json")
    add_repeatable("--attach", metavar="FILE", help="a file or URL to send with the first message")
    add("--thread", metavar="NAME", type=non_empty, help="save the chat under this name, or continue it")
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


def _only_message(given: str | None) -> str | None:
    """Return the message that the command line gives, if any. "-" reads it from standard input."""
    if given is None:
        return None
    message = "".join(piped_lines()).strip("\n") if given == "-" else checked(given)
    if not message.strip():
        raise AgentCoreError("The message is empty. Write one, or leave it out to open a chat.")
    return message
