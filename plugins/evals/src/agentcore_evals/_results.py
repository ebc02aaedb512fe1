"""What came of running cases, and how that compares with a baseline."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from agentcore import SettingError
from agentcore.text import decode
from agentcore_evals._calls import show

FORMAT = "agentcore-test-report"
FORMAT_VERSION = 1
DEARER = 1.1
"""The multiple of its baseline's spending above which a case is dearer. A model's spending varies."""


def total_cost(costs: Iterable[float | None]) -> float | None:
    """The sum, which is unknown if any part is."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total


@dataclass(frozen=True, kw_only=True)
class Rewording:
    """An answer in other words than the record's."""

    turn: int
    before: str
    after: str

    def describe(self) -> str:
        """Both answers, from a little before where they part."""
        shared = len(list(takewhile(bool, map(operator.eq, self.before, self.after))))
        start = shared - 30 if shared > 60 else 0
        before, after = (show("..." * bool(start) + text[start:]) for text in (self.before, self.after))
        return f"It said {after} in place of {before}."


@dataclass(frozen=True, kw_only=True)
class JudgeVerdict:
    """A judge model's opinion of a turn, and what asking for it has cost."""

    turn: int
    rubric: str
    passed: bool
    reason: str
    judge: str
    label: Literal["model-labelled"] = "model-labelled"
    tokens: int
    cost: float | None

    def describe(self) -> str:
        return (
            f"The judge {self.judge} {'passed' if self.passed else 'failed'} it ({self.label}): {self.reason}"
        )


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One run of a case, up to its first turn that differs."""

    differences: tuple[str, ...] = ()
    """How that turn departs from the case."""
    error: str | None = None
    """What it raised."""
    rewordings: tuple[Rewording, ...] = ()
    """Each answer in other words than the record's, with its `turn`, and the text `before` and `after`."""
    verdicts: tuple[JudgeVerdict, ...] = ()
    """The judge's model-labelled opinions, each with its `turn`, `rubric`, `passed` and `reason`."""
    steps: int = 0
    """The agent's model calls."""
    tokens: int = 0
    cost: float | None = 0.0
    """It is None if a price is unknown. Like `tokens`, it leaves out the judge."""

    @property
    def problems(self) -> tuple[str, ...]:
        """The differences, and then the error. It has passed if there are none."""
        return (*self.differences, self.error) if self.error else self.differences


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    """A case's attempts, one for each repeat."""

    name: str
    attempts: tuple[Attempt, ...]
    change: str | None = None
    """Against a baseline: "new", "worse", "better", or else "dearer" or "cheaper", if it is any of those."""

    @property
    def passes(self) -> int:
        """How many attempts have passed."""
        return sum(not attempt.problems for attempt in self.attempts)

    @property
    def passed(self) -> bool:
        """Whether all have."""
        return self.passes == len(self.attempts)

    @property
    def status(self) -> str:
        """The first of "error", "failed", "reworded" and "passed" that holds for an attempt."""
        if any(attempt.error for attempt in self.attempts):
            return "error"
        if not self.passed:
            return "failed"
        return "reworded" if any(attempt.rewordings for attempt in self.attempts) else "passed"

    @property
    def first_difference(self) -> str | None:
        """Why it failed, or else its first answer in other words."""
        problems = (problem for attempt in self.attempts for problem in attempt.problems)
        rewordings = (each for attempt in self.attempts for each in attempt.rewordings)
        return next(problems, None) or next(
            (f"Turn {each.turn}: {each.describe()}" for each in rewordings), None
        )

    @property
    def tokens(self) -> float:
        """The mean of its attempts' tokens."""
        return sum(attempt.tokens for attempt in self.attempts) / len(self.attempts)

    @property
    def cost(self) -> float | None:
        """The mean of their costs, if all are known."""
        total = total_cost(attempt.cost for attempt in self.attempts)
        return None if total is None else total / len(self.attempts)


@dataclass(frozen=True, kw_only=True)
class Report:
    """The results of a run of cases, in the cases' order."""

    cases: tuple[CaseResult, ...]
    has_baseline: bool = False
    missing: tuple[str, ...] = ()
    """The baseline's cases that were not run."""

    @property
    def regressions(self) -> list[CaseResult]:
        """The cases that raised or failed, except those that failed as often in the baseline."""
        return [
            case
            for case in self.cases
            if case.status == "error"
            or (not case.passed and (not self.has_baseline or case.change in ("new", "worse")))
        ]

    def compared_with(self, baseline: Report) -> Report:
        """Return the report with each case's `change` since an earlier one."""
        earlier = {case.name: case for case in baseline.cases}
        cases = tuple(
            replace(case, change=_change(case, earlier.pop(case.name, None))) for case in self.cases
        )
        return Report(cases=cases, has_baseline=True, missing=tuple(earlier))

    def to_json(self) -> str:
        """Return the report as JSON, which `Report.load` reads back as a baseline."""
        data = TypeAdapter(Report).dump_python(self)
        for fields, case in zip(data["cases"], self.cases, strict=True):
            fields.update(status=case.status, first_difference=case.first_difference)
        regressions = [case.name for case in self.regressions]
        return (
            json.dumps(
                {"format": FORMAT, "version": FORMAT_VERSION, "regressions": regressions, **data}, indent=2
            )
            + "\n"
        )

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Report:
        """Read a file that holds what `to_json` has returned.

        Raises:
            SettingError: The file is missing, is no report, or is from a later release.
        """
        try:
            data = json.loads(decode(Path(path).read_bytes()))
            is_known = (data["format"], data["version"]) == (FORMAT, FORMAT_VERSION)
            report = TypeAdapter(Report).validate_python(data) if is_known else None
        except OSError as error:
            raise SettingError(
                f"Cannot read {path}: {error.strerror}. --json FILE saves a baseline."
            ) from None
        except (ValueError, LookupError, TypeError, RecursionError):
            report = None
        if report is None or not all(case.attempts for case in report.cases):
            raise SettingError(f"{path} is no report of version {FORMAT_VERSION}. Save one with --json FILE.")
        return report


def _change(case: CaseResult, before: CaseResult | None) -> str | None:
    if before is None:
        return "new"
    gain = case.passes / len(case.attempts) - before.passes / len(before.attempts)
    if gain:
        return "better" if gain > 0 else "worse"  # A case that fails stops early, so its cost says nothing.
    if case.cost is None or before.cost is None:
        return _change_in_spending(case.tokens, before.tokens)
    return _change_in_spending(case.cost, before.cost)


def _change_in_spending(now: float, before: float) -> str | None:
    if now > before * DEARER:
        return "dearer"
    return "cheaper" if before > now * DEARER else None
