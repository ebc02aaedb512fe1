"""Who may write a thread. It is checked under the thread's lock, before anything is stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentcore._journal.log.labels import AGENT_LABEL, USER_LABEL
from agentcore._journal.log.records import ThreadInfo
from agentcore._runtime.terms import WriteConditions
from agentcore.errors import ThreadBusyError, ThreadOwnerError

if TYPE_CHECKING:
    from agentcore._journal.log.writer import Log


def check_access(log: Log, agent_names: Sequence[str], access: WriteConditions | None) -> None:
    """Refuse a root run on someone else's thread, or on one that has changed since its caller read it.

    A thread that has no agent or user yet takes the run's, with its first record.
    """
    user, expected_sequence, labels, _ = access or WriteConditions()
    check_owner(log.info, agent_names, user)
    last_sequence = log.last_read.sequence if log.last_read else 0
    if expected_sequence not in (None, last_sequence):
        raise ThreadBusyError(f"Another run has just written thread {log.thread!r}. Try again.")
    if agent_names:
        log.add_metadata({AGENT_LABEL: agent_names[0]})
    if user is not None:
        log.add_metadata({USER_LABEL: user})
    if labels:
        log.add_metadata(labels)


def check_owner(info: ThreadInfo | None, agent_names: Sequence[str], user: str | None) -> None:
    """Raise ThreadOwnerError if the thread is known to be another agent's, or another user's."""
    if info is None:
        return
    if agent_names and info.agent is not None and info.agent not in agent_names:
        raise wrong_agent(info.id, info.agent, agent_names[0])
    if user is not None and info.user not in (None, user):
        # The caller may show this to the wrong user, so it does not name the right one.
        raise ThreadOwnerError(
            f"Thread {info.id!r} belongs to another user than {user!r}. Give each user threads of their own."
        )


def wrong_agent(thread: str, owner: str, agent: str) -> ThreadOwnerError:
    """The error for an agent that was given the thread of `owner`."""
    return ThreadOwnerError(
        f"Thread {thread!r} belongs to the agent {owner!r}, and this one is {agent!r}. Continue it there. "
        f"If the agent was renamed, give it aliases=[{owner!r}]."
    )
