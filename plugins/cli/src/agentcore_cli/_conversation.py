"""The turns of a chat: it sends each message, shows the reply, and gets its calls decided."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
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
from agentcore_cli._assembly import Assembly
from agentcore_cli._attachments import read_attachment
from agentcore_cli._input import checked, user_name
from agentcore_cli._output import Status, notify, report_failure
from agentcore_cli._views import View, describe

Step: TypeAlias = Message | Regenerate | Approval | Decision


class Conversation:
    def __init__(
        self,
        assembly: Assembly,
        thread: str,
        variables: Mapping[str, str],
        view: View,
        review: Callable[[Approval], Decision | None] | None,
    ) -> None:
        """Without `review`, or if it gives None, a call that needs approval is left waiting."""
        self.assembly, self.thread, self.view = assembly, thread, view
        self._given, self._variables, self._review = variables, variables, review
        self.usage = Usage()
        """Of this process, on all threads."""
        self.attached: list[str | Attachment] = []
        """For the next message."""
        self._replies: dict[str, Reply[Any]] = {}

    @property
    def agent(self) -> ChatAgent[Any]:
        return self.assembly.agent

    def check_variables(self) -> None:
        if hasattr(prompt := self.assembly.prompt, "variables"):
            history = {"history": ()} if "history" in getattr(prompt, "placeholders", ()) else {}
            prompt.format({**self._stored_variables(), **self._variables, **history})

    def move_to(self, thread: str) -> None:
        """A thread with no variables of its own takes this one's."""
        variables = {**self._stored_variables(), **self._variables}
        self.thread = thread
        self._variables = self._given if self._stored_variables() else variables

    def attach(self, source: str) -> None:
        self.attached.append(read_attachment(source, self.agent.model.capabilities))

    def answer(self, texts: Iterable[str]) -> Status:
        """Answer each in turn, and stop at the first that fails or has to wait."""
        for text in texts:
            if status := self.say(text):
                return status
        return Status.OK

    def say(self, text: str) -> Status:
        text = "\n\n".join([*(each for each in self.attached if isinstance(each, str)), checked(text)])
        files = [each for each in self.attached if isinstance(each, Attachment)]
        self.attached = []
        return self.take_turn(Message("user", [{"type": "text", "text": text}, *files] if files else text))

    def retry(self) -> Status:
        """Finish the last turn if it is open, and else have its answer given anew."""
        if waiting := self.agent.pending(self.thread):
            return self.take_turn(waiting[0])
        if not (history := self.agent.history(self.thread)):
            raise AgentCoreError("There is nothing to retry yet.")
        if history[-1].role == "assistant" and not history[-1].tool_calls:
            return self.take_turn(Regenerate())
        return self.take_turn(next(message for message in reversed(history) if message.role == "user"))

    def take_turn(self, step: Step) -> Status:
        while True:
            if isinstance(step, Approval):
                if not (decision := self._review and self._review(step)):
                    return self._leave_waiting()
                step = decision
            reply = self._send(step)
            if not reply.pending:
                break
            step = reply.pending[0]
        if reply.interrupts:
            notify("The turn waits on a question that cannot be answered here. A new message goes ahead.")
            return Status.WAITING
        if reply.message.status == "incomplete":
            notify("(the reply stopped at the token limit; --option max_tokens=N raises it)")
        return Status.OK

    def list_pending(self) -> Status:
        waiting = self.agent.pending(self.thread)
        for approval in waiting:
            self.view.list_approval(approval)
        unknown = self.agent.unknown(self.thread)
        for call in unknown:
            self._warn_of(call)
        return Status.WAITING if waiting or unknown else Status.OK

    def reconcile(self, result: str) -> Status:
        """Of the oldest call that was cut off."""
        if not (unknown := self.agent.unknown(self.thread)):
            raise AgentCoreError(f"No call on thread {self.thread} is known to be cut off.")
        with self.assembly.stand_in_on(self.thread) as agent:
            agent.reconcile(unknown[0], result, thread=self.thread)
        notify(f"Recorded as the result of {describe(unknown[0])}")
        return Status.OK

    def decision_from(self, options: argparse.Namespace) -> Decision:
        """What `--approve` or `--reject` says."""
        id = options.approve or options.reject
        for approval in self.agent.pending(self.thread):
            if approval.id == id and options.approve:
                return approval.approved(args=options.args, by=user_name())
            if approval.id == id:
                return approval.rejected(checked(options.reason), by=user_name())
        raise AgentCoreError(
            f"No call waits under the id {id} on thread {self.thread}. It may be settled: see --pending."
        )

    def _stored_variables(self) -> dict[str, Any]:
        state = self.agent.graph.get_state({"configurable": {"thread_id": self.thread}})
        return dict(state.values.get("variables", {}))

    def _send(self, step: Message | Regenerate | Decision) -> Reply[Any]:
        variables = self._variables if isinstance(step, Message) else None
        events = self.agent.stream(step, thread=self.thread, variables=variables)
        with self.view.replying(), closing(events):
            for event in events:
                if isinstance(event, Usage):
                    self.usage += event
                self.view.show(event)
        assert isinstance(event, Reply)
        self._remark_on(event, self._replies.get(self.thread))
        self._replies[self.thread] = event
        return event

    def _remark_on(self, reply: Reply[Any], previous: Reply[Any] | None) -> None:
        if os.environ.get("AGENTCORE_DEBUG"):
            for error in reply.errors:
                report_failure(error)
        elif reply.errors:  # Their text may hold a key.
            notify("(AGENTCORE_DEBUG=1 shows what the tool raised)")
        for call in (call for call in reply.unknown if not (previous and call in previous.unknown)):
            self._warn_of(call)
        if previous and previous.history[0].id != reply.history[0].id:
            notify("(to fit its context, the model no longer sees the oldest messages)")

    def _warn_of(self, call: ToolCall) -> None:
        notify(
            f"{describe(call)} was cut off, and may have taken effect. That tool needs approval until "
            f"{'/reconcile' if self._review else '--reconcile'} says what became of the call."
        )

    def _leave_waiting(self) -> Status:
        for approval in self.agent.pending(self.thread):
            advice = (
                f"To decide, run this chat without a message: on a terminal, or with --approve {approval.id} "
                "or --reject."
                if self.assembly.is_saved
                else "Run the chat on a terminal, or pass --thread to decide later."
            )
            notify(f"{describe(approval.call)} needs approval, and has not run. {advice}")
        return Status.WAITING
