"""The turns of a chat: it sends each message, shows the reply, and gets its calls decided."""

from __future__ import annotations

import argparse
import json
import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, TypeAlias

from agentcore import (
    AgentCoreError,
    Approval,
    Attachment,
    ChatAgent,
    Decision,
    Message,
    Regenerate,
    Reply,
    ToolCall,
    Usage,
)
from agentcore.chat_state import is_notice, split_interrupts
from agentcore.errors import ResumeError
from agentcore.types import Command, Interrupt, UnknownEffect
from agentcore_cli._approvals import lay_out_approval
from agentcore_cli._assembly import Assembly
from agentcore_cli._attachments import read_attachment
from agentcore_cli._input import checked, user_name
from agentcore_cli._output import Status, notify, report_failure
from agentcore_cli._views import View, describe, describe_briefly

TurnInput: TypeAlias = Message | Regenerate | Approval | Decision | Interrupt | Command[Any]
"""What starts or continues a turn. An `Approval` or an `Interrupt` is put to the user first."""


class Conversation:
    """A chat with the agent, on one thread at a time.

    `review` decides a call that needs approval. Without it, or if it returns None, the call is left waiting.
    `ask` does the same for a tool's question.
    """

    def __init__(
        self,
        assembly: Assembly,
        thread: str,
        variables: Mapping[str, str],
        view: View,
        review: Callable[[Approval], Decision | None] | None,
        ask: Callable[[Interrupt], Command[Any] | None] | None,
    ) -> None:
        self.assembly = assembly
        self.thread = thread
        self.view = view
        self.usage = Usage()
        """The tokens that this process has spent, on all threads."""
        self.attached: list[Attachment] = []
        """What goes with the next message."""
        self._given_variables = variables
        self._variables = variables
        self._review = review
        self._ask = ask
        self._last_replies: dict[str, Reply[Any]] = {}
        self._undone: dict[str, list[list[Any]]] = {}
        """For each thread's undos, the toolsets that took something back."""

    @property
    def agent(self) -> ChatAgent[Any]:
        return self.assembly.agent

    def check_variables(self) -> None:
        """Format the prompt once, so that a missing variable is reported before a model is loaded."""
        prompt = self.assembly.prompt
        if hasattr(prompt, "variables"):
            history = {"history": ()} if "history" in getattr(prompt, "placeholders", ()) else {}
            said = {name: ""} if (name := getattr(prompt, "message_variable", None)) else {}
            prompt.format({**said, **self._stored_variables(), **self._variables, **history})

    def move_to(self, thread: str) -> None:
        """Go on in another thread. If it has no variables of its own, it takes the present thread's."""
        variables = {**self._stored_variables(), **self._variables}
        self.thread = thread
        self._variables = self._given_variables if self._stored_variables() else variables

    def attach(self, source: str) -> None:
        self.attached.append(read_attachment(source, self.agent.model.capabilities))

    def answer(self, texts: Iterable[str]) -> Status:
        """Answer each message in turn, and stop at the first that fails or has to wait."""
        for text in texts:
            status = self.say(text)
            if status != Status.OK:
                return status
        return Status.OK

    def say(self, text: str) -> Status:
        """Send a message with whatever is attached, and finish its turn."""
        text = checked(text)
        files = self.attached
        self.attached = []
        return self.take_turn(Message("user", [{"type": "text", "text": text}, *files] if files else text))

    def retry(self) -> Status:
        """Finish the last turn if it is open, and else have its answer given anew."""
        if waiting := self.waiting():
            return self.take_turn(waiting[0])
        history = self.agent.history(self.thread)
        if not history:
            raise AgentCoreError("There is nothing to retry yet.")
        if history[-1].role == "assistant" and not history[-1].tool_calls:
            return self.take_turn(Regenerate())
        latest = next(message for message in reversed(history) if message.role == "user")
        return self.take_turn(Regenerate() if is_notice(latest) else latest)

    def undo(self) -> str:
        """Have the toolsets take back the latest turn that changed something, and return their reports."""
        undoers = [toolset for toolset in self.assembly.toolsets if hasattr(toolset, "undo")]
        if not undoers:
            raise AgentCoreError("No --tool of this chat can undo its changes, as files: and shell: can.")
        turns = [message.id for message in self.agent.history(self.thread) if message.role == "user"]
        for turn_id in reversed(turns):
            if reports := {each: report for each in undoers if (report := each.undo(self.thread, turn_id))}:
                self._undone.setdefault(self.thread, []).append(list(reports))
                return "\n".join(map(str, reports.values()))
        return "There is nothing to undo."

    def redo(self) -> str:
        """Have the toolsets take back this chat's latest undo, and return their reports."""
        undone = self._undone.get(self.thread)
        toolsets = undone.pop() if undone else []
        reports = (str(each.redo(self.thread)) for each in toolsets if hasattr(each, "redo"))
        return "\n".join(reports) or "There is nothing to redo."

    def waiting(self) -> list[Approval | Interrupt]:
        """List the thread's calls that wait for approval, and then its open questions."""
        return _in_order(self.agent.pending(self.thread), self._questions())

    def take_turn(self, given: TurnInput) -> Status:
        """Run a turn to its end, and put each approval and question to the user on the way."""
        while True:
            sent = self._settled(given)
            if sent is None:
                return self._leave_waiting()
            try:
                reply = self._send(sent)
            except ResumeError as error:
                if not (isinstance(given, Interrupt) and given in self._questions()):
                    raise
                report_failure(error)  # The answer did not fit, so they are asked again.
                continue
            waiting = _in_order(reply.pending, _answerable(reply.interrupts))
            if not waiting:
                break
            given = waiting[0]
        if reply.interrupts:
            notify("The turn waits on a question that cannot be answered here. A new message goes ahead.")
            return Status.WAITING
        if reply.message.status == "incomplete":
            notify("(the reply stopped at the token limit; --option max_tokens=N raises it)")
        return Status.OK

    def list_pending(self) -> Status:
        """List the calls that wait for approval or an answer, and those whose outcome is unknown."""
        waiting = self.waiting()
        for each in waiting:
            if isinstance(each, Approval):
                self.view.list_approval(each)
            else:
                self.view.list_question(each)
        unknown = self.agent.unknown(self.thread)
        for call in unknown:
            self._warn_of(call)
        return Status.WAITING if waiting or unknown else Status.OK

    def reconcile(self, result: str) -> Status:
        """Record the result of the oldest call that was cut off."""
        unknown = self.agent.unknown(self.thread)
        if not unknown:
            raise AgentCoreError(f"No call on thread {self.thread} is known to be cut off.")
        with self.assembly.stand_in_on(self.thread) as agent:
            agent.reconcile(unknown[0], result, thread=self.thread, by=user_name())
        notify(f"Recorded as the result of {describe(unknown[0])}")
        return Status.OK

    def decision_from(self, options: argparse.Namespace) -> Decision:
        """Return the decision that `--approve` or `--reject` gives."""
        id = options.approve or options.reject
        for approval in self.agent.pending(self.thread):
            if approval.id == id:
                if options.approve:
                    return approval.approved(args=options.args, by=user_name())
                return approval.rejected(checked(options.reason), by=user_name())
        raise AgentCoreError(
            f"No call waits under the id {id} on thread {self.thread}. It may be settled: see --pending."
        )

    def answer_from(self, id: str, text: str) -> Command[Any]:
        """Return the answer that `--answer` gives: JSON, or else a text."""
        if id not in [question.id for question in self._questions()]:
            raise AgentCoreError(
                f"No question is open under the id {id} on thread {self.thread}. See --pending."
            )
        answer = checked(text)
        with suppress(ValueError, RecursionError):
            answer = json.loads(answer)
        return Command(resume={id: answer}, by=user_name())

    def _questions(self) -> list[Interrupt]:
        state = self.agent.graph.get_state({"configurable": {"thread_id": self.thread}})
        _, questions = split_interrupts(state.interrupts, self.thread)
        return _answerable(questions)

    def _settled(self, given: TurnInput) -> Message | Regenerate | Decision | Command[Any] | None:
        """Put an approval or a question to the user. Returns None if it stays open."""
        if isinstance(given, Approval):
            return self._review(given) if self._review else None
        if isinstance(given, Interrupt):
            return self._ask(given) if self._ask else None
        return given

    def _stored_variables(self) -> dict[str, Any]:
        state = self.agent.graph.get_state({"configurable": {"thread_id": self.thread}})
        return dict(state.values.get("variables", {}))

    def _send(self, given: Message | Regenerate | Decision | Command[Any]) -> Reply[Any]:
        """Send the agent one input, and show its events up to the reply."""
        assembly = self.assembly
        is_message = isinstance(given, Message)
        events = self.agent.stream(
            given,
            thread=self.thread,
            user=assembly.user_of(self.thread),
            variables=self._variables if is_message else None,
            metadata=assembly.storage.new_labels(self.thread, assembly.setup) if is_message else None,
        )
        with self.view.replying(), closing(events):
            for event in events:
                if isinstance(event, Usage):
                    self.usage += event
                if assembly.is_structured and isinstance(event, str):
                    continue  # It may be an attempt that the model has yet to repair.
                if assembly.is_structured and isinstance(event, Reply) and _is_finished(event):
                    self.view.show_value(event.value)
                self.view.show(event)
        assert isinstance(event, Reply)
        self._remark_on(event, self._last_replies.get(self.thread))
        self._last_replies[self.thread] = event
        return event

    def _remark_on(self, reply: Reply[Any], previous: Reply[Any] | None) -> None:
        """Tell the user of tools' errors, of calls that were cut off, and of messages that were dropped."""
        if os.environ.get("AGENTCORE_DEBUG"):
            for error in reply.errors:
                report_failure(error)
        elif reply.errors:  # Their text may hold a key.
            notify("(AGENTCORE_DEBUG=1 shows what the tool raised)")
        for call in reply.unknown:
            if previous is None or call not in previous.unknown:
                self._warn_of(call)
        if previous and previous.history[0].id != reply.history[0].id:
            notify("(to fit its context, the model no longer sees the oldest messages)")

    def _warn_of(self, call: ToolCall) -> None:
        notify(
            f"{describe(call)} was cut off, and may have taken effect. That tool needs approval until "
            f"{'/reconcile' if self._review else '--reconcile'} says what became of the call."
        )

    def _leave_waiting(self) -> Status:
        """Say which calls wait for approval or an answer, and how to give that later."""
        is_saved = self.assembly.storage.is_saved
        again = (
            f"run this chat with --thread {shlex.quote(self.thread)} and no message: on a terminal, or with"
        )
        for approval in self.agent.pending(self.thread):
            if not self._review:
                self.view.show_passages(lay_out_approval(approval))
            advice = (
                f"To decide, {again} --approve {approval.id} or --reject."
                if is_saved
                else "Run the chat on a terminal, or pass --thread to decide later."
            )
            notify(f"{describe_briefly(approval.call)} needs approval, and has not run. {advice}")
        for question in self._questions():
            notify(str(question.value))
            notify(
                f"To answer, {again} --answer {question.id} ANSWER."
                if is_saved
                else "To answer, run the chat on a terminal, or pass --thread."
            )
        return Status.WAITING


def _is_finished(reply: Reply[Any]) -> bool:
    return not reply.interrupts and all(approval.is_set_aside for approval in reply.pending)


def _in_order(approvals: Sequence[Approval], questions: Sequence[Interrupt]) -> list[Approval | Interrupt]:
    """Put the calls that are set aside last, since they cannot be decided while the turn is paused."""
    paused = [approval for approval in approvals if not approval.is_set_aside]
    return [*paused, *questions, *(approval for approval in approvals if approval.is_set_aside)]


def _answerable(questions: Sequence[Interrupt]) -> list[Interrupt]:
    """Leave out the questions about an effect that was cut off, whose answer is no plain value."""
    return [question for question in questions if not isinstance(question.value, UnknownEffect)]
