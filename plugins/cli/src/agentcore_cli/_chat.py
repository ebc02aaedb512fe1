"""`agentcore chat`: its options, and which kind of chat they ask for."""

from __future__ import annotations

import argparse
import sys
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from agentcore import AgentCoreError
from agentcore_cli._chat_options import parse_options
from agentcore_cli._input import checked, has_terminal, piped_lines, piped_text
from agentcore_cli._output import Status, can_draw_on, notify

if TYPE_CHECKING:
    from agentcore_cli._views import View


def chat(arguments: list[str]) -> int:
    """Chat with a model, or ask it one thing."""
    options = parse_options(arguments, chat.__doc__)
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
    from agentcore_cli._chat_setup import ChatSetup
    from agentcore_cli._chat_storage import ChatStorage
    from agentcore_cli._conversation import Conversation
    from agentcore_cli._terminal.answering import Answerer
    from agentcore_cli._terminal.editing import Editor
    from agentcore_cli._terminal.reviewing import Reviewer
    from agentcore_cli._terminal.session import TerminalChat

    message = _only_message(options)
    is_attended = has_terminal() and not options.json
    editor = Editor()
    with ExitStack() as opened:
        storage = opened.enter_context(closing(ChatStorage(options)))
        thread = storage.first_thread()
        # These call no model, so they need none of its settings again.
        earlier = ChatSetup() if options.pending or options.reconcile else storage.setup_of(thread)
        assembly = opened.enter_context(closing(Assembly(options, storage, earlier)))
        reviewer = Reviewer(editor, assembly.agent.tools, view) if is_attended else None
        answerer = Answerer(editor) if is_attended else None
        conversation = Conversation(assembly, thread, dict(options.var), view, reviewer, answerer)
        if options.pending:
            return conversation.list_pending()
        if options.reconcile:
            return conversation.reconcile(checked(options.reconcile))
        if assembly.tool_specs and not options.tool:
            notify(f"Tools, as before: {', '.join(assembly.tool_specs)}")
        elif earlier.has_tools and not options.tool:
            if message is None and conversation.waiting() and not options.reject:
                raise AgentCoreError("A call of this chat's tools waits. Pass its --tool options again.")
            notify("This chat had tools. To use them, pass --tool again.")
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


def _only_message(options: argparse.Namespace) -> str | None:
    """Return the one message to answer: the piped text, and then the argument. None starts a chat."""
    given = options.message
    if options.is_settling or not options.is_one_message or (given is None and has_terminal()):
        return None
    piped = "" if has_terminal() and given != "-" else piped_text()
    said = "" if given in (None, "-") else checked(given)
    message = "\n\n".join(part for part in (piped, said) if part.strip())
    if not message:
        raise AgentCoreError("The message is empty. Write one, or leave it out to open a chat.")
    return message
