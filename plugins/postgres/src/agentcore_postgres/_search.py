"""Finds the rows of a search in the database, and keeps up the columns that let it do so."""

from __future__ import annotations

import logging
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

from psycopg.errors import InsufficientPrivilege

from agentcore.store.backend import FieldCondition, Namespace, Row, RowSearch
from agentcore_postgres._database import Tables
from agentcore_postgres._fields import may_match
from agentcore_postgres._items import (
    ADD_SEARCH_COLUMNS,
    COLUMNS,
    COLUMNS_BUT_VECTORS,
    IS_OUTDATED,
    LIVE,
    SEARCH_COLUMNS,
    as_row,
    search_columns,
    spell,
)
from agentcore_postgres._ranking import PGVECTOR_SCHEMA, RankedRow, is_settled, latest_first, score_of
from agentcore_postgres._sessions import Cursor

_SPARE_ROWS = 32
_PAGE = 512
_MAX_SHORTLIST = 10_000
_HAS_COLUMNS = """
    SELECT FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = $1 AND relname = 'agentcore_items' AND attname = 'derived_revision'"""
_OUTDATED = f"""
    SELECT revision, {COLUMNS} FROM $schema.agentcore_items
    WHERE {IS_OUTDATED} AND item > $1 ORDER BY item LIMIT {_PAGE}"""
_DERIVE = f"""
    UPDATE $schema.agentcore_items SET ({SEARCH_COLUMNS}) = ($3::jsonb, $4::float4[], $5, $6, revision)
    WHERE item = $1 AND revision = $2"""


class _Parameters(list[object]):
    """The parameters of a statement that is being put together."""

    def bind(self, value: object) -> str:
        self.append(value)
        return f"${len(self)}"


class ItemSearch:
    """Searches the store's table. One from release 0.1 lacks the search columns until it is `upgrade`d."""

    def __init__(self, database: Tables) -> None:
        self._database = database
        self._inspect()

    def _inspect(self) -> None:
        database = self._database
        self.has_columns = bool(database.fetch(_HAS_COLUMNS, database.schema))
        self._pgvector_schema = next((schema for (schema,) in database.fetch(PGVECTOR_SCHEMA)), None)

    def candidates(self, search: RowSearch) -> Generator[Row, None, None]:
        """The rows that may be in the search's answer, with the latest put first."""
        if not search.wanted:
            return
        if search.query is None:
            yield from self.scan(search.prefix, search.conditions, search.wanted, COLUMNS_BUT_VECTORS)
        elif (shortlist := self._shortlist(search)) is not None:
            yield from shortlist
        else:
            yield from self.scan(search.prefix, search.conditions)

    def scan(
        self,
        prefix: Namespace,
        conditions: Sequence[FieldCondition] = (),
        expected: int = 0,
        columns: str = COLUMNS,
    ) -> Generator[Row, None, None]:
        """The rows under a prefix that may meet the conditions. The caller may stop after `expected`."""
        fetch = self._database.fetch
        parameters = _Parameters()
        source = f"{self._source(prefix, conditions, parameters)} ORDER BY revision DESC"
        size = min(expected + _SPARE_ROWS, _PAGE)
        first = fetch(f"SELECT {columns} {source} LIMIT {size}", *parameters)
        yield from map(as_row, first)
        if len(first) < size:
            return
        # The rest are listed at once. Paging by revision would miss an item that is put meanwhile.
        seen = {row[0] for row in first}
        rest = [item for (item,) in fetch(f"SELECT item {source}", *parameters) if item not in seen]
        query = f"SELECT {columns} {LIVE} AND item = ANY($1) ORDER BY revision DESC"
        for start in range(0, len(rest), _PAGE):
            yield from map(as_row, fetch(query, rest[start : start + _PAGE]))

    def _shortlist(self, search: RowSearch) -> list[Row] | None:
        """The rows nearest to the query. None if too many tie, or pass only the database's filter."""
        if not (self.has_columns and search.query):
            return None
        parameters = _Parameters()
        source = self._source(search.prefix, search.conditions, parameters)
        score = score_of(search.query, self._pgvector_schema, parameters.bind)
        score = f"CASE WHEN {IS_OUTDATED} THEN 'Infinity' ELSE {score} END"
        size = search.wanted + _SPARE_ROWS
        while size <= _MAX_SHORTLIST:
            best = f"SELECT item, {score} AS score {source} ORDER BY score DESC, revision DESC LIMIT {size}"
            query = f"""
                SELECT score, revision, {COLUMNS} FROM ({best}) AS best
                JOIN $schema.agentcore_items USING (item) ORDER BY score DESC, revision DESC"""
            found = self._database.fetch(query, *parameters)
            ranked = [RankedRow(score, revision, as_row(columns)) for score, revision, *columns in found]
            if len(ranked) < size or is_settled(ranked, search):
                return latest_first(ranked)
            size *= 32
        return None

    def _source(
        self, prefix: Namespace, conditions: Sequence[FieldCondition], parameters: _Parameters
    ) -> str:
        """The FROM and WHERE of a search."""
        # "/" follows "." in ASCII, and no UTF-8 starts with 0xFF.
        low, high = (spell(prefix), spell(prefix)[:-1] + b"/") if prefix else (b"", b"\xff")
        source = f"{LIVE} AND namespace >= {parameters.bind(low)} AND namespace < {parameters.bind(high)}"
        if conditions and self.has_columns:
            return f"{source} AND ({IS_OUTDATED} OR {may_match(conditions, parameters.bind)})"
        return source

    def upgrade(self) -> None:
        """Add the search columns if they are missing, and fill them for the rows that lack them."""
        database = self._database
        self._inspect()
        if database.fetch("SELECT WHERE current_setting('transaction_read_only')::bool"):
            return
        if not self.has_columns and not self._try_write(ADD_SEARCH_COLUMNS, [()]):
            return
        self.has_columns = True
        after = b""
        while rows := database.fetch(_OUTDATED, after):
            updates = [(row[1], row[0], *search_columns(as_row(row[1:]))) for row in rows]
            if not self._try_write(_DERIVE, updates):
                return
            after = rows[-1][1]

    def _try_write(self, statement: str, parameters: Sequence[Sequence[Any]]) -> bool:
        """Run a statement for each set of parameters, and return whether this role may."""
        return self._database.write(partial(self._execute, self._database.qualified(statement), parameters))

    def _execute(self, statement: str, parameters: Sequence[Sequence[Any]], cursor: Cursor) -> bool:
        try:
            with cursor.connection.transaction():
                cursor.executemany(statement, parameters)
        except InsufficientPrivilege:
            logging.getLogger("agentcore").warning(
                "Searches of %s read more rows than they need. Call store.setup() once as the table's owner.",
                self._database.name,
            )
            return False
        return True
