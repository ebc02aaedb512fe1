"""An agent's stored threads, between turns: reading them, and settling what a turn left open."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, TypeAlias

from agentcore._agent.conversation.extras import EDIT, RECONCILED_BY, reconciled_by, with_extra
from agentcore._agent.conversation.history import abandonment_reason, is_answered, last_turn
from agentcore._agent.conversation.tool_messages import result_message, stated_result, with_edit_note
from agentcore._agent.conversation.unknown_outcomes import reconciled, unknown_calls
from agentcore._agent.graph_state import MODEL, SET_ASIDE, TOOLS
from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.approvals import Approval, Decision, as_approved
from agentcore._agent.tool_step.effects import effect_key
from agentcore._agent.tool_step.inner_records import inner_calls_among
from agentcore._agent.tool_step.set_aside import SetAsideCall, entries_of
from agentcore._agent.turn.pending import is_labelled, set_aside_approvals
from agentcore._agent.turn.replies import approvals_among
from agentcore._agent.turn.state import AbandonRequest, Turn
from agentcore._agent.turn.transport import run_options
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._journal.log.actions import settle_action
from agentcore._journal.log.commits import busy
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint, values_at_rest
from agentcore._journal.log.ids import checkpoint_id
from agentcore._journal.log.records import Scalar
from agentcore._journal.log.storage import Head
from agentcore._journal.log.writer import Log
from agentcore._runtime.recording.ownership import check_owner, wrong_agent
from agentcore._runtime.terms import WriteConditions
from agentcore.checkpoint._overview import is_being_written
from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.graph import START, CompiledStateGraph
from agentcore.types import StateSnapshot, UnknownEffect

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]


class StoredThread:
    """A thread as it was stored when this was made. All of a turn's reads before its run go through here."""

    def __init__(self, graph: Graph, group: AgentGroup, name: str, head: Head | None = None) -> None:
        """Read the thread. Given a `head` that `is_at_rest`, that takes no call to the checkpointer."""
        self.name = name
        self._graph = graph
        self._group = group
        self._saver: Any = graph.checkpointer
        self._user: str | None = None
        self._refresh(head)

    def _refresh(self, head: Head | None = None) -> None:
        # The head comes first, so that no record can come between it and the snapshot unseen.
        if head is None:
            [head] = self._saver.read_heads([str(self.name)])
        self._info = head.info
        self._last_sequence = head.last.sequence if head.last else 0
        values = values_at_rest(self._saver, head)
        self.is_at_rest = values is not None
        """Whether it is new or finished, so that a new message has nothing to look up or to settle."""
        self.snapshot = (
            self._read() if values is None else StateSnapshot(values, (), {}, None, None, None, (), ())
        )

    def enter_as(self, user: str | None) -> str | None:
        """Check that this agent and user may continue the thread, and return whose it then is."""
        info = self._info
        check_owner(info, self._graph._agent_names, user)
        if info and info.agent is None:
            self._check_open_calls_are_ours()
        self._user = info.user if info and user is None else user
        return self._user

    def _check_open_calls_are_ours(self) -> None:
        """Raise if another agent made an open call. A call names its agent, even if its thread doesn't."""
        if TOOLS not in self.snapshot.next or (head := self._head()) is None:
            return
        names = self._graph._agent_names
        for send, *_ in head.agenda.sends:
            speaker = send.arg["speaker"]
            if speaker not in names and not self._group.has_member(speaker):
                raise wrong_agent(self.name, speaker, names[0])

    def _head(self) -> StoredCheckpoint | None:
        """The thread's newest checkpoint, as the journal has it."""
        return CheckpointReader(self._saver, str(self.name), "").newest()

    @property
    def values(self) -> Mapping[str, Any]:
        values: Mapping[str, Any] = self.snapshot.values
        return values

    @property
    def metadata(self) -> Mapping[str, Scalar]:
        return self._info.metadata if self._info else {}

    @property
    def pending(self) -> tuple[Approval, ...]:
        """The calls that wait for approval: those that pause the turn, and then those that are set aside."""
        set_aside = set_aside_approvals(self._saver, self.name) if self.values.get(SET_ASIDE) else ()
        return (*self.paused_approvals, *set_aside)

    @property
    def paused_approvals(self) -> tuple[Approval, ...]:
        return approvals_among(self.snapshot.interrupts, self.name)

    @property
    def is_labelled(self) -> bool:
        """Whether the index says that it may have approvals without being paused."""
        return is_labelled(self._info)

    def set_aside_call(self, approval_id: str) -> SetAsideCall | None:
        """The entry of the call that was set aside under this id, even if a turn has claimed it."""
        entries = entries_of(self.values.get(SET_ASIDE))
        return next((entry for entry in entries if entry["approval"].id == approval_id), None)

    def check_not_paused(self, sent: str) -> None:
        """Raise if a new turn would withdraw an approval or a question. `sent` names what would begin it."""
        if any(not isinstance(question.value, UnknownEffect) for question in self.snapshot.interrupts):
            raise ThreadBusyError(
                f"Thread {self.name!r} is paused for an approval or a question, which this {sent} would "
                "withdraw. Send it again when that is settled."
            )

    def check_not_running(self) -> None:
        """Raise ThreadBusyError if a run has the thread."""
        if is_being_written(self._saver, str(self.name)):
            raise busy(self.name)

    @property
    def access(self) -> WriteConditions:
        """The condition for a run that relies on what was read here: no other run may have come between."""
        # An agent decides for itself which message is new.
        return WriteConditions(self._user, self._last_sequence, may_be_resent=False)

    def _continue(self, invoke: Callable[..., Any], turn: Turn) -> Any:
        config = {"configurable": {"thread_id": self.name}}
        return invoke(None, config, **run_options(turn, self.access))

    def history(self) -> list[Message]:
        """The whole conversation, including what a context window has dropped.

        Each compression names the checkpoint before it, so this follows those back.
        """
        values = self.values
        segments = [values.get("messages", ())]
        while archive := values.get("agent_archive"):
            id = checkpoint_id(self.name, "", archive["checkpoint"])
            values = self._read(checkpoint_id=id).values  # Empty, if the thread was pruned since.
            segments.append(values.get("messages", ())[: archive["count"]])
        # A protected message is in several segments: it takes its first place, and its last version.
        by_id = {message.id: as_message(message) for segment in reversed(segments) for message in segment}
        return list(by_id.values())

    @property
    def has_unreported_answer(self) -> bool:
        """Whether the last run got its answer, and crashed or was stopped before its caller had the reply."""
        info = self._info
        if info is None or info.status in ("finished", "paused"):
            return False
        if info.status == "running" and info.sequence == self._last_sequence:
            return False  # The run that crashed had recorded nothing, so the answer is of an earlier one.
        has_work_left = any(task.result is None for task in self.snapshot.tasks)
        return not has_work_left and is_answered(last_turn(self.values.get("messages", ())))

    async def finish_run(self, mode: Mode) -> None:
        """Take the run that has an unreported answer to its end. The same message is then a new one."""
        turn = Turn.begin(self._group, None, self.name)
        if mode.is_async:
            await self._continue(self._graph.ainvoke, turn)
        else:
            self._continue(self._graph.invoke, turn)

    @property
    def has_crashed_cleanly(self) -> bool:
        """Whether the last run has not ended, as after a crash, and has cut no call off."""
        return self._info is not None and self._info.status == "running" and not self._cut_off_calls()

    def has_crashed_after(self, decision: Decision) -> bool:
        """Whether the last run was given this very decision, and crashed without cutting a call off."""
        return self.has_crashed_cleanly and self._step_with(decision) is not None

    def calls_beside(self, decision: Decision) -> list[ToolCall]:
        """The calls that the latest decision may be about: the model's, and those of their tools."""
        calls = [call for message in last_turn(self.values["messages"]) for call in message.tool_calls]
        saved = self._step_with(decision)
        return [*calls, *inner_calls_among(saved.latest_effects() if saved else (), calls)]

    def _step_with(self, decision: Decision) -> StoredCheckpoint | None:
        """The checkpoint of the turn's latest step that was answered, if it was given this decision."""
        for saved in CheckpointReader(self._saver, str(self.name), ""):
            if decision in saved.notes.answers.values():
                return saved
            if saved.header.source == "input" or saved.notes.answers:
                break
        return None

    @property
    def can_run_open_calls(self) -> bool:
        """Whether the thread stands in a step of tools in which nothing has failed or was cut off."""
        has_failed = any(task.error for task in self.snapshot.tasks)
        return TOOLS in self.snapshot.next and not has_failed and not self._cut_off_calls()

    @property
    def has_step_to_resume(self) -> bool:
        """Whether a run was cut short before it took its input, or in a step of tools that can go on."""
        is_paused = self._info is not None and self._info.status == "paused"
        return START in self.snapshot.next or (self.can_run_open_calls and not is_paused)

    @property
    def is_between_batches(self) -> bool:
        """Whether a run has stopped where the model's node would have started calls that are queued."""
        return MODEL in self.snapshot.next and bool(self.values.get("agent_queued_calls"))

    def abandon_open_calls(self) -> None:
        """Reply to the calls that a turn has left open, without running them.

        That takes a run, since only a run holds the thread's lock and sees its effects.
        """
        reasons = {task.id: abandonment_reason(task) for task in self.snapshot.tasks if task.name == TOOLS}
        if reasons or self.is_between_batches:
            turn = replace(Turn.begin(self._group, None, self.name), request=AbandonRequest(reasons))
            settled = self._continue(self._graph.invoke, turn)
            self._refresh()
            if self.values["messages"][-1].id != settled["messages"][-1].id:
                raise ThreadBusyError(f"Another run has just written thread {self.name!r}. Try again.")

    def unknown(self) -> list[ToolCall]:
        """The calls whose outcome is unknown."""
        return [*(call for call, _ in self._unknown_in_history()), *self._cut_off_calls()]

    def _unknown_in_history(self) -> list[tuple[ToolCall, Message]]:
        return unknown_calls([as_message(message) for message in self.values.get("messages", ())])

    def _cut_off_calls(self) -> list[ToolCall]:
        """The calls that a crash or a stop has left running, which no message mentions yet."""
        if TOOLS not in self.snapshot.next or (head := self._head()) is None:
            return []
        keys = {effect.key for effect in self._saver.read_thread(self.name).unknown_effects}
        effects = head.latest_effects() if keys else []
        tasks = {effect.task for effect in effects if effect.status == "started"}
        # An inner agent cannot go on past a call of its own that was cut off.
        keys.update(effect.key for effect in effects if effect.status == "entered" and effect.task in tasks)
        turn_messages = last_turn(self.values["messages"])
        asked = next(message.tool_calls for message in reversed(turn_messages) if message.tool_calls)
        calls = [*asked, *inner_calls_among(effects, asked)]
        return [as_approved(call, head.notes.answers.values()) for call in calls if effect_key(call) in keys]

    def reconcile(self, call: ToolCall, result: object, done: bool | None, by: str | None) -> None:
        """Put `result` in place of the message which says that the call's outcome is unknown."""
        self.enter_as(None)
        if self._info and self._info.agent is None:
            # Any agent may record a verdict, as the command line's does. That must not make it the owner.
            self._graph = self._graph.with_config()
            self._graph._serve_agents(())
        was_finished = self._info is not None and self._info.status == "finished"
        if call in self.unknown():  # A wrong call must withdraw no approval.
            self.abandon_open_calls()
        placeholder = next((message for each, message in self._unknown_in_history() if each == call), None)
        if placeholder is None:
            raise ResumeError(
                f"Thread {self.name!r} has no such call to {call.name} with an unknown outcome."
            )
        result = stated_result(result, done=done)
        message = reconciled(placeholder, call, result)
        if by:
            message = with_extra(message, {RECONCILED_BY: [*reconciled_by(placeholder), by]})
        self._graph.update_state({"configurable": {"thread_id": self.name}}, {"messages": [message]}, MODEL)
        if not (was_finished or is_answered(last_turn(self.values["messages"]))):
            self._mark_unfinished()
        if done is not None:
            reply = with_edit_note(result_message(call, result), placeholder.extra.get(EDIT))
            settle_action(self._saver, str(self.name), effect_key(call), done=done, result=reply)

    def _mark_unfinished(self) -> None:
        """List the thread as stopped. An edit leaves it "finished", although the model has yet to answer."""
        with suppress(ThreadBusyError), closing(Log(self._saver, str(self.name))) as log:
            log.renew_status()
            log.close("stopped")

    def _read(self, **place: str) -> StateSnapshot:
        return self._graph.get_state({"configurable": {"thread_id": self.name, **place}})
