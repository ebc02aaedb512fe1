"""The tables of the index of threads in a SQLite file, and how any process erases a thread from them.

FTS5 only marks a row's words as deleted, and keeps them until its whole table is rebuilt. So the passages
are spread over several tables, and erasing a thread rebuilds just the one that it is in.
"""

from __future__ import annotations

import sqlite3

VERSION = 1
SHARDS = 32
PASSAGE_BITS = 24
"""A passage's rowid is its thread's number, and then this many bits of its own."""

_SCHEMA = (
    """CREATE TABLE agentcore_index_threads (
        number INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, status TEXT NOT NULL, entry TEXT NOT NULL,
        microseconds INTEGER NOT NULL, sequence INTEGER, agent BLOB, person BLOB, owner TEXT NOT NULL,
        urgency INTEGER NOT NULL, has_failed_calls INTEGER NOT NULL, revision INTEGER NOT NULL,
        summary TEXT NOT NULL)""",
    "CREATE INDEX agentcore_index_newest ON agentcore_index_threads (microseconds)",
    "CREATE INDEX agentcore_index_revisions ON agentcore_index_threads (revision)",
    "CREATE INDEX agentcore_index_statuses ON agentcore_index_threads (status, microseconds)",
    "CREATE INDEX agentcore_index_agents ON agentcore_index_threads (agent, microseconds)",
    "CREATE INDEX agentcore_index_owners ON agentcore_index_threads (owner, microseconds)",
    "CREATE INDEX agentcore_index_failing ON agentcore_index_threads (microseconds) WHERE has_failed_calls",
    """CREATE INDEX agentcore_index_urgent ON agentcore_index_threads (urgency, microseconds)
        WHERE urgency > 0""",
    """CREATE TABLE agentcore_index_spending (
        day INTEGER, model BLOB, thread INTEGER, person BLOB, owner TEXT NOT NULL, calls INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, known_cost REAL NOT NULL,
        unpriced_calls INTEGER NOT NULL, estimated_calls INTEGER NOT NULL,
        PRIMARY KEY (day, model, thread)) WITHOUT ROWID""",
    "CREATE INDEX agentcore_index_spenders ON agentcore_index_spending (thread)",
)
_PASSAGES = """CREATE VIRTUAL TABLE {} USING fts5(
    words, cursor UNINDEXED, role UNINDEXED, text UNINDEXED, tokenize = ascii, columnsize = 0)"""
# Dropping a virtual table drops those that it keeps its data in, so it comes first.
_TABLES = """SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'agentcore_index_*'
    ORDER BY rootpage"""


def shard_of(number: int) -> str:
    """The table that has the passages of the thread with this number."""
    return f"agentcore_index_passages_{number % SHARDS}"


def rowids_of(number: int) -> tuple[int, int]:
    """The first and the last rowid that the thread's passages may have."""
    return number << PASSAGE_BITS, ((number + 1) << PASSAGE_BITS) - 1


def version_in(connection: sqlite3.Connection, part: str = "index") -> int | None:
    rows = connection.execute("SELECT version FROM agentcore_formats WHERE part = ?", (part,)).fetchall()
    return rows[0][0] if rows else None


def create(connection: sqlite3.Connection) -> None:
    for statement in (*_SCHEMA, *(_PASSAGES.format(shard_of(each)) for each in range(SHARDS))):
        connection.execute(statement)
    connection.execute("INSERT INTO agentcore_formats VALUES ('index', ?)", (VERSION,))


def drop(connection: sqlite3.Connection) -> None:
    for (table,) in connection.execute(_TABLES).fetchall():
        connection.execute(f'DROP TABLE IF EXISTS "{table}"')
    connection.execute("DELETE FROM agentcore_formats WHERE part = 'index'")


def erase(connection: sqlite3.Connection, thread: str) -> None:
    """Take a thread out of the index, if there is one. Call it in the transaction that erases its records."""
    version = version_in(connection)
    if version is None:
        return
    if version != VERSION:  # A later release's, which can build it again.
        drop(connection)
        return
    query = "SELECT number FROM agentcore_index_threads WHERE name = ?"
    for (number,) in connection.execute(query, (thread.encode(errors="surrogatepass"),)).fetchall():
        connection.execute("DELETE FROM agentcore_index_threads WHERE number = ?", (number,))
        connection.execute("DELETE FROM agentcore_index_spending WHERE thread = ?", (number,))
        shard = shard_of(number)
        connection.execute(f"DELETE FROM {shard} WHERE rowid BETWEEN ? AND ?", rowids_of(number))
        connection.execute(f"INSERT INTO {shard} ({shard}) VALUES ('rebuild')")
