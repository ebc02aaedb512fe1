"""An agent's stored threads, between turns: reading them, and settling what a turn left open."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from agentcore._agent.conversation.extras import EDIT
from agentcore._agent.conversation.history import is_answered, last_turn, why_abandoned
from agentcore._agent.conversation.tool_messages import noting_edit, result_message
from agentcore._agent.conversation.unknown_outcomes import unknown_calls
from agentcore._agent.graph_state import MODEL, TOOLS
from agentcore._agent.handoffs import Team
from agentcore._agent.tool_step.approvals import Approval, Decision, as_approved
from agentcore._agent.tool_step.effects import effect_key
from agentcore._agent.turn.replies import approvals_among
from agentcore._agent.turn.state import AbandonRequest, Turn
from agentcore._agent.turn.transport import run_options
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._journal.log.actions import settle_action
from agentcore._journal.log.history import Saved, Trail
from agentcore._journal.log.ids import checkpoint_id
from agentcore._journal.log.records import ThreadInfo
from agentcore._runtime.recording.ownership import check_owner, wrong_agent
from agentcore._runtime.terms import Access
from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.graph import CompiledStateGraph
from agentcore.types import StateSnapshot

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]


class Thread:
    """One thread as it was when this was made."""

    def __init__(self, graph: Graph, team: Team, name: str) -> None:
        self._graph, self._team, self.name = graph, team, name
        self._saver: Any = graph.checkpointer
        self._user: str | None = None
        self._info: ThreadInfo | None = None
        self._refresh()

    def _refresh(self) -> None:
        # The sequence number comes first, so that no record can come between it and the snapshot unseen.
        last = self._saver.last_record(str(self.name))
        self._last_sequence = last.sequence if last else 0
        self.snapshot = self._read()

    def enter_as(self, user: str | None) -> str | None:
        """Check that this agent and user may continue the thread, and return whose it then is."""
        info = self._info = self._saver.get_thread(str(self.name))
        check_owner(info, self._graph._agent_names, user)
        if info and info.agent is None:
            self._check_open_calls_are_ours()
        self._user = info.user if info and user is None else user
        return self._user

    def _check_open_calls_are_ours(self) -> None:
        """A thread that records no agent still names the one that made each open call."""
        if TOOLS not in self.snapshot.next or (head := self._head()) is None:
            return
        names = self._graph._agent_names
        for send, *_ in head.agenda.sends:
            speaker = send.arg["speaker"]
            if speaker not in names and not self._team.has_member(speaker):
                raise wrong_agent(self.name, speaker, names[0])

    def _head(self) -> Saved | None:
        return Trail(self._saver, str(self.name), "").newest()

    @property
    def values(self) -> Mapping[str, Any]:
        values: Mapping[str, Any] = self.snapshot.values
        return values

    @property
    def pending(self) -> tuple[Approval, ...]:
        return approvals_among(self.snapshot.interrupts, self.name)

    @property
    def access(self) -> Access:
        """The terms for a run that rests on what was read here. It is refused if another came between."""
        return Access(self._user, self._last_sequence)

    def _continue(self, turn: Turn) -> Any:
        config = {"configurable": {"thread_id": self.name}}
        return self._graph.invoke(None, config, **run_options(turn, self.access))

    def history(self) -> list[Message]:
        """With what a context window has dropped. Each compression names the checkpoint before it."""
        values = self.values
        stretches = [values.get("messages", ())]
        while archive := values.get("agent_archive"):
            id = checkpoint_id(self.name, "", archive["checkpoint"])
            values = self._read(checkpoint_id=id).values  # Empty, if the thread was pruned since.
            stretches.append(values.get("messages", ())[: archive["count"]])
        # A protected message is in several: it takes its first place, and its last version.
        return [*{m.id: as_message(m) for stretch in reversed(stretches) for m in stretch}.values()]

    @property
    def has_unreported_answer(self) -> bool:
        """Whether the last run got its answer, and crashed or was stopped before its caller had the reply."""
        if (info := self._info) is None or info.status in ("finished", "paused"):
            return False
        if info.status == "running" and info.sequence == self._last_sequence:
            return False  # The run that crashed had recorded nothing, so the answer is of an earlier one.
        has_work_left = any(task.result is None for task in self.snapshot.tasks)
        return not has_work_left and is_answered(last_turn(self.values.get("messages", ())))

    def finish_run(self) -> None:
        """Take the run that has an unreported answer to its end. The same message is then a new one."""
        self._continue(Turn.begin(self._team, None, self.name))

    def has_crashed_after(self, decision: Decision) -> bool:
        """Whether the last run was given this very decision, and crashed without cutting a call off."""
        if self._info is None or self._info.status != "running" or self._cut_off():
            return False
        for saved in Trail(self._saver, str(self.name), ""):
            if decision in saved.notes.answers.values():
                return True
            if saved.header.source == "input" or saved.notes.answers:
                break
        return False

    @property
    def can_run_open_calls(self) -> bool:
        """Whether it stands in a step of tools in which nothing has failed or was cut off."""
        has_failed = any(task.error for task in self.snapshot.tasks)
        return TOOLS in self.snapshot.next and not has_failed and not self._cut_off()

    def abandon_open_calls(self) -> None:
        """Finish an unfinished step of tools. Only a run can: it holds the thread, and sees the effects."""
        if reasons := {task.id: why_abandoned(task) for task in self.snapshot.tasks if task.name == TOOLS}:
            turn = replace(Turn.begin(self._team, None, self.name), request=AbandonRequest(reasons))
            settled = self._continue(turn)
            self._refresh()
            if self.values["messages"][-1].id != settled["messages"][-1].id:
                raise ThreadBusyError(f"Another run has just written thread {self.name!r}. Try again.")

    def unknown(self) -> list[ToolCall]:
        return [*(call for call, _ in self._doubts()), *self._cut_off()]

    def _doubts(self) -> list[tuple[ToolCall, Message]]:
        return unknown_calls([*map(as_message, self.values.get("messages", ()))])

    def _cut_off(self) -> list[ToolCall]:
        """The calls that a crash or a stop has left running, which no message mentions yet."""
        if TOOLS not in self.snapshot.next or (head := self._head()) is None:
            return []
        keys = {effect.key for effect in self._saver.read_thread(self.name).unknown_effects}
        asked = next(m.tool_calls for m in reversed(last_turn(self.values["messages"])) if m.tool_calls)
        return [as_approved(call, head.notes.answers.values()) for call in asked if effect_key(call) in keys]

    def reconcile(self, call: ToolCall, result: object, done: bool | None) -> None:
        self.enter_as(None)
        if self._info and self._info.agent is None:
            # Any agent may record a verdict, as the command line's does. That must not make it the owner.
            self._graph = self._graph.with_config()
            self._graph._serve_agents(())
        if call in self.unknown():  # A wrong call must withdraw no approval.
            self.abandon_open_calls()
        if (doubt := dict(reversed(self._doubts())).get(call)) is None:
            raise ResumeError(
                f"Thread {self.name!r} has no such call to {call.name} with an unknown outcome."
            )
        reply = noting_edit(result_message(call, result), doubt.extra.get(EDIT))
        update = {"messages": [reply.with_id(doubt.id)]}
        self._graph.update_state({"configurable": {"thread_id": self.name}}, update, MODEL)
        if done is not None:
            settle_action(self._saver, str(self.name), effect_key(call), done=done, result=reply)

    def _read(self, **place: str) -> StateSnapshot:
        return self._graph.get_state({"configurable": {"thread_id": self.name, **place}})
