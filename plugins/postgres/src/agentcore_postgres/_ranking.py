"""Ranks rows by their vectors in the database, to find the few that a search's answer can come from.

The database's arithmetic differs a little from Python's. So it only makes a shortlist, with a margin, and the
store scores that as every store does. No approximate index is used, since it would miss some rows.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import psycopg
from psycopg.adapt import Dumper

from agentcore.store.backend import Row, RowSearch
from agentcore_postgres._fields import Bind

PGVECTOR_SCHEMA = """
    SELECT extnamespace::regnamespace::text FROM pg_extension
    WHERE extname = 'vector' AND has_schema_privilege(extnamespace, 'USAGE')"""
_PGVECTOR_MAX_DIMENSIONS = 16_000


class RankedRow(NamedTuple):
    """A row, and its similarity to the query as the database has it."""

    score: float
    """Minus infinity without vectors, and infinity where the database cannot tell."""
    revision: int
    row: Row


@dataclass(frozen=True, slots=True)
class Floats:
    """A parameter of the type `float4[]`. As a list, a vector would take a millisecond to send."""

    little_endian: bytes


class _FloatsDumper(Dumper):
    """Writes an array in PostgreSQL's binary form: a header, and each item big-endian after its size."""

    format = psycopg.pq.Format.BINARY
    oid = psycopg.postgres.types["float4"].array_oid

    def dump(self, floats: Floats) -> bytes:
        count = len(floats.little_endian) // 4
        header = struct.pack(">5i", 1, 0, psycopg.postgres.types["float4"].oid, count, 1)
        items = bytearray(struct.pack(">i4x", 4) * count)
        for byte in range(4):
            items[7 - byte :: 8] = floats.little_endian[byte::4]
        return header + items


psycopg.adapters.register_dumper(Floats, _FloatsDumper)


def coordinates_of(vectors: Sequence[bytes]) -> tuple[Floats, int, int | None]:
    """The vectors' numbers in one array, how many vectors those are, and their length if they have one."""
    lengths = {len(vector) // 4 for vector in vectors}
    return Floats(b"".join(vectors)), len(vectors), lengths.pop() if len(lengths) == 1 else None


def score_of(query: bytes, pgvector_schema: str | None, bind: Bind) -> str:
    """SQL for a `RankedRow`'s score, over the columns that `coordinates_of` fills."""
    size = len(query) // 4
    wanted = bind(Floats(query))

    def similarity(vector: str) -> str:
        """Of unit vectors, the cosine is the inner product."""
        if pgvector_schema and size <= _PGVECTOR_MAX_DIMENSIONS:
            cast = f"::{pgvector_schema}.vector"
            return f"{pgvector_schema}.inner_product({vector}{cast}, (SELECT {wanted}{cast}))"
        pairs = f"SELECT unnest({vector}) AS x, unnest((SELECT {wanted}::float8[])) AS y"
        return f"(SELECT sum(x * y) FROM ({pairs}) AS pairs)"

    nth = f"coordinates[n * {size} + 1 : (n + 1) * {size}]"
    return f"""CASE
        WHEN vector_count = 0 THEN '-Infinity'::float8
        WHEN dimensions IS DISTINCT FROM {size} THEN 'Infinity'
        WHEN vector_count = 1 THEN {similarity("coordinates")}
        ELSE (SELECT max({similarity(nth)}) FROM generate_series(0, vector_count - 1) AS n) END"""


def is_settled(best: Sequence[RankedRow], search: RowSearch) -> bool:
    """Whether no row that ranks after these can be in the search's answer."""
    scores = [each.score for each in best if each.score < math.inf and search.matches(each.row)]
    if len(scores) < search.wanted:
        return False
    last_wanted = scores[search.wanted - 1]
    # Rows without vectors all tie, and are in their final order already.
    return last_wanted == -math.inf or best[-1].score < last_wanted - _margin(search.query or b"")


def latest_first(ranked: Iterable[RankedRow]) -> list[Row]:
    """The rows in the order that decides between equal scores."""
    return [each.row for each in sorted(ranked, key=lambda each: -each.revision)]


def _margin(query: bytes) -> float:
    """By how much two scores can be out of order: from sums in 32 bits, and from rounding to six decimals."""
    return len(query) // 4 * 2**-22 + 2e-6
