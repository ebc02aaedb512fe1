"""The store's table: its columns, and how a row is put in them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentcore.errors import JournalError
from agentcore.store.backend import Namespace, Row
from agentcore_postgres._database import Format, as_bytes, as_text, key_of
from agentcore_postgres._fields import fields_of
from agentcore_postgres._ranking import coordinates_of

# These columns only repeat `value` and `vectors`, in a form that SQL can search. Release 0.1 knows nothing of
# them, and can share the table: they count only while `derived_revision` is the row's `revision`.
ADD_SEARCH_COLUMNS = """
    ALTER TABLE $schema.agentcore_items
    ADD IF NOT EXISTS fields jsonb, ADD IF NOT EXISTS coordinates float4[],
    ADD IF NOT EXISTS vector_count integer, ADD IF NOT EXISTS dimensions integer,
    ADD IF NOT EXISTS derived_revision bigint"""
SEARCH_COLUMNS = "fields, coordinates, vector_count, dimensions, derived_revision"
IS_OUTDATED = "derived_revision IS DISTINCT FROM revision"

# A namespace is its labels, each followed by a period, so a prefix of labels is a prefix of the bytes.
# `item` is the SHA-256 of the namespace, a NUL and the key. Times are seconds since 1970.
# `revision` orders the puts: the server's time in microseconds, plus the put's place in its batch.
FORMAT = Format(
    "store",
    1,
    (
        """CREATE TABLE $schema.agentcore_items (
            item bytea PRIMARY KEY, namespace bytea NOT NULL, key bytea NOT NULL, value bytea NOT NULL,
            vectors bytea[] NOT NULL, created_at float8 NOT NULL, updated_at float8 NOT NULL,
            ttl_minutes float8, expires_at float8, revision bigint NOT NULL)""",
        "CREATE INDEX agentcore_namespaces ON $schema.agentcore_items (namespace)",
        "CREATE INDEX agentcore_revisions ON $schema.agentcore_items (revision)",
        "CREATE INDEX agentcore_expiry ON $schema.agentcore_items (expires_at) WHERE expires_at IS NOT NULL",
        ADD_SEARCH_COLUMNS,
    ),
    langgraph_table="store_migrations",
)
NOW = "date_part('epoch', now())"  # The server's clock, on which all machines agree.
COLUMNS = "item, namespace, key, value, vectors, created_at, updated_at, ttl_minutes"
COLUMNS_BUT_VECTORS = COLUMNS.replace("vectors", "'{}'::bytea[]")
LIVE = f"FROM $schema.agentcore_items WHERE (expires_at IS NULL OR expires_at > {NOW})"


def search_columns(row: Row) -> tuple[object, ...]:
    """What `SEARCH_COLUMNS` hold for a row, but for its revision."""
    try:
        fields = fields_of(row.decoded())
    except JournalError:  # It holds a class that this process lacks.
        fields = None
    return fields, *coordinates_of(row.vectors)


def spell(namespace: Namespace) -> bytes:
    return as_bytes(".".join(namespace) + ".")


def labels(spelt: bytes) -> Namespace:
    return tuple(as_text(spelt).split(".")[:-1])


def item_of(namespace: Namespace, key: str) -> bytes:
    return key_of(f"{'.'.join(namespace)}.\0{key}")


def as_row(columns: Sequence[Any]) -> Row:
    _, namespace, key, *rest = columns
    return Row(labels(namespace), as_text(key), *rest)
