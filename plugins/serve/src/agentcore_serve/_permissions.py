"""Who may send, decide and reconcile what."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentcore import Decision
from agentcore.types import Command, Reconciled

from ._caller import Caller
from ._failures import Failure, no_such_thread
from ._served import Served
from ._threads import LABEL_PREFIX, Thread

CONTEXT_LABEL = f"{LABEL_PREFIX}has_context"
"""The key of a thread's metadata that is True once its user has run it with a context of their own."""


def check_own(caller: Caller, thread: Thread) -> None:
    if thread.user != caller.user:
        raise no_such_thread()


def check_may_see(caller: Caller, thread: Thread) -> None:
    if not caller.is_reviewer:
        check_own(caller, thread)


def check_may_approve(caller: Caller, thread: Thread) -> None:
    """Raise unless the caller may approve and reconcile the thread's calls."""
    check_may_see(caller, thread)
    if thread.user == caller.user and not caller.may_approve:
        raise Failure(403, "may_not_approve", "Someone else must approve this call. You may reject it.")


def check_input(served: Served, caller: Caller, thread: Thread, input: object) -> None:
    """Raise if an input would do what the caller may not."""
    check_own(caller, thread)
    answer = input
    if isinstance(input, Command):
        # An update could forge a tool's result, and a goto could make a call that nobody has approved.
        if served.agent and (input.update is not None or input.goto or input.graph):
            raise Failure(403, "forbidden", "An agent takes messages and answers, and no update or goto.")
        answer = input.resume
    for each in answer.values() if isinstance(answer, Mapping) else [answer]:
        if isinstance(each, Reconciled) or (isinstance(each, Decision) and each.approved):
            check_may_approve(caller, thread)


async def acting_for_owner(
    served: Served, caller: Caller, thread: Thread, *, needs_context: bool = False
) -> dict[str, Any]:
    """Return the options of a run with which the caller continues a thread, as its user.

    A reviewer's own context never reaches another's thread. Raises a Failure if the user's cannot be had.
    """
    check_may_see(caller, thread)
    is_own = thread.user == caller.user
    if not is_own and served.context_for is None:
        info = await served.info(thread)
        if needs_context or (info and info.metadata.get(CONTEXT_LABEL)):
            message = (
                "This must run with its user's context, which the server cannot rebuild, so it still waits. "
                "Give the agent, or create_app for a graph, a context_for= function."
            )
            raise Failure(409, "context_unavailable", message)
    options: dict[str, Any] = {"thread": thread.id, "user": thread.user}
    if is_own and caller.context is not None:
        options["context"] = caller.context
    options["may_approve"] = is_own and caller.may_approve
    return options
