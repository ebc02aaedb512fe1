"""The index of threads in the journal's schema, with PostgreSQL's text search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from psycopg.errors import InsufficientPrivilege, ReadOnlySqlTransaction

from agentcore.checkpoint.index import Execute, IndexTables, Passage, Phrase
from agentcore_postgres._database import Tables, as_bytes, as_text, key_of
from agentcore_postgres._sessions import Cursor

_VERSION = 1
# The foreign keys erase a thread from the index with its records, whatever process or role deletes those.
_SCHEMA = (
    """CREATE TABLE $schema.agentcore_index_threads (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name bytea NOT NULL,
        thread bytea GENERATED ALWAYS AS (sha256(name)) STORED UNIQUE
            REFERENCES $schema.agentcore_threads ON DELETE CASCADE,
        status text NOT NULL, entry text NOT NULL, microseconds bigint NOT NULL, sequence bigint,
        agent bytea, person bytea, owner text NOT NULL, urgency smallint NOT NULL,
        has_failed_calls boolean NOT NULL, revision bigint NOT NULL, summary text NOT NULL,
        FOREIGN KEY (thread, sequence) REFERENCES $schema.agentcore_records ON DELETE CASCADE)""",
    "CREATE INDEX agentcore_index_newest ON $schema.agentcore_index_threads (microseconds, number)",
    "CREATE INDEX agentcore_index_revisions ON $schema.agentcore_index_threads (revision)",
    "CREATE INDEX agentcore_index_statuses ON $schema.agentcore_index_threads (status, microseconds)",
    "CREATE INDEX agentcore_index_agents ON $schema.agentcore_index_threads (agent, microseconds)",
    "CREATE INDEX agentcore_index_owners ON $schema.agentcore_index_threads (owner, microseconds)",
    """CREATE INDEX agentcore_index_failing ON $schema.agentcore_index_threads (microseconds)
        WHERE has_failed_calls""",
    """CREATE INDEX agentcore_index_urgent ON $schema.agentcore_index_threads (urgency, microseconds)
        WHERE urgency > 0""",
    """CREATE TABLE $schema.agentcore_index_spending (
        day integer, model bytea, thread bigint REFERENCES $schema.agentcore_index_threads ON DELETE CASCADE,
        person bytea, owner text NOT NULL, calls integer NOT NULL, input_tokens bigint NOT NULL,
        output_tokens bigint NOT NULL, known_cost float8 NOT NULL, unpriced_calls integer NOT NULL,
        estimated_calls integer NOT NULL, PRIMARY KEY (day, model, thread))""",
    "CREATE INDEX agentcore_index_spenders ON $schema.agentcore_index_spending (thread)",
    """CREATE TABLE $schema.agentcore_index_passages (
        thread bigint REFERENCES $schema.agentcore_index_threads ON DELETE CASCADE, place integer,
        cursor text NOT NULL, role bytea NOT NULL, text bytea NOT NULL, words tsvector NOT NULL,
        PRIMARY KEY (thread, place))""",
    "CREATE INDEX agentcore_index_words ON $schema.agentcore_index_passages USING gin (words)",
    f"INSERT INTO $schema.agentcore_formats VALUES ('index', {_VERSION})",
)
_DROP = (
    """DROP TABLE IF EXISTS $schema.agentcore_index_passages,
        $schema.agentcore_index_spending, $schema.agentcore_index_threads""",
    "DELETE FROM $schema.agentcore_formats WHERE part = 'index'",
)
_STORED_VERSION = "SELECT version FROM $schema.agentcore_formats WHERE part = 'index'"
_KEEP_OTHERS_OUT = "SELECT pg_advisory_xact_lock(hashtextextended('agentcore index ' || $1, 0))"
# These change nothing, and fail for a role or a server that may not write.
_TRY_WRITING = (
    *(
        f"DELETE FROM $schema.agentcore_index_{table} WHERE false"
        for table in ("threads", "spending", "passages")
    ),
    "SELECT FROM $schema.agentcore_records, $schema.agentcore_threads WHERE false FOR KEY SHARE",
)
_CHANGED = """SELECT id FROM {} t LEFT JOIN $schema.agentcore_index_threads indexed USING (thread)
    WHERE entry IS DISTINCT FROM concat_ws(' ', t.microseconds, t.sequence, t.status, metadata)
    AND id NOT LIKE $1 ORDER BY t.status = 'finished', t.microseconds DESC"""
_NEWEST = "(SELECT * FROM $schema.agentcore_threads ORDER BY microseconds DESC LIMIT {:d})"
_ANY_INBOX = b"%\x1finbox"
_HOLD_ENTRY = "SELECT true FROM $schema.agentcore_threads WHERE thread = $1 FOR KEY SHARE"
_HOLD_RECORD = """SELECT true FROM $schema.agentcore_records
    WHERE thread = $1 AND sequence = $2 AND digest = $3 FOR KEY SHARE"""
_ADD_PASSAGES = """INSERT INTO $schema.agentcore_index_passages
    SELECT $1, place, cursor, role, text, words::tsvector
    FROM unnest($2::int4[], $3::text[], $4::bytea[], $5::bytea[], $6::text[])
        AS new (place, cursor, role, text, words)
    ON CONFLICT (thread, place) DO UPDATE SET (text, words) = (excluded.text, excluded.words)"""
_HAVING = "number IN (SELECT thread FROM $schema.agentcore_index_passages WHERE words @@ {}::tsquery)"
# The offset keeps the planner from starting with the words, which every thread may have.
_FIND_PASSAGE = """SELECT place, cursor, role, text FROM (
        SELECT * FROM $schema.agentcore_index_passages WHERE thread = $1 AND place > 0 ORDER BY place OFFSET 0
    ) AS own
    WHERE words @@ $2::tsquery LIMIT 1"""


class PostgresIndex(IndexTables):
    """The tables of an index of threads, beside a journal's."""

    has_key = "thread = sha256({})"

    def __init__(self, database: Tables) -> None:
        self._database = database
        self._is_writable = False

    def prepare(self) -> bool:
        if self._database.is_outdated:  # Writing would keep the earlier release out of its journal.
            return False
        if not (self._is_writable and self.fetch(_STORED_VERSION) == [(_VERSION,)]):
            self._is_writable = self._database.run("make the index in", self._create)
        return self._is_writable

    def drop(self) -> None:
        def drop(execute: Execute) -> None:
            for statement in _DROP:
                execute(statement)

        self.write(drop)

    def fetch(self, query: str, *parameters: object) -> list[Any]:
        # A prepared statement's plan could not know whether a word is rare.
        return self._database.fetch(query, *parameters, prepare=False)

    def write(self, work: Callable[[Execute], None]) -> None:
        def write(cursor: Cursor) -> None:
            with cursor.connection.transaction():
                cursor.execute(_KEEP_OTHERS_OUT, (self._database.schema,))
                work(partial(self._execute, cursor))

        self._database.run("write the index in", write)

    def find_changed(self, newest: int | None) -> list[str]:
        query = _CHANGED.format("$schema.agentcore_threads" if newest is None else _NEWEST.format(newest))
        return [as_text(thread) for (thread,) in self.fetch(query, _ANY_INBOX)]

    def hold_records(self, execute: Execute, thread: str, sequence: int, digest: bytes) -> bool:
        key = key_of(thread)
        # In the order in which an eraser takes them, so that neither waits for the other in a circle.
        has_record = not sequence or execute(_HOLD_RECORD, key, sequence, digest)
        return bool(has_record and execute(_HOLD_ENTRY, key))

    def add_passages(self, execute: Execute, number: int, passages: Sequence[Passage]) -> None:
        rows = [
            (each.number, each.cursor, as_bytes(each.role), as_bytes(each.text), _as_vector(each.words))
            for each in passages
        ]
        if rows:
            execute(_ADD_PASSAGES, number, *map(list, zip(*rows, strict=True)))

    def having(self, phrases: Sequence[Phrase], bind: Callable[[object], str]) -> str:
        return " AND ".join(_HAVING.format(bind(_as_query(phrase))) for phrase in phrases)

    def find_passage(self, number: int, phrases: Sequence[Phrase], *, has_all: bool) -> Passage | None:
        wanted = (" & " if has_all else " | ").join(map(_as_query, phrases))
        for place, cursor, role, text in self.fetch(_FIND_PASSAGE, number, wanted):
            return Passage(place, cursor, as_text(role), as_text(text))
        return None

    def _create(self, cursor: Cursor) -> bool:
        try:
            with cursor.connection.transaction():
                cursor.execute(_KEEP_OTHERS_OUT, (self._database.schema,))
                stored = self._execute(cursor, _STORED_VERSION)
                if stored not in ([], [(_VERSION,)]):
                    return False
                for statement in _TRY_WRITING if stored else (*_SCHEMA, *_TRY_WRITING):
                    self._execute(cursor, statement)
        except (InsufficientPrivilege, ReadOnlySqlTransaction):
            return False
        return True

    def _execute(self, cursor: Cursor, statement: str, *parameters: object) -> list[Any]:
        cursor.execute(self._database.qualified(statement), parameters)
        return cursor.fetchall() if cursor.description else []


def _as_vector(words: Sequence[str]) -> str:
    """Words as a tsvector. Escaped to ASCII, they depend on no encoding or locale of the database."""
    return " ".join(f"'{quote(word)}':{place}" for place, word in enumerate(words, 1))


def _as_query(phrase: Phrase) -> str:
    words = " <-> ".join(f"'{quote(word)}'" for word in phrase.words)
    return f"({words}{':*' if phrase.is_prefix else ''})"
