"""The turns of a chat: it streams each reply, and asks for approvals."""

from __future__ import annotations

import getpass
import json
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass

from agentcore import Approval, ChatAgent, Decision, Reply, ToolCall, ToolResult
from agentcore_cli._input import ask, checked, has_terminal
from agentcore_cli._output import ReplyPrinter, Status, notify, report_failure

_PREVIEW_LENGTH = 200


@dataclass(frozen=True)
class Conversation:
    agent: ChatAgent
    thread: str
    variables: Mapping[str, str]
    is_saved: bool

    def answer(self, messages: Iterable[str]) -> Status:
        """Answer each in turn, and stop at the first that fails or has to wait."""
        for message in messages:
            if status := self._take_turn(message):
                return status
        return Status.OK

    def converse(self) -> Status:
        """Chat on the terminal until the input ends. The status is that of the last turn."""
        notify("Ctrl-C stops a reply, and Ctrl-D leaves.")
        waiting = self.agent.pending(self.thread)
        status = self._survive_turn(waiting[0]) if waiting else Status.OK
        while True:
            try:
                if message := ask("> "):
                    status = self._survive_turn(message)
            except KeyboardInterrupt:
                notify("")
                notify("Ctrl-D leaves.")
            except UnicodeDecodeError as error:
                notify(f"error: That line is not {error.encoding} text. Check the terminal's encoding.")
            except EOFError:
                notify("")
                return status

    def _survive_turn(self, start: str | Approval) -> Status:
        try:
            return self._take_turn(start)
        except KeyboardInterrupt:
            notify("(stopped)")
            return Status.OK
        except BrokenPipeError:
            raise
        except Exception as error:
            report_failure(error)
            return Status.FAILED

    def _take_turn(self, start: str | Approval) -> Status:
        step = start
        while True:
            if isinstance(step, str):
                reply = self._show(checked(step))
            elif decision := _decide(step):
                reply = self._show(decision)
            else:
                return self._leave_waiting(step)
            if not reply.pending:
                break
            step = reply.pending[0]
        if reply.interrupts:
            notify("The turn waits on a question that cannot be answered here. A new message goes ahead.")
            return Status.WAITING
        if reply.message.status == "incomplete":
            notify("(the reply stopped at the token limit; --option max_tokens=N raises it)")
        return Status.OK

    def _show(self, input: str | Decision) -> Reply:
        variables = self.variables if isinstance(input, str) else None
        printer = ReplyPrinter()
        try:
            with closing(self.agent.stream(input, thread=self.thread, variables=variables)) as events:
                for event in events:
                    if isinstance(event, str):
                        printer.write(event)
                        continue
                    printer.end_line()
                    if isinstance(event, ToolCall):
                        notify(f"[{_preview(_describe(event))}]")
                    elif isinstance(event, ToolResult) and event.is_error:
                        notify(f"[{_preview(f'{event.name}: {event.text}')}]")
        finally:
            printer.end_line()
        assert isinstance(event, Reply)
        return event

    def _leave_waiting(self, approval: Approval) -> Status:
        advice = (
            "To decide, run this chat on a terminal, without a message."
            if self.is_saved
            else "Run the chat on a terminal, or pass --thread to decide later."
        )
        notify(f"{_describe(approval.call)} needs approval, and has not run. {advice}")
        return Status.WAITING


def _decide(approval: Approval) -> Decision | None:
    """None if there is nobody to ask."""
    if not has_terminal():
        return None
    if approval.note:
        notify(approval.note)
    notify(f"Approval needed: {_describe(approval.call)}")  # In full: the decision is about all of it.
    while True:
        try:
            answer, _, reason = ask("Run it? [y, or n and a reason] ").partition(" ")
        except EOFError:
            notify("")
            return None
        if answer.lower() in ("y", "yes") and not reason:
            return approval.approved(by=_user_name())
        if answer.lower().rstrip(",") in ("n", "no"):
            return approval.rejected(checked(reason.strip()), by=_user_name())


def _user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def _describe(call: ToolCall) -> str:
    return f"{call.name} {call.invalid_args or json.dumps(call.args, ensure_ascii=False, default=repr)}"


def _preview(text: str) -> str:
    return text if len(text) <= _PREVIEW_LENGTH else f"{text[:_PREVIEW_LENGTH]}..."
