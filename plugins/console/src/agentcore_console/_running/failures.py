"""The runs that have failed on a thread, for as long as that is news."""

from __future__ import annotations

import re
from typing import NamedTuple

from agentcore import AgentCoreError
from agentcore.chat_state import request_id_of
from agentcore.checkpoint.base import ThreadInfo
from agentcore.runs import Run
from agentcore_console._running.agents import Agents
from agentcore_console._running.operator import ORIGIN
from agentcore_console._web.values import conversation_in
from agentcore_console._web.views import is_ours

WITHHELD = (
    "This thread has a user, so the console's own context was not used. "
    "If the run needs a context, give the ChatAgent context_for=."
)
# A stored error whose class this process lacks comes back as ours, and begins with that class's name.
_FOREIGN = re.compile(r"\S+:(\S+): ")


class FailedRun(NamedTuple):
    """A run that has failed."""

    run: Run
    problem: str
    unsent: str
    """The person's message, if it never reached the thread."""


def failures_on(agents: Agents, thread: str, info: ThreadInfo | None) -> list[FailedRun]:
    """List the failures since anyone last started a run on the thread, or wrote it, oldest first."""
    runs = agents.backlog.runs(thread)
    ends = [run.ended_at for run in runs if run.ended_at]
    is_written_since = info is not None and info.microseconds / 1e6 > max(ends, default=0)
    if is_written_since and not any(run.status == "running" for run in runs):
        return []
    # The timer of an approval is made as a run ends, and no person has started it.
    last_start = max((run.created_at for run in runs if run.due_at == run.created_at), default=0)
    failed = (run for run in reversed(runs) if run.error and (run.ended_at or 0) >= last_start)
    return [FailedRun(run, _problem_of(agents, run), _unsent(agents, run)) for run in failed]


def _problem_of(agents: Agents, run: Run) -> str:
    """Describe a run's error. The text of another's may hold a key, so only its type is shown."""
    error = run.error
    foreign = _FOREIGN.match(str(error)) if type(error) is AgentCoreError else None
    if is_ours(error) and not foreign:
        problem = str(error)
    else:
        kind = foreign[1] if foreign else type(error).__name__
        problem = f"It failed with {kind}. The log of the process that ran it has the place."
    operator = agents.named(run.name)
    is_withheld = run.origin == ORIGIN and operator and operator.withholds_context(run.thread)
    return f"{problem} {WITHHELD}" if is_withheld else problem


def _unsent(agents: Agents, run: Run) -> str:
    sent = agents.message_of(run)
    if sent is None:
        return ""
    has_begun = agents.saver.last_record(run.thread) is not None
    messages = conversation_in(agents.saver.read_thread(run.thread).values) if has_begun else []
    return "" if request_id_of(sent) in map(request_id_of, messages) else sent.text
