"""Runs the agent on a person's behalf, in the background, so that no page waits for a whole turn."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agentcore import ChatAgent, Decision, Regenerate, SettingError, ToolCall, Usage
from agentcore.checkpoint.base import BaseCheckpointSaver, Record, RecordedCheckpoint, ThreadInfo
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.constants import START
from agentcore.errors import ThreadBusyError
from agentcore.types import Command
from agentcore_console._web.views import explain

_PATIENCE_SECONDS = 0.5
"""How long a form waits for its job, so that a quick one has ended when the next page shows."""
_OS_THREAD_NAME = "agentcore-console"
_WITHHELD = (
    "This thread has a user, so the console's own context was not used. "
    "If the run needs a context, give the ChatAgent context_for=."
)


def wait_for_runs() -> None:
    """Wait for every job to end.

    Call it before the checkpointer is closed, or a tool's result would be lost and its outcome unknown.
    """
    for os_thread in threading.enumerate():
        if os_thread.name == _OS_THREAD_NAME:
            os_thread.join()


@dataclass
class Job:
    """A run that the console has started in the background, as its pages show it."""

    is_running: bool = True
    text: str = ""
    """What the model has written of its current message."""
    problem: str = ""
    sent: str = ""
    """The person's message, to offer again if it fails."""
    failed_at: Record | None = None
    """The thread's last record when the job failed."""


class Operator:
    """Starts runs of the console's agent or graph, one at a time on each thread."""

    def __init__(self, agent: Any, saver: BaseCheckpointSaver | None, context: Any) -> None:
        if not (isinstance(agent, ChatAgent) or hasattr(agent, "get_state_history")):
            raise SettingError(
                f"The agent is a {type(agent).__name__}. Give a ChatAgent or a compiled graph."
            )
        own = (agent.graph if isinstance(agent, ChatAgent) else agent).checkpointer
        self.saver = saver or (own if isinstance(own, BaseCheckpointSaver) else InMemorySaver())
        self._chat: ChatAgent[Any] | None = None
        if isinstance(agent, ChatAgent):
            self._chat = agent if own is self.saver else agent.variant(checkpointer=self.saver)
            self.graph = self._chat.graph
        else:
            self.graph = agent.copy({"checkpointer": self.saver})
        self.can_chat = self._chat is not None
        self._context = context
        self._lock = threading.Lock()
        self._jobs: dict[str, Job] = {}
        """Each thread's latest job, while it runs or if it has failed."""

    def job_on(self, thread: str) -> Job | None:
        """Return the job that runs on a thread, or the one that failed if the thread has not moved since."""
        job = self._jobs.get(thread)
        return job if job and (job.is_running or job.failed_at == self.saver.last_record(thread)) else None

    def owns(self, info: ThreadInfo) -> bool:
        """Whether a thread records this agent, or none. Only a ChatAgent can find a user's context."""
        if self._chat:
            return self._chat.owns(info)
        return info.user is None and info.agent in (None, self.graph.name)

    def knows(self, checkpoints: list[RecordedCheckpoint]) -> bool:
        """Whether a thread may be this graph's. One database can hold those of several."""
        roots = [each for each in checkpoints if not each.namespace]
        ran = {task.node for each in roots for task in each.tasks} - {START}
        if self._chat and not ran:  # It is pruned, say, or a function's.
            state = roots[-1].read_values()
            return "messages" in state or not state
        return ran <= {name for node, spec in self.graph.nodes.items() for name in (node, *spec.aliases)}

    def say(self, thread: str, text: str, request_id: str | None, variables: Mapping[str, Any]) -> None:
        """Start a chat turn with the person's message."""
        self._start(
            thread, lambda job: self._turn(job, thread, text, request_id=request_id, variables=variables)
        )

    def answer(self, thread: str, question_id: str, answer: Any) -> None:
        """Continue a thread with the answer to its question, or the decision on its call."""
        command: Command[Any] = Command(resume={question_id: answer})
        if self._chat:
            sent = answer if isinstance(answer, Decision) else command
            self._start(thread, lambda job: self._turn(job, thread, sent))
        else:
            self._start(thread, lambda job: self._invoke(thread, command))

    def go_on(self, thread: str) -> None:
        """Continue a thread that has failed, crashed, or stopped without a question."""
        if self._chat is None:
            self._start(thread, lambda job: self._invoke(thread, None))
        else:
            self._start(thread, lambda job: self._turn(job, thread, Regenerate()))

    def reconcile(self, thread: str, call: ToolCall, result: str, *, done: bool) -> None:
        self._chat_agent().reconcile(call, result, thread=thread, done=done)

    def _chat_agent(self) -> ChatAgent[Any]:
        if self._chat is None:
            raise SettingError("That needs a ChatAgent, and the console was given a graph.")
        return self._chat

    def _context_on(self, thread: str) -> Any:
        """Return the console's context, or None if the thread has a user.

        Given None, a ChatAgent finds that user's context itself.
        """
        info = self.saver.get_thread(thread)
        # A served thread names its user, even if it has not run since threads began to record one.
        has_user = info is not None and (info.user is not None or thread.startswith("serve/"))
        return None if has_user else self._context

    def _withholds_context(self, thread: str) -> bool:
        """Whether the thread runs without any context, although the console has one."""
        finds_context = self._chat is not None and self._chat.context_for is not None
        return not finds_context and self._context_on(thread) is not self._context

    def _turn(self, job: Job, thread: str, message: Any, **options: Any) -> None:
        job.sent = message if isinstance(message, str) else ""
        context = self._context_on(thread)
        for event in self._chat_agent().stream(message, thread=thread, context=context, **options):
            if isinstance(event, str):
                job.text += event
            elif isinstance(event, (Usage, ToolCall)):  # The message is whole, and the journal will show it.
                job.text = ""

    def _invoke(self, thread: str, input: Any) -> None:
        config = {"configurable": {"thread_id": thread}}
        context = self._context_on(thread)
        asyncio.run(self.graph.ainvoke(input, config, context=context))  # For sync and async nodes alike.

    def _start(self, thread: str, work: Callable[[Job], None]) -> None:
        """Run work as a job on an OS thread of its own. Raises ThreadBusyError if one still runs."""

        def run() -> None:
            try:
                work(job)
                del self._jobs[thread]
            except BaseException as error:
                problem = explain(error)
                try:
                    job.failed_at = self.saver.last_record(thread)
                    if self._withholds_context(thread):
                        problem += f" {_WITHHELD}"
                finally:  # Last, so that a page which sees the job end also sees where.
                    job.problem = problem
                    job.text = ""
                    job.is_running = False

        with self._lock:
            earlier = self._jobs.get(thread)
            if earlier and earlier.is_running:
                raise ThreadBusyError(f"Thread {thread!r} is still running. Wait until it ends or pauses.")
            job = self._jobs[thread] = Job()
        os_thread = threading.Thread(target=run, name=_OS_THREAD_NAME, daemon=False)
        os_thread.start()
        os_thread.join(_PATIENCE_SECONDS)
