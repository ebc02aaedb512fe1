"""The checkpointer's tables and statements."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import compress
from typing import TYPE_CHECKING, Any

from psycopg.errors import DataError, IntegrityError, LockNotAvailable, ProgramLimitExceeded, UniqueViolation

from agentcore.checkpoint.base import (
    FORMAT_VERSION,
    BaseCheckpointSaver,
    Commit,
    Head,
    Record,
    Scalar,
    ThreadInfo,
)
from agentcore.errors import LockLostError
from agentcore_postgres._database import Format, Tables, as_bytes, as_text, key_of
from agentcore_postgres._pool import is_interrupting, postponed
from agentcore_postgres._sessions import Cursor

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore_postgres._index import PostgresIndex

# `thread` is the SHA-256 of a thread's id, and `labels` has one for each item of its metadata.
_FORMAT = Format(
    "journal",
    FORMAT_VERSION,
    (
        """CREATE TABLE $schema.agentcore_records (
            thread bytea, sequence bigint, namespace bytea NOT NULL, checkpoint bigint NOT NULL,
            kind smallint NOT NULL, body bytea NOT NULL, previous bytea NOT NULL, digest bytea NOT NULL,
            PRIMARY KEY (thread, sequence))""",
        """CREATE INDEX agentcore_steps
            ON $schema.agentcore_records (sha256(thread || namespace), checkpoint, sequence)""",
        """CREATE TABLE $schema.agentcore_threads (
            thread bytea PRIMARY KEY, id bytea NOT NULL, status text NOT NULL, metadata text NOT NULL,
            microseconds bigint NOT NULL, sequence bigint NOT NULL, labels bytea[] NOT NULL)""",
        "CREATE INDEX agentcore_statuses ON $schema.agentcore_threads (status, microseconds)",
        "CREATE INDEX agentcore_changes ON $schema.agentcore_threads (microseconds)",
        "CREATE INDEX agentcore_labelled ON $schema.agentcore_threads USING gin (labels)",
    ),
    langgraph_table="checkpoint_migrations",
)
_RECORDS = f"SELECT {', '.join(Record._fields)} FROM $schema.agentcore_records"
_THREADS = f"SELECT {', '.join(ThreadInfo._fields)} FROM $schema.agentcore_threads"
# Lasts until the statement's own commit, and costs no round trip.
_WITHOUT_FLUSH = " RETURNING set_config('synchronous_commit', 'off', true)"
_COMMIT = """
    WITH settings AS (SELECT CASE WHEN NOT $16 THEN set_config('synchronous_commit', 'off', true) END),
    records AS (
        INSERT INTO $schema.agentcore_records SELECT record.* FROM settings, unnest(
            $1::bytea[], $2::int8[], $3::bytea[], $4::int8[], $5::int2[],
            $6::bytea[], $7::bytea[], $8::bytea[]) AS record)
    INSERT INTO $schema.agentcore_threads
    SELECT thread, id, status, metadata, microseconds, sequence,
        array(SELECT substr(labels, start, 32) FROM generate_series(1, length(labels), 32) AS start)
    FROM settings, unnest(
        $9::bytea[], $10::bytea[], $11::text[], $12::text[], $13::int8[], $14::int8[], $15::bytea[]
    ) AS entry (thread, id, status, metadata, microseconds, sequence, labels)
    ON CONFLICT (thread) DO UPDATE SET (status, metadata, microseconds, sequence, labels)
        = (excluded.status, excluded.metadata, excluded.microseconds, excluded.sequence, excluded.labels)"""
_HEADS = f"""
    SELECT entry.*, record.* FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (key, place)
    LEFT JOIN LATERAL ({_THREADS} WHERE thread = key) AS entry ON true
    LEFT JOIN LATERAL ({_RECORDS} WHERE thread = key ORDER BY sequence DESC LIMIT 1) AS record ON true
    ORDER BY place"""
_SCANS = f"""
    SELECT place, record.* FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (key, place)
    CROSS JOIN LATERAL (
        {_RECORDS} WHERE sha256(thread || namespace) = sha256(key)
        ORDER BY checkpoint DESC, sequence DESC LIMIT $2) AS record
    ORDER BY place, checkpoint DESC, sequence DESC"""
_DELETE_RECORDS = "DELETE FROM $schema.agentcore_records WHERE thread = $1"
_DELETE_THREAD = "DELETE FROM $schema.agentcore_threads WHERE thread = $1"
_LATEST_FIRST = "ORDER BY microseconds DESC, id DESC"
_PAGE = 256
_ROWS_A_STATEMENT = 64
_NO_BOUND = 1 << 62


class PostgresSaver(BaseCheckpointSaver):
    """Takes a URL or connection string, or a psycopg connection or pool, which only lends its address.

    Opening makes the tables, in `schema` or else the first of the search path. A process opens at most
    `pool_size` connections for all its runs. As a context manager, it closes at the end.

    Once the tables exist, a role needs only to read and write their rows. A schema that holds LangGraph's
    tables is refused. A connection or an open sync pool also lends its role and search path, but a pool's
    `configure` is never run. So an async or unopened pool that has one needs `schema`.

    A run holds its thread with an advisory lock. If the connection is lost and another run takes the thread
    meanwhile, the first raises JournalError and starts no more effects. A run that starts while the server is
    down raises JournalError at once, and has done nothing.

    Effects, and whatever a caller is told, are committed with `synchronous_commit` on. A crash of the server
    can therefore lose only the latest steps of an unfinished run, which raises JournalError and can be
    continued. That does not hold through a power cut on a server with `fsync = off`.

    Through a pooler, a connection that holds a thread shows as "idle in transaction", and holds back no
    vacuum. The pooler's keepalives decide how soon the threads of a vanished machine are freed. With
    `pool_size`, checkpointers and stores may each use that many of its connections.
    """

    put_thread_flushes = True

    def __init__(
        self,
        conn: str | Any,
        pipe: object = None,
        serde: None = None,
        *,
        schema: str | None = None,
        pool_size: int | None = None,
    ) -> None:
        if serde is not None:
            raise ValueError("A journal has its own encoding. Leave out serde=, and see register_type.")
        self._database = Tables(conn, _FORMAT, schema, pool_size)
        self.conn = None if isinstance(conn, str) else conn
        """The connection or the pool that it was lent, which is still its giver's to close."""

    @classmethod
    def from_conn_string(cls, conn_string: str, *, pipeline: bool = False, **settings: Any) -> Self:
        """A saver for `with` or `async with`. A step is one statement, so `pipeline` changes nothing."""
        return cls(conn_string, **settings)

    def setup(self) -> None:
        """Does nothing: opening makes the tables."""

    def close(self) -> None:
        super().close()
        self._database.close()

    def append_records(self, thread: str, records: Sequence[Record], *, durable: bool) -> bool:
        def append(cursor: Cursor) -> bool:
            try:
                with cursor.connection.transaction() if len(records) > _ROWS_A_STATEMENT else nullcontext():
                    self._insert(cursor, thread, records, durable=durable)
            except UniqueViolation:
                return False
            return True

        return self._database.write(append, thread)

    def replace_records(self, thread: str, records: Sequence[Record]) -> None:
        def replace(cursor: Cursor) -> None:
            with cursor.connection.transaction():
                cursor.execute(self._database.qualified(_DELETE_RECORDS), (key_of(thread),))
                self._insert(cursor, thread, records, durable=True)
                if not records:
                    cursor.execute(self._database.qualified(_DELETE_THREAD), (key_of(thread),))

        self._database.write(replace, thread)

    def last_record(self, thread: str) -> Record | None:
        query = f"{_RECORDS} WHERE thread = $1 ORDER BY sequence DESC LIMIT 1"
        return next(map(_as_record, self._database.fetch(query, key_of(thread))), None)

    def scan_records(self, thread: str, namespace: str, upto: int | None = None) -> Iterator[Record]:
        query = (
            f"{_RECORDS} WHERE sha256(thread || namespace) = sha256($1) "
            "AND (checkpoint, sequence) < ($2, $3) ORDER BY checkpoint DESC, sequence DESC LIMIT "
        )
        place = key_of(thread) + as_bytes(namespace)
        # In growing pages: most callers want a few records, and an open cursor would hold a connection.
        bound = (_NO_BOUND if upto is None else upto, _NO_BOUND)
        page = 4
        while True:
            records = list(map(_as_record, self._database.fetch(f"{query}{page}", place, *bound)))
            yield from records
            if len(records) < page:
                return
            bound = (records[-1].checkpoint, records[-1].sequence)
            page = min(page * 8, 1024)

    def scan_together(self, threads: Sequence[str], namespace: str, limit: int) -> list[list[Record]]:
        keys = [key_of(thread) + as_bytes(namespace) for thread in threads]
        pages: list[list[Record]] = [[] for _ in threads]
        for place, *row in self._database.fetch(_SCANS, keys, limit):
            pages[place - 1].append(_as_record(row))
        return pages

    def read_records(self, thread: str) -> Iterator[Record]:
        query = f"{_RECORDS} WHERE thread = $1 AND sequence > $2 ORDER BY sequence LIMIT 1024"
        sequence = 0
        while rows := self._database.fetch(query, key_of(thread), sequence):
            yield from map(_as_record, rows)
            sequence = rows[-1][0]

    def read_between(self, thread: str, after: int, before: int) -> Iterator[Record]:
        query = f"{_RECORDS} WHERE thread = $1 AND sequence > $2 AND sequence < $3 ORDER BY sequence LIMIT "
        page = 256
        while True:
            records = list(
                map(_as_record, self._database.fetch(f"{query}{page}", key_of(thread), after, before))
            )
            yield from records
            if len(records) < page:
                return
            after = records[-1].sequence

    def open_index(self) -> PostgresIndex:
        from agentcore_postgres._index import PostgresIndex

        return PostgresIndex(self._database)

    def drop_index(self) -> None:
        self.open_index().drop()

    def put_thread(self, info: ThreadInfo) -> None:
        if postponed(lambda: self.put_thread(info)):
            return
        # The server's log is flushed in order, so one flush takes all of the run's earlier commits with it.
        commit = Commit(info.id, (), info, durable=info.status != "running")
        self._database.write(lambda cursor: self._commit(cursor, [commit]), info.id)

    def commit_together(self, commits: Sequence[Commit]) -> bool:
        def commit(cursor: Cursor) -> bool:
            try:
                self._commit(cursor, commits)
            except (DataError, IntegrityError, ProgramLimitExceeded):  # One thread's fault.
                return False
            except LockNotAvailable as error:
                if error.diag.context:  # It names a row. Only that thread should wait.
                    return False
                raise
            return True

        threads = [each.thread for each in commits]
        if is_interrupting() or not self._database.holds_together(threads):
            return False
        try:
            return self._database.write(commit, threads[0])
        except LockLostError:
            return False

    def unlock_all(self, threads: Sequence[str]) -> None:
        self._database.unlock(threads)

    def read_heads(self, threads: Sequence[str]) -> list[Head]:
        heads = []
        for row in self._database.fetch(_HEADS, [key_of(thread) for thread in threads]):
            entry = row[: len(ThreadInfo._fields)]
            record = row[len(ThreadInfo._fields) :]
            info = None if entry[0] is None else self._as_info(entry)
            heads.append(Head(info, None if record[0] is None else _as_record(record)))
        return heads

    def lock_heads(self, threads: Sequence[str]) -> list[Head | None]:
        locked = list(compress(threads, self._database.try_locks(threads)))
        try:
            # A statement of its own, so that it sees all that the locks' last holders wrote.
            heads = dict(zip(locked, self.read_heads(locked), strict=True))
        except BaseException:
            self._database.unlock(locked)
            raise
        return [heads.get(thread) for thread in threads]

    def get_thread(self, thread: str) -> ThreadInfo | None:
        rows = self._database.fetch(f"{_THREADS} WHERE thread = $1", key_of(thread))
        return next(map(self._as_info, rows), None)

    def find_threads(
        self, *, status: str | None = None, metadata: Mapping[str, Scalar] | None = None
    ) -> Iterator[ThreadInfo]:
        condition = "true"
        wanted: list[object] = []
        for test, value in (("status =", status), ("labels @>", _labels(metadata) if metadata else None)):
            if value is not None:
                wanted.append(value)
                condition += f" AND {test} ${len(wanted)}"
        matching = f"WHERE {condition} {_LATEST_FIRST}"
        first = self._database.fetch(f"{_THREADS} {matching} LIMIT {_PAGE}", *wanted)
        yield from map(self._as_info, first)
        if len(first) < _PAGE:
            return
        # The rest are listed at once. Paging by time would miss a thread that changes meanwhile.
        seen = {row[0] for row in first}
        listed = self._database.fetch(f"SELECT thread, id FROM $schema.agentcore_threads {matching}", *wanted)
        rest = [thread for thread, id in listed if id not in seen]
        query = f"{_THREADS} WHERE {condition} AND thread = ANY(${len(wanted) + 1}) {_LATEST_FIRST}"
        for start in range(0, len(rest), _PAGE):
            yield from map(self._as_info, self._database.fetch(query, *wanted, rest[start : start + _PAGE]))

    @property
    def location(self) -> Hashable:
        return self._database.name

    def try_lock(self, thread: str) -> bool:
        [is_locked] = self._database.try_locks([thread])
        return is_locked

    def unlock(self, thread: str) -> None:
        if not postponed(lambda: self.unlock(thread)):
            self._database.unlock([thread])

    def is_locked(self, thread: str) -> bool:
        return self._database.is_locked(thread)

    def _commit(self, cursor: Cursor, commits: Sequence[Commit]) -> None:
        """Make the commits in one statement, which takes each column as an array."""
        records = []
        entries = []
        for commit in commits:
            key = key_of(commit.thread)
            for sequence, namespace, *rest in commit.records:
                records.append((key, sequence, as_bytes(namespace), *rest))
            if info := commit.info:
                metadata = json.dumps(info.metadata)
                labels = b"".join(_labels(info.metadata))
                entries.append(
                    (key, as_bytes(info.id), info.status, metadata, info.microseconds, info.sequence, labels)
                )
        durable = any(commit.durable for commit in commits)
        columns = [*_columns(records, 8), *_columns(entries, 7)]
        cursor.execute(self._database.qualified(_COMMIT), (*columns, durable))

    def _insert(self, cursor: Cursor, thread: str, records: Sequence[Record], *, durable: bool) -> None:
        for start in range(0, len(records), _ROWS_A_STATEMENT):
            some = records[start : start + _ROWS_A_STATEMENT]
            values: list[object] = [key_of(thread)]
            for record in some:
                values += (record.sequence, as_bytes(record.namespace), *record[2:])
            cursor.execute(self._database.qualified(_insert_statement(len(some), durable)), values)

    def _as_info(self, row: Sequence[Any]) -> ThreadInfo:
        id, status, metadata, microseconds, sequence = row
        try:
            return ThreadInfo(as_text(id), status, dict(json.loads(metadata)), microseconds, sequence)
        except (TypeError, ValueError) as error:
            name = id.decode(errors="replace")
            raise self._database.failure("read", f"the entry of thread {name!r} is damaged") from error

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._database.name}>"


class AsyncPostgresSaver(PostgresSaver):
    """A PostgresSaver whose `setup` is awaited. Either serves sync and async graphs."""

    async def setup(self) -> None:  # type: ignore[override]
        """Does nothing: opening makes the tables."""


@cache
def _insert_statement(count: int, durable: bool) -> str:
    width = len(Record._fields)
    rows = (", ".join(f"${2 + row * width + column}" for column in range(width)) for row in range(count))
    values = ", ".join(f"($1, {row})" for row in rows)
    return f"INSERT INTO $schema.agentcore_records VALUES {values}{'' if durable else _WITHOUT_FLUSH}"


def _columns(rows: Sequence[Sequence[object]], width: int) -> list[list[object]]:
    return [[row[column] for row in rows] for column in range(width)]


def _as_record(row: Sequence[Any]) -> Record:
    sequence, namespace, *rest = row
    # A damaged namespace is for the record's digest to report.
    return Record(sequence, namespace.decode(errors="replace"), *rest)


def _labels(metadata: Mapping[str, Scalar]) -> list[bytes]:
    """Of JSON, in which 1 is neither true nor 1.0."""
    return [key_of(json.dumps(item)) for item in metadata.items()]
