"""Finds the names under `never_calls` that are no tool's. Such an expectation could never fail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from agentcore import ChatAgent
from agentcore_evals._cases import Case

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value in a file of cases."""


def unknown_tools(cases: Sequence[Case], agent: ChatAgent[Any, Any]) -> Iterator[tuple[Place, str]]:
    """Where each of those names stands, and what to do about it.

    An agent does not list its handoffs, or the tools of other agents and contexts. So a name also counts if
    one of the cases expects or answers a call to it.
    """
    forbidden = [
        (("cases", case_index, "turns", turn_index, "expect", "never_calls", index), name)
        for case_index, case in enumerate(cases)
        for turn_index, turn in enumerate(case.turns)
        for index, name in enumerate(turn.expect.never_calls)
    ]
    if not forbidden:
        return
    known = _tools_of(agent) | {name for case in cases for name in _tools_in(case)}
    for place, name in forbidden:
        if name not in known:
            near = get_close_matches(name.lower(), known, 1)
            guess = f" Did you mean {near[0]}?" if near else ""
            yield (
                place,
                f"never_calls: {name!r} is none of the agent's own tools.{guess} If it is a handoff, "
                "or another agent's or context's tool, give it a result under results:.",
            )


def _tools_of(agent: ChatAgent[Any, Any]) -> set[str]:
    try:
        tools = agent.tools
    except Exception:  # They are a function that needs a context. Any other fault will fail each case.
        return set()
    return {each.name for tool in tools for each in (tool, *tool.callees)}


def _tools_in(case: Case) -> Iterator[str]:
    yield from case.real_tools
    yield from (each.tool for each in case.results)
    for turn in case.turns:
        yield from (each.tool for each in turn.expect.calls or ())
        yield from (review.call.tool for review in turn.approvals)
