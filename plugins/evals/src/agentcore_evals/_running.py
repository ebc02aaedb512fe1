"""Runs cases, several at a time."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, TypedDict

from agentcore import ChatAgent, Model, SettingError, run_blocking
from agentcore_evals._case_files import load_cases
from agentcore_evals._cases import Case
from agentcore_evals._conversation import Conversation
from agentcore_evals._judge import Judge
from agentcore_evals._results import Attempt, CaseResult, Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

Cases = str | os.PathLike[str] | Iterable[Case]


class RunSettings(TypedDict, total=False):
    """The keywords of `arun_cases`."""

    judge: str | Model | None
    exact: bool
    repeats: int
    concurrency: int
    on_attempt: Callable[[Case, Attempt], object] | None


def as_cases(cases: Cases, agent: ChatAgent[Any, Any] | None = None) -> list[Case]:
    """The cases, read from their file if need be. Raises SettingError unless they can make a report."""
    found = load_cases(cases, agent) if isinstance(cases, (str, os.PathLike)) else list(cases)
    if not found:
        raise SettingError("There are no cases to run, so nothing would be tested.")
    [(name, count)] = Counter(case.name for case in found).most_common(1)
    if count > 1:
        raise SettingError(f"Two cases are named {name!r}. A report knows a case by its name, so rename one.")
    return found


def run_cases(agent: ChatAgent[Any, Any], cases: Cases, **settings: Unpack[RunSettings]) -> Report:
    """Run cases against an agent, and return the report. It is `arun_cases` for blocking code.

    Example:
        report = run_cases(agent, "cases.yaml", repeats=3)
        assert not report.regressions
    """
    return run_blocking(arun_cases(agent, cases, **settings))


async def arun_cases(
    agent: ChatAgent[Any, Any],
    cases: Cases,
    *,
    judge: str | Model | None = None,
    exact: bool = False,
    repeats: int = 1,
    concurrency: int = 4,
    on_attempt: Callable[[Case, Attempt], object] | None = None,
) -> Report:
    """Run cases against an agent, and return the report.

    The agent's models answer for real. No tool runs unless a case lists it in `real_tools`, and nothing is
    written to the agent's checkpointer or its store.

    Args:
        agent: The agent to test.
        cases: A YAML file, or what `load_cases` or `cases_from_threads` has returned.
        judge: The model that judges rubrics and reworded answers, in place of any that the cases name.
        exact: Whether an answer in other words than the record's fails.
        repeats: How often each case runs. It passes only if it passes each time.
        concurrency: How many run at once.
        on_attempt: Is told of each attempt as it ends.

    Raises:
        SettingError: There are no cases, their file has a mistake, or a rubric has no judge.
    """
    if not isinstance(agent, ChatAgent):
        raise SettingError(f"Cases test a ChatAgent, not a {type(agent).__name__}.")
    if min(repeats, concurrency) < 1:
        raise SettingError("The repeats and the concurrency must each be at least 1.")
    cases = as_cases(cases, agent)
    judge_of = cache(Judge)
    judges = {case.name: judge_of(model) for case in cases if (model := judge or case.judge)}
    for case in cases:
        if case.name not in judges and any(turn.expect.rubric for turn in case.turns):
            raise SettingError(f"The case {case.name!r} has a rubric. Name a model with judge: or --judge.")
    slots = asyncio.Semaphore(concurrency)

    async def attempt(case: Case) -> Attempt:
        async with slots:
            outcome = await Conversation(agent, case, judges.get(case.name), exact=exact).play()
        if on_attempt:
            on_attempt(case, outcome)
        return outcome

    async def result(case: Case) -> CaseResult:
        attempts = await asyncio.gather(*(attempt(case) for _ in range(repeats)))
        return CaseResult(name=case.name, attempts=tuple(attempts))

    return Report(cases=tuple(await asyncio.gather(*map(result, cases))))
