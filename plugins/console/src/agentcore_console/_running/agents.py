"""The console's agents, and which of them may run a thread."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

from agentcore import AgentCoreError, Message, SettingError
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.runs import Backlog, Run
from agentcore.thread_index import ThreadIndex
from agentcore_console._running.cut_off import CutOffEffects
from agentcore_console._running.operator import ORIGIN, Operator, graph_of

_KEPT_MESSAGES = 1000
_TELLING_STEPS = 25
"""How many of its latest steps say whose a thread is, if it records no agent."""


class Agents:
    """The console's agents, and the threads that it shows. Without an agent, nothing runs."""

    def __init__(self, given: Sequence[Any], saver: BaseCheckpointSaver | None, context: Any) -> None:
        """Without a `saver`, the threads are those that the agents share."""
        self.saver = saver or _shared_saver(given)
        self.backlog = Backlog(self.saver)
        self.index = ThreadIndex(self.saver)
        self.cut_off = CutOffEffects(self.saver)
        self.operators = [Operator(each, self.saver, context) for each in given]
        self.chatting = [each for each in self.operators if each.can_chat]
        """The operators with which a new chat can start."""
        self._sent: OrderedDict[str, Message] = OrderedDict()
        for name, count in Counter(each.name for each in self.operators).items():
            if count > 1:
                raise SettingError(
                    f"{count} of the agents are named {name!r}, so their threads cannot be told apart. "
                    "Give each a name= of its own."
                )

    def open(self) -> None:
        """Take up the runs that an earlier console has left."""
        for operator in self.operators:
            operator.runner.open()

    def close(self) -> None:
        """Let unsafe tools finish, and leave the rest of the runs to the next console."""
        for operator in self.operators:
            operator.runner.close()

    def named(self, name: str) -> Operator | None:
        return next((each for each in self.operators if each.name == name), None)

    def keep_message(self, run: Run, message: Message) -> None:
        """Remember a run's message, so that it can be given back after its stored copy is erased."""
        self._sent[run.id] = message
        if len(self._sent) > _KEPT_MESSAGES:
            self._sent.popitem(last=False)

    def message_of(self, run: Run) -> Message | None:
        """Return a run's message, if it was typed into a console. No input check has seen a customer's."""
        if run.origin != ORIGIN:
            return None
        message = self._sent.get(run.id) or self.backlog.input_of(run)
        if not isinstance(message, Message):
            return None
        self.keep_message(run, message)
        return message

    def operator_of(self, info: ThreadInfo) -> Operator | None:
        """Return a thread's operator, or None unless the thread is certain to be one agent's."""
        owners = self._possible_owners(info)
        return owners[0] if len(owners) == 1 else None

    def require_operator(self, thread: str, chosen: str = "") -> Operator:
        """Return a thread's operator, or raise an error that says why the console may not run it.

        `chosen` names the agent of a new chat, where there are several.
        """
        if not self.operators:
            raise AgentCoreError("That needs the agent's code. Start with: agentcore console app:agent")
        info = self.saver.get_thread(thread)
        if info is None:
            return self._for_new_chat(chosen)
        owners = self._possible_owners(info)
        if len(owners) == 1 and chosen in ("", owners[0].name):
            return owners[0]
        if info.agent is not None:
            problem = f"belongs to the agent {info.agent!r}. Start the console with that one"
        elif owners:
            problem = "records no agent, and may be that of several. Start the console with its own alone"
        else:
            problem = "is another graph's. Start the console with that one"
        raise AgentCoreError(f"Thread {thread!r} {problem}.")

    def version_of(self, thread: str) -> Hashable:
        """Return a value that changes when a page about the thread would."""
        info = self.saver.get_thread(thread)
        last = self.saver.last_record(thread)
        # Only the lock tells that a run has died.
        is_held = info and info.status == "running" and self.saver.is_locked(thread)
        work = self.backlog.read(thread)
        running = (run for run in work.runs if run.status == "running")
        replies = [each.reply_so_far(run) for run in running for each in self.chatting]
        return (info and info.status, last and last.digest, is_held, work.version, work.is_served, *replies)

    def _for_new_chat(self, chosen: str) -> Operator:
        matches = [each for each in self.chatting if chosen in ("", each.name)]
        if not self.chatting:
            raise AgentCoreError("To chat, start the console with a ChatAgent: agentcore console app:agent")
        if len(matches) != 1:
            names = ", ".join(each.name for each in self.chatting)
            raise AgentCoreError(f"Choose the agent to chat with: {names}. Nothing was sent.")
        return matches[0]

    def _possible_owners(self, info: ThreadInfo) -> list[Operator]:
        owners = [each for each in self.operators if each.owns(info)]
        if info.agent is not None or not owners or self.saver.last_record(info.id) is None:
            return owners
        overview = self.saver.read_thread(info.id)
        steps = self.saver.read_steps(info.id, limit=_TELLING_STEPS).steps
        nodes = {*overview.next, *(task.node for step in steps for task in step.tasks)}
        return [each for each in owners if each.knows(nodes, overview.values)]


def _shared_saver(agents: Sequence[Any]) -> BaseCheckpointSaver:
    """Return the checkpointer that the agents have, or one in memory if none has any."""
    if not agents:
        raise SettingError("The console needs a checkpointer or an agent.")
    given = (graph_of(each).checkpointer for each in agents)
    savers = {each.location: each for each in given if isinstance(each, BaseCheckpointSaver)}
    if len(savers) > 1:
        raise SettingError(
            "The agents keep their threads in different places, and a console shows one. "
            "Give them the same checkpointer, or name the one to show, with --db or checkpointer=."
        )
    return next(iter(savers.values())) if savers else InMemorySaver()
