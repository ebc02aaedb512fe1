"""What the index of threads holds, and what it is asked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agentcore._journal.log.records import ThreadInfo
from agentcore.checkpoint.index import Passage, Phrase


@dataclass(frozen=True, kw_only=True)
class IndexedThread:
    """A thread, summed up as far as the index has read it."""

    info: ThreadInfo
    """Its entry, as the checkpointer has it."""
    status: str
    """As in `list_threads`, so it may be "crashed"."""
    user: str | None = None
    opening: str = ""
    """The start of the first thing that its user said."""
    tokens: int = 0
    failed_calls: int = 0
    recent_failures: Mapping[str, str] = field(default_factory=dict)
    """A line on each of the last few of those, by an id of the call."""
    needs_decision: bool = False
    """An approval, a question or an unknown outcome waits for a person."""
    can_continue: bool = False
    """Its run has ended early, as by a failure or at a breakpoint."""
    is_damaged: bool = False
    had_unknown_outcome: bool = False
    """One of its messages has ever called an outcome unknown. Only then is its whole state looked at."""
    sequence: int = 0
    """That of the last record that was read."""
    digest: str = ""
    """That record's digest, in hex."""
    passages: int = 0
    """How many passages its messages have made."""
    is_partial: bool = False
    """It has more records, which were too many to read at once."""

    @property
    def last_failure(self) -> str:
        """A line on the latest failed call, or "" if there is none."""
        return next(reversed(list(self.recent_failures.values())), "")


class CostTotal(NamedTuple):
    """What a group of model calls has used and cost."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost: float = 0.0
    """The cost of the calls whose models had a known price."""
    unpriced_calls: int = 0
    """How many of the calls had no known price, and so add nothing to the cost."""
    estimated_calls: int = 0
    """How many of the calls have tokens that their provider did not report."""

    def plus(self, other: CostTotal) -> CostTotal:
        """The sum of the two."""
        return CostTotal._make(ours + theirs for ours, theirs in zip(self, other, strict=True))


@dataclass(frozen=True, kw_only=True)
class IndexUpdate:
    """What a thread's new records add to the index."""

    before: IndexedThread | None
    """What it builds on. If the index has something else by now, the update is dropped."""
    after: IndexedThread
    passages: Sequence[Passage]
    spending: Mapping[tuple[int, str], CostTotal]
    """By the day since 1970, and the model."""
    work: int
    """How many records were read for it, with more for long texts."""


@dataclass(frozen=True, kw_only=True)
class ThreadFilter:
    """Which threads are wanted. They meet all of its conditions."""

    phrases: Sequence[Phrase] = ()
    status: str | None = None
    user: str | None = None
    agent: str | None = None
    with_failed_calls: bool = False
    needing_person: bool = False
