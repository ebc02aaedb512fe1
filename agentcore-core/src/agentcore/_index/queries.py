"""The statements on the index of threads that every SQL database shares."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from agentcore._index.rows import CostTotal, IndexedThread, IndexUpdate, ThreadFilter
from agentcore._journal.log import usage_logs
from agentcore._journal.log.records import ThreadInfo, is_usage_log
from agentcore.checkpoint.index import Execute, IndexTables, entry_text

_THREADS = "$schema.agentcore_index_threads"
_SPENDING = "$schema.agentcore_index_spending"
_COLUMNS = (
    "name, status, entry, microseconds, sequence, agent, person, owner, urgency, has_failed_calls, summary"
)
_VALUES = (
    f"{', '.join(f'${n}' for n in range(1, 12))}, (SELECT coalesce(max(revision), 0) + 1 FROM {_THREADS})"
)
_INSERT = f"INSERT INTO {_THREADS} ({_COLUMNS}, revision) VALUES ({_VALUES})"
_UPDATE = f"UPDATE {_THREADS} SET ({_COLUMNS}, revision) = ({_VALUES}) WHERE number = $12"
_ADD_SPENDING = f"""INSERT INTO {_SPENDING} AS kept VALUES ({", ".join(f"${n}" for n in range(1, 12))})
    ON CONFLICT (day, model, thread) DO UPDATE
    SET {", ".join(f"{field} = kept.{field} + excluded.{field}" for field in CostTotal._fields)}"""
_SUMS = ", ".join(f"sum({field})" for field in CostTotal._fields)
# It steps from each name to the next, where DISTINCT would read every thread.
_AGENTS = f"""WITH RECURSIVE found (name) AS (
    SELECT (SELECT agent FROM {_THREADS} WHERE agent IS NOT NULL ORDER BY agent LIMIT 1)
    UNION ALL SELECT (SELECT agent FROM {_THREADS} WHERE agent > found.name ORDER BY agent LIMIT 1)
    FROM found WHERE found.name IS NOT NULL)
    SELECT name FROM found WHERE name IS NOT NULL"""
# A deleted thread's calls keep only a digest of their user, whose other threads may still have the name.
_PERSON = f"""coalesce(person, (SELECT named.person FROM {_THREADS} named
    WHERE named.owner = spent.owner AND spent.owner != '' AND named.person IS NOT NULL LIMIT 1))"""


class IndexRow(NamedTuple):
    """A thread, with the number by which the other tables name it."""

    number: int
    thread: IndexedThread

    @property
    def rank(self) -> tuple[int, int, int]:
        """What a list is sorted by."""
        return _urgency(self.thread), self.thread.info.microseconds, self.number


class IndexQueries:
    """Reads and writes the rows of an index."""

    def __init__(self, tables: IndexTables) -> None:
        self._tables = tables

    def get(self, threads: Sequence[str], execute: Execute | None = None) -> dict[str, IndexRow]:
        if not threads:
            return {}
        wanted = " OR ".join(self._tables.has_key.format(f"${n}") for n in range(1, len(threads) + 1))
        query = f"SELECT number, summary FROM {_THREADS} WHERE {wanted}"
        rows = map(_as_row, (execute or self._tables.fetch)(query, *map(_as_bytes, threads)))
        return {row.thread.info.id: row for row in rows}

    def put(self, updates: Sequence[IndexUpdate]) -> None:
        """Store the updates, except those of threads that were indexed or erased since they were read."""

        def put_all(execute: Execute) -> None:
            rows = self.get([update.after.info.id for update in updates], execute)
            for update in updates:
                thread = update.after
                row = rows.get(thread.info.id)
                if (row and row.thread) != update.before:
                    continue
                if self._tables.hold_records(
                    execute, thread.info.id, thread.sequence, bytes.fromhex(thread.digest)
                ):
                    self._tables.add_passages(execute, _put_thread(execute, row, update), update.passages)

        self._tables.write(put_all)

    def find_by_status(self, statuses: Sequence[str], limit: int) -> list[tuple[str, int, str]]:
        """The name, sequence and status of the newest threads with these statuses of ours."""
        listed = ", ".join(f"'{status}'" for status in statuses)
        query = f"""SELECT name, sequence, status FROM {_THREADS} WHERE status IN ({listed})
            ORDER BY microseconds DESC LIMIT $1"""
        return [
            (_as_text(name), sequence, status) for name, sequence, status in self._tables.fetch(query, limit)
        ]

    def find(self, wanted: ThreadFilter, below: Sequence[int] | None, limit: int) -> list[IndexRow]:
        """The newest threads below a `rank`. Of those that need a person, decisions come first."""
        parameters: list[object] = []

        def bind(value: object) -> str:
            parameters.append(value)
            return f"${len(parameters)}"

        conditions = [f"status != '{usage_logs.STATUS}'"]
        if wanted.status is not None:
            conditions.append(f"status = {bind(wanted.status)}")
        if wanted.user is not None:
            conditions.append(f"owner = {bind(_owner_of(usage_logs.usage_log_of(wanted.user)))}")
        if wanted.agent is not None:
            conditions.append(f"agent = {bind(_as_bytes(wanted.agent))}")
        if wanted.with_failed_calls:
            conditions.append("has_failed_calls")
        order = ["microseconds", "number"]
        if wanted.needing_person:
            conditions.append("urgency > 0")
            order.insert(0, "urgency")
        if below:
            conditions.append(f"({', '.join(order)}) < ({', '.join(map(bind, below[-len(order) :]))})")
        if wanted.phrases:
            conditions.append(self._tables.having(wanted.phrases, bind))
        query = f"""SELECT number, summary FROM {_THREADS} WHERE {" AND ".join(conditions)}
            ORDER BY {" DESC, ".join(order)} DESC LIMIT {limit}"""
        return list(map(_as_row, self._tables.fetch(query, *parameters)))

    def list_agents(self) -> list[str]:
        return [_as_text(agent) for (agent,) in self._tables.fetch(_AGENTS)]

    def version(self) -> tuple[int, int]:
        """Changes with each update, and with each erasure."""
        query = (
            f"SELECT (SELECT coalesce(max(revision), 0) FROM {_THREADS}), (SELECT count(*) FROM {_THREADS})"
        )
        [(revision, count)] = self._tables.fetch(query)
        return revision, count

    def spending_by_day(self, days: range, user: str | None) -> dict[tuple[int, str], CostTotal]:
        condition, parameters = _spent_in(days, user)
        query = f"""SELECT day, model, {_SUMS} FROM {_SPENDING} WHERE {condition}
            GROUP BY day, model HAVING sum(calls) > 0 ORDER BY day, model"""
        rows = self._tables.fetch(query, *parameters)
        return {(day, _as_text(model)): _as_spending(sums) for day, model, *sums in rows}

    def spending_by_user(self, days: range, user: str | None, limit: int) -> dict[str | None, CostTotal]:
        condition, parameters = _spent_in(days, user)
        query = f"""SELECT {_PERSON}, {_SUMS} FROM {_SPENDING} spent WHERE {condition} GROUP BY 1
            HAVING sum(calls) > 0
            ORDER BY sum(known_cost) DESC, sum(input_tokens) DESC, 1 LIMIT {int(limit)}"""
        rows = self._tables.fetch(query, *parameters)
        return {None if name is None else _as_text(name): _as_spending(sums) for name, *sums in rows}


def _put_thread(execute: Execute, row: IndexRow | None, update: IndexUpdate) -> int:
    """Store a thread's row and what it has spent, and return its number."""
    thread = update.after
    info = thread.info
    owner = _owner_of(info.id if is_usage_log(info.id) else usage_logs.usage_log_of(info.user))
    person = None if thread.user is None else _as_bytes(thread.user)
    values = (
        _as_bytes(info.id),
        thread.status,
        "" if thread.is_partial else entry_text(info),
        info.microseconds,
        thread.sequence or None,
        None if info.agent is None else _as_bytes(info.agent),
        person,
        owner,
        _urgency(thread),
        thread.failed_calls > 0,
        json.dumps(vars(thread)),
    )
    if row is None:
        execute(_INSERT, *values)
        [(number,)] = execute(f"SELECT max(number) FROM {_THREADS}")
    else:
        number = row.number
        execute(_UPDATE, *values, number)
        if row.thread.user != thread.user:
            execute(
                f"UPDATE {_SPENDING} SET person = $1, owner = $2 WHERE thread = $3", person, owner, number
            )
    for (day, model), spending in update.spending.items():
        execute(_ADD_SPENDING, day, _as_bytes(model), number, person, owner, *spending)
    return int(number)


def _urgency(thread: IndexedThread) -> int:
    return 2 if thread.needs_decision else int(thread.can_continue)


def _owner_of(usage_log: str) -> str:
    """The digest of a user, from the name of their usage log. It is empty for no user."""
    return usage_log.partition("/")[2][:32]


def _spent_in(days: range, user: str | None) -> tuple[str, list[object]]:
    if user is None:
        return "day >= $1 AND day < $2", [days.start, days.stop]
    owner = _owner_of(usage_logs.usage_log_of(user))
    return "day >= $1 AND day < $2 AND owner = $3", [days.start, days.stop, owner]


def _as_row(columns: Sequence[Any]) -> IndexRow:
    number, summary = columns
    fields = json.loads(summary)
    return IndexRow(number, IndexedThread(**{**fields, "info": ThreadInfo(*fields["info"])}))


def _as_spending(sums: Sequence[Any]) -> CostTotal:
    calls, input_tokens, output_tokens, cost, unpriced, estimated = sums
    return CostTotal(int(calls), int(input_tokens), int(output_tokens), cost, int(unpriced), int(estimated))


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _as_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
