"""Picks stored threads, to make cases of them."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from typing import TYPE_CHECKING, Any

from agentcore import AgentCoreError, ChatAgent, SettingError, default_registry
from agentcore.commands import checkpointer_spec
from agentcore.testing import MockModel
from agentcore_evals._case_files import as_yaml
from agentcore_evals._cases import Case, UnreadableThread
from agentcore_evals._recorded_turns import read_turns

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo

DEFAULT_LIMIT = 50
_UNDER_WAY = ("running", "dispatched")


def cases_from_threads(
    agent: ChatAgent[Any, Any],
    db: str | os.PathLike[str] | BaseCheckpointSaver,
    *,
    threads: Collection[str] = (),
    user: str | None = None,
    metadata: Mapping[str, str | float | bool] | None = None,
    status: str | None = None,
    limit: int | None = DEFAULT_LIMIT,
) -> list[Case]:
    """Make a case of each of an agent's stored threads, the latest first. The database is only read.

    A case expects its thread's calls, approvals and answers, and has the tools' recorded results. A thread
    that cannot be read becomes a case that fails.

    A case uses its thread's latest variables, and each message as `before_turn` left it. It offers no tools
    that a client declared. If the thread was pruned, or middleware changed a call that was then decided, the
    case has `approve_all` and cannot notice a lost approval. A last message that got no reply is left out,
    unless `threads` or `status` is given.

    Args:
        agent: The agent whose threads to take.
        db: A SQLite file, a checkpointer's spec, or a checkpointer.
        threads: Only the threads with these ids.
        user: Only this user's.
        metadata: Only those with these labels. The text "7" also matches the number.
        status: Only those with this status. By default, all that are not under way.
        limit: The most threads, since each one costs model calls. None takes all.

    Raises:
        SettingError: There is no such database, or it lacks one of `threads`.
    """
    with ExitStack() as stack:
        if isinstance(db, (str, os.PathLike)):
            db = stack.enter_context(default_registry.checkpointers.build(checkpointer_spec(os.fspath(db))))
        assert not isinstance(db, (str, os.PathLike))
        owner = {} if user is None else {"agentcore.user": user}
        listed = db.list_threads(status=status, metadata=owner)
        picked = (
            info
            for info in listed
            if agent.owns(info)
            and (status or info.status not in _UNDER_WAY)
            and (not threads or info.id in threads)
            and _has_labels(info, metadata or {})
        )
        cases = list(
            islice(_read_cases(db, picked, is_whole=bool(status or threads)), None if threads else limit)
        )
    if missing := set(threads) - {case.name for case in cases}:
        raise SettingError(
            f"The agent {agent.name!r} has no chat {min(missing)!r} there that fits the choice."
        )
    return cases


def as_case_file(saver: BaseCheckpointSaver, thread: str) -> str:
    """The text of a file with one thread's case. Raises SettingError if it is not a chat at rest."""
    info = saver.get_thread(thread)
    if info and (info.status == "dispatched" or saver.is_locked(thread)):
        raise SettingError(f"Thread {thread!r} is running. Save it when its turn has ended.")
    cases = list(_read_cases(saver, iter([info] if info else []), is_whole=True))
    if not cases:
        raise SettingError(f"Thread {thread!r} is not the chat of a ChatAgent, so no case can be made of it.")
    return as_yaml(cases)


def _has_labels(info: ThreadInfo, labels: Mapping[str, str | float | bool]) -> bool:
    def as_text(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value)

    stored = info.metadata
    return all(key in stored and as_text(stored[key]) == as_text(value) for key, value in labels.items())


def _read_cases(
    saver: BaseCheckpointSaver, threads: Iterator[ThreadInfo], *, is_whole: bool
) -> Iterator[Case]:
    """A case for each thread that is a chat, and has begun. Unless whole, it ends at the last reply."""
    reader = ChatAgent(MockModel(), checkpointer=saver)  # Any agent can read a history.
    for info in threads:
        try:
            if case := _read_case(saver, reader, info, is_whole=is_whole):
                yield case
        except (AgentCoreError, ValueError) as error:
            yield UnreadableThread(name=info.id, problem=f"The thread cannot be read. {error}")


def _read_case(
    saver: BaseCheckpointSaver, reader: ChatAgent[Any, Any], info: ThreadInfo, *, is_whole: bool
) -> Case | None:
    if not info.sequence:
        return None  # It was listed ahead of its first run.
    thread = saver.read_thread(info.id)
    if info.agent is None and "agent_spent" not in thread.values:
        return None  # A graph's.
    history = list(reader.history(info.id))
    while history and history[-1].role == "user" and not is_whole:
        history.pop()  # The model never replied, as in an outage, so any call would count as a regression.
    turns = read_turns(saver, thread, history)
    settings = {"user": info.user, "variables": thread.values.get("variables")}
    given = {key: value for key, value in settings.items() if value}
    return Case.model_validate({"name": info.id, **given, "turns": turns}) if turns else None
