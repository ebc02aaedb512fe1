"""Reads what model calls have used and cost: one by one for a thread, or summed over all threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache
from operator import add
from typing import TYPE_CHECKING

from agentcore._contract.messages import Usage
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._journal.log.labels import USER_LABEL
from agentcore._journal.log.model_calls import DAY, read_calls
from agentcore._journal.log.records import Scalar, ThreadInfo, is_usage_log
from agentcore._journal.log.usage import calls_since, find_holders, scan_holders
from agentcore._journal.log.usage_logs import usage_log_of
from agentcore._journal.verifying import no_such_thread

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_DIGESTS = ("instructions", "tools", "messages", "model", "settings")


@dataclass(frozen=True, kw_only=True)
class RecordedModelCall:
    """One call of one model, with its retries. A fallback is a call of its own."""

    provider: str
    model: str
    agent: str | None
    """The name of the innermost agent that it was made for."""
    status: str
    """"done", "failed" or "stopped"."""
    usage: Usage
    cost: float | None
    """None if the model had no known price."""
    is_estimate: bool
    """The provider did not report all of the tokens, as when a stream is stopped."""
    parent_id: str | None
    """The id of the `RecordedEffect` that it was made in, or else of its node's `Invocation`."""
    digests: Mapping[str, str]
    """Of an agent's request: its "instructions", "tools", "messages", "model" and "settings"."""
    microseconds: int
    """When it ended, since 1970."""
    seconds: float
    calls: int
    """1, unless pruning has summed up several calls in this one."""


@dataclass(frozen=True, kw_only=True)
class UsageTotal:
    """What a group of model calls has used and cost."""

    group: Mapping[str, Scalar | None]
    """Its value for each key of `by`. That is None where its calls have none, such as no user."""
    calls: int
    usage: Usage
    known_cost: float
    """The cost of the calls whose models had a known price."""
    unpriced_models: tuple[str, ...]
    """The models of its other calls."""
    estimated_calls: int
    """How many of the calls have tokens that their provider did not report."""

    @property
    def cost(self) -> float | None:
        """The cost of all of the calls, or None if a price is unknown."""
        return None if self.unpriced_models else self.known_cost

    @property
    def cached_share(self) -> float:
        """The share of the input tokens that providers read from their caches, from 0 to 1."""
        return self.usage.cached_tokens / self.usage.input_tokens if self.usage.input_tokens else 0.0


@dataclass
class _Sum:
    calls: int = 0
    tokens: Sequence[int] = (0, 0, 0, 0, 0)
    costs: list[float] = field(default_factory=list)
    unpriced_models: set[str] = field(default_factory=set)
    estimated_calls: int = 0

    def add(self, call: ModelCallEntry) -> None:
        self.calls += call.calls
        self.tokens = list(map(add, self.tokens, call.tokens))
        if call.cost is None:
            self.unpriced_models.add(call.spec)
        else:
            self.costs.append(call.cost)
        if call.is_estimate:
            self.estimated_calls += call.calls

    def total(self, group: Mapping[str, Scalar | None]) -> UsageTotal:
        return UsageTotal(
            group=group,
            calls=self.calls,
            usage=Usage(*self.tokens),
            known_cost=math.fsum(self.costs),
            unpriced_models=tuple(sorted(self.unpriced_models)),
            estimated_calls=self.estimated_calls,
        )


def read_model_calls(storage: Storage, thread: str) -> list[RecordedModelCall]:
    calls = read_calls(storage, thread)
    if not calls and storage.get_thread(thread) is None:
        raise no_such_thread(thread)
    return list(map(as_recorded, calls))


def read_usage(
    storage: Storage, by: Sequence[str], user: str | None, since: date | None, until: date | None
) -> list[UsageTotal]:
    """The totals of each group: by rising day if that is the first key, and otherwise dearest first."""
    start = 0 if since is None else max(_microseconds(since), 0)
    end = math.inf if until is None else _microseconds(until)
    readers = [_READERS.get(key) or _label_reader(key) for key in by]
    owners = _Owners(user)
    sums: dict[tuple[Scalar | None, ...], _Sum] = {} if by else {(): _Sum()}
    for info, records in scan_holders(storage, find_holders(storage, user, start)):
        calls = list(calls_since(records, info.id, start))
        labels = owners.labels_of(info, calls)
        for call in calls:
            if call.microseconds < end:
                group = tuple([read(info, call.labels or labels, call) for read in readers])
                (sums.get(group) or sums.setdefault(group, _Sum())).add(call)
    # A group has no calls left if an import has taken them back from a usage log.
    totals = [
        each.total(dict(zip(by, group, strict=True))) for group, each in sums.items() if each.calls or not by
    ]
    totals.sort(key=lambda total: (-total.known_cost, -total.usage.total_tokens, str(total.group)))
    if by and by[0] == "day":
        totals.sort(key=lambda total: str(total.group["day"]))
    return totals


class _Owners:
    """Finds the users of deleted threads. A usage log has only a digest, which a known name may match."""

    def __init__(self, user: str | None) -> None:
        self._users = {user}
        self._by_log: dict[str, str] | None = None

    def labels_of(self, info: ThreadInfo, calls: list[ModelCallEntry]) -> Mapping[str, Scalar]:
        """The labels of a holder's calls that have none of their own. Ask for all threads first."""
        if not is_usage_log(info.id):
            self._users.add(info.user)
            return info.metadata
        if self._by_log is None:
            self._by_log = {usage_log_of(user): user for user in self._users if user is not None}
        named = (call.labels.get(USER_LABEL) for call in calls if call.labels)
        user = self._by_log.get(info.id) or next(named, None)
        return {} if user is None else {USER_LABEL: user}


@lru_cache(maxsize=1024)
def _name_of_day(day: int) -> str:
    return (_EPOCH + timedelta(days=day)).date().isoformat()


_Reader = Callable[[ThreadInfo, Mapping[str, Scalar], ModelCallEntry], Scalar | None]


def _label_reader(key: str) -> _Reader:
    return lambda info, labels, call: labels.get(key)


_READERS: dict[str, _Reader] = {
    "user": _label_reader(USER_LABEL),
    "model": lambda info, labels, call: call.spec,
    "agent": lambda info, labels, call: call.agent or None,
    "thread": lambda info, labels, call: None if is_usage_log(info.id) else info.id,
    "day": lambda info, labels, call: _name_of_day(call.microseconds // DAY),
}


def _microseconds(moment: date) -> int:
    """A time in microseconds since 1970. A date is its start, and a time without a zone is in UTC."""
    if not isinstance(moment, date):
        raise TypeError(f"since= and until= take a date or a datetime, not {type(moment).__name__}.")
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment.replace(tzinfo=moment.tzinfo or timezone.utc) - _EPOCH) // timedelta(microseconds=1)


def as_recorded(call: ModelCallEntry) -> RecordedModelCall:
    return RecordedModelCall(
        provider=call.provider,
        model=call.model,
        agent=call.agent or None,
        status=call.status,
        usage=Usage(*call.tokens),
        cost=call.cost,
        is_estimate=call.is_estimate,
        parent_id=call.invocation or None,
        digests=dict(zip(_DIGESTS, call.digests, strict=False)),
        microseconds=call.microseconds,
        seconds=call.duration / 1e6,
        calls=call.calls,
    )
