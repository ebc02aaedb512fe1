"""An agent's stored threads, between turns: reading them, and settling what a turn left open."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from agentcore._agent.approvals import Approval, as_approved
from agentcore._agent.calling import effect_key, noting_edit, result_message
from agentcore._agent.errands import ERRAND_KEY, Errand
from agentcore._agent.history import last_turn, why_abandoned
from agentcore._agent.marks import EDIT, unknown_calls
from agentcore._agent.replies import approvals_among
from agentcore._agent.state import MODEL, TOOLS
from agentcore._agent.teams import Team
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._journal.history import Trail
from agentcore._journal.ids import checkpoint_id
from agentcore._runtime.settings import HEAD_KEY
from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.graph import CompiledStateGraph
from agentcore.types import StateSnapshot

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]


class Thread:
    """One thread as it was when this was made."""

    def __init__(self, graph: Graph, team: Team, name: str) -> None:
        self._graph, self._team, self.name = graph, team, name
        self.snapshot = self._read()

    @property
    def values(self) -> Mapping[str, Any]:
        values: Mapping[str, Any] = self.snapshot.values
        return values

    @property
    def pending(self) -> tuple[Approval, ...]:
        return approvals_among(self.snapshot.interrupts, self.name)

    def config(self, errand: Errand) -> dict[str, Any]:
        """For a run that rests on what was read here, and so is refused if another has come between."""
        head = self.snapshot.config["configurable"].get("checkpoint_id", "")
        return {"configurable": {"thread_id": self.name, HEAD_KEY: head, ERRAND_KEY: errand}}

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

    def abandon_open_calls(self) -> None:
        """Finish an unfinished step of tools. Only a run can: it holds the thread, and sees the effects."""
        if reasons := {task.id: why_abandoned(task) for task in self.snapshot.tasks if task.name == TOOLS}:
            errand = Errand(self._team, None, self.name)
            errand.abandons = reasons
            settled = self._graph.invoke(None, self.config(errand))
            self.snapshot = self._read()
            if self.values["messages"][-1].id != settled["messages"][-1].id:
                raise ThreadBusyError(f"Another run has just written thread {self.name!r}. Try again.")

    def unknown(self) -> list[ToolCall]:
        return [*(call for call, _ in self._doubts()), *self._cut_off()]

    def _doubts(self) -> list[tuple[ToolCall, Message]]:
        return unknown_calls([*map(as_message, self.values.get("messages", ()))])

    def _cut_off(self) -> list[ToolCall]:
        """The calls that a crash or a stop has left running, which no message mentions yet."""
        saver: Any = self._graph.checkpointer
        if TOOLS not in self.snapshot.next or (head := Trail(saver, self.name, "").newest()) is None:
            return []
        keys = {effect.key for effect in saver.read_thread(self.name).unknown_effects}
        asked = next(m.tool_calls for m in reversed(last_turn(self.values["messages"])) if m.tool_calls)
        return [as_approved(call, head.notes.answers.values()) for call in asked if effect_key(call) in keys]

    def reconcile(self, call: ToolCall, result: object) -> None:
        if call in self.unknown():  # A wrong call must withdraw no approval.
            self.abandon_open_calls()
        if (doubt := dict(reversed(self._doubts())).get(call)) is None:
            raise ResumeError(
                f"Thread {self.name!r} has no such call to {call.name} with an unknown outcome."
            )
        reply = noting_edit(result_message(call, result), doubt.extra.get(EDIT))
        update = {"messages": [reply.with_id(doubt.id)]}
        self._graph.update_state({"configurable": {"thread_id": self.name}}, update, MODEL)

    def _read(self, **place: str) -> StateSnapshot:
        return self._graph.get_state({"configurable": {"thread_id": self.name, **place}})
