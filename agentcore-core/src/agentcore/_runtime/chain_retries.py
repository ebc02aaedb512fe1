"""Keeps langchain-core's retry of a chain from repeating an effect of a graph inside it.

A chain starts its graph afresh on each try, and tells it nothing of the tries. So `guard` has each call of a
`RunnableRetry` put a `ChainRetry` in the context, where runs and effects find it.

Ending the tries takes a private member of that class. If a release lacks it, the effect is refused instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from agentcore._kernel import Task, current_task
from agentcore.errors import ResumeError

_WAY_OUT = "Call with_retry on the graph itself, whose tries continue one another."


class ChainRetry:
    """One call of a retried chain. All inputs of a batch share one."""

    def __init__(self, *, can_give_up: bool) -> None:
        self.can_give_up = can_give_up
        self.task: Task | None = current_task.get()
        """The task that makes the call, if it is in a node."""
        self.may_have_acted = False
        self.new_threads: set[str] = set()
        """The threads on which its tries have begun a run, and so have seen every effect of that run."""
        self.has_called_subgraph = False
        self.has_left_subgraph = False
        """Whether an earlier try called one. If the node runs again, that subgraph goes on, and may act."""

    def gives_up(self) -> bool:
        """End a try that has failed, and return whether it must be the last."""
        self.has_left_subgraph = self.has_called_subgraph
        if self.may_have_acted:
            import logging

            logging.getLogger("agentcore").warning(
                "A chain is not tried again, since that could repeat an effect of its graph. %s", _WAY_OUT
            )
        return self.may_have_acted


retries_around: ContextVar[tuple[ChainRetry, ...]] = ContextVar("agentcore_chain_retries", default=())
"""The retried chains that the running code is in."""


def admit_effect(key: str) -> None:
    """Make the current tries the last, for an unsafe effect. Raises ResumeError if it must not begin."""
    note_unseen_effects()
    if not all(retry.can_give_up for retry in retries_around.get()):
        raise ResumeError(
            f"The effect {key!r} has not run: with this release of langchain-core, the retried chain around "
            f"its graph could repeat it. {_WAY_OUT}"
        )
    if any(retry.has_left_subgraph for retry in retries_around.get()):
        raise ResumeError(
            f"The effect {key!r} has not run: a retried chain in a node has started its graph a second time, "
            f"and a resume would continue the first. {_WAY_OUT}"
        )


def note_unseen_effects() -> None:
    """Make the current tries the last, since their run may act where `admit_effect` is not asked."""
    for retry in retries_around.get():
        retry.may_have_acted = True


def note_new_run(thread: str) -> None:
    for retry in retries_around.get():
        retry.new_threads.add(thread)


def note_continued_run(thread: str) -> None:
    """Make the current tries the last, if the run began before them. It may have acted then."""
    for retry in retries_around.get():
        retry.may_have_acted |= thread not in retry.new_threads


def note_subgraph(caller: Task) -> None:
    for retry in retries_around.get():
        retry.has_called_subgraph |= retry.task is not None and retry.task.run is caller.run


def guard(retry_class: Any) -> None:
    """Change langchain-core's `RunnableRetry`. A chain in which no graph acts is retried as before."""
    for name in ("invoke", "batch"):
        setattr(retry_class, name, _guarded(getattr(retry_class, name)))
        setattr(retry_class, f"a{name}", _aguarded(getattr(retry_class, f"a{name}")))
    if _has_policy(retry_class):
        retry_class._kwargs_retrying = property(_guarded_policy(retry_class._kwargs_retrying.fget))


def _has_policy(retry_class: type) -> bool:
    """Whether it has the property that gives tenacity its arguments."""
    return isinstance(getattr(retry_class, "_kwargs_retrying", None), property)


def _guarded_policy(policy_of: Callable[[Any], dict[str, Any]]) -> Callable[[Any], dict[str, Any]]:
    def guarded(runnable: Any) -> dict[str, Any]:
        policy = policy_of(runnable)
        if _continues_tries(runnable) or not retries_around.get():
            return policy
        retry = retries_around.get()[-1]
        stops = policy.get("stop", lambda state: False)
        return {**policy, "stop": lambda state: stops(state) or retry.gives_up()}

    return guarded


def _continues_tries(runnable: Any) -> bool:
    """Whether it is a graph's own `with_retry`, which needs no guard."""
    return hasattr(type(runnable.bound), "continues_tries")


@contextmanager
def _calling(runnable: Any) -> Iterator[None]:
    around = retries_around.get()
    if not _continues_tries(runnable):
        around += (ChainRetry(can_give_up=_has_policy(type(runnable))),)
    token = retries_around.set(around)
    try:
        yield
    finally:
        retries_around.reset(token)


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with _calling(self):
            return method(self, *arguments, **keywords)

    return guarded


def _aguarded(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    async def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with _calling(self):
            return await method(self, *arguments, **keywords)

    return guarded
